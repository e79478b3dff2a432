"""95% confidence intervals for a score on a sample of examples."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Interval = tuple[float, float]
Statistic = Callable[[NDArray[np.float64]], NDArray[np.float64]]

_Z_SCORE = 1.959964
_RESAMPLE_COUNT = 1000
_MAX_GROUP_COUNT = 1000  # more examples are resampled in random groups, which bounds the cost


def compute_wilson_interval(proportion: float, example_count: int) -> Interval:
    """Return the Wilson score interval of an observed `proportion`."""
    correction = _Z_SCORE**2 / example_count
    center = (proportion + correction / 2) / (1 + correction)
    half_width = math.sqrt(correction * proportion * (1 - proportion) + correction**2 / 4) / (1 + correction)
    return max(0.0, min(proportion, center - half_width)), min(1.0, max(proportion, center + half_width))


def compute_bootstrap_interval(terms: ArrayLike, statistic: Statistic) -> Interval | None:
    """Return the percentile bootstrap interval of a `statistic` of sums, or None for a single example.

    `terms` is (example_count, term_count). `statistic` maps their sums, (resample_count, term_count), to scores.
    """
    rows = np.asarray(terms)
    if len(rows) < 2:
        return None
    rng = np.random.default_rng(0)
    groups = np.array_split(rng.permutation(len(rows)), min(len(rows), _MAX_GROUP_COUNT))
    group_sums = np.stack([rows[group].sum(0, dtype=np.float64) for group in groups])
    counts = rng.multinomial(len(groups), np.full(len(groups), 1 / len(groups)), _RESAMPLE_COUNT)
    low, high = np.quantile(statistic(counts.astype(np.float64) @ group_sums), [0.025, 0.975])
    return float(low), float(high)


def compute_ratio_interval(numerators: ArrayLike, denominators: ArrayLike) -> Interval | None:
    """Return the bootstrap interval of `sum(numerators) / sum(denominators)`, given one of each per example."""
    terms = np.column_stack(np.broadcast_arrays(numerators, denominators))
    return compute_bootstrap_interval(terms, lambda sums: sums[:, 0] / sums[:, 1].clip(min=1))

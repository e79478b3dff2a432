"""F1 scores and decision thresholds for several labels per example."""

import numpy as np
from numpy.typing import NDArray

from rnnlab.metrics.intervals import Interval, compute_bootstrap_interval

MultiHot = NDArray[np.bool_]  # (example_count, label_count)

_PRIOR_POSITIVE_COUNT = 1  # a label with this many validation examples gets half its own threshold, half the shared


def compute_f1_scores(targets: MultiHot, predictions: MultiHot) -> dict[str, float]:
    """Return the micro-F1, and the macro-F1 over the labels that are a target or a prediction at least once."""
    sums = _get_f1_terms(targets, predictions).sum(0, dtype=np.float64)
    numerators, denominators = np.split(sums, 2)
    return {
        "macro_f1": float(_compute_macro_f1(sums[None])[0]),
        "micro_f1": float(numerators.sum() / max(1, denominators.sum())),
    }


def compute_macro_f1_interval(targets: MultiHot, predictions: MultiHot) -> Interval | None:
    return compute_bootstrap_interval(_get_f1_terms(targets, predictions), _compute_macro_f1)


def _get_f1_terms(targets: MultiHot, predictions: MultiHot) -> NDArray[np.uint8]:
    """Return each example's terms in the numerator of every label's F1, followed by those in the denominator."""
    return np.hstack([2 * (targets & predictions).astype(np.uint8), targets.astype(np.uint8) + predictions])


def _compute_macro_f1(sums: NDArray[np.float64]) -> NDArray[np.float64]:
    numerators, denominators = np.split(sums, 2, axis=1)
    scores: NDArray[np.float64] = (numerators / denominators.clip(min=1)).sum(1) / (denominators > 0).sum(1).clip(1)
    return scores


def compute_mean_average_precision(scores: NDArray[np.float32], targets: MultiHot) -> float:
    """Return the mean over the labels that occur in `targets`. It follows macro-F1, with less noise."""
    is_positive = np.take_along_axis(targets, np.argsort(-scores, 0, kind="stable"), 0)
    precisions = is_positive.cumsum(0) / np.arange(1, len(scores) + 1)[:, None]
    average_precisions = (precisions * is_positive).sum(0) / targets.sum(0).clip(min=1)
    return float(average_precisions.sum() / max(1, targets.any(0).sum()))


def fit_thresholds(scores: NDArray[np.float32], targets: MultiHot) -> NDArray[np.float32]:
    """Return a threshold for each column of `scores`: its best for F1, shrunk toward the best for micro-F1."""
    shared_threshold = _find_best_threshold(scores.ravel(), targets.ravel())
    label_thresholds = np.array([_find_best_threshold(*column) for column in zip(scores.T, targets.T, strict=True)])
    label_weights = targets.sum(0) / (targets.sum(0) + _PRIOR_POSITIVE_COUNT)
    thresholds: NDArray[np.float32] = shared_threshold + label_weights * (label_thresholds - shared_threshold)
    return thresholds.astype(np.float32)


def _find_best_threshold(scores: NDArray[np.float32], is_positive: NDArray[np.bool_]) -> float:
    """Return the threshold with the highest F1, halfway between two distinct `scores`."""
    order = np.argsort(-scores, kind="stable")
    sorted_scores = np.append(scores[order], scores.min() - 1)
    f1 = 2 * np.cumsum(is_positive[order]) / (np.arange(1, len(scores) + 1) + is_positive.sum())
    best = np.where(sorted_scores[:-1] > sorted_scores[1:], f1, -1).argmax()
    return float(sorted_scores[best] + sorted_scores[best + 1]) / 2

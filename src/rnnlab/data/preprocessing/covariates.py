"""Encode covariates and calendar cycles as features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.examples import FloatArray
from rnnlab.data.frequency import DAY, FIRST_MONDAY, WEEK, YEAR, Frequency, IntArray
from rnnlab.data.series import Covariate
from rnnlab.utils.typing import JsonObject

MAX_STANDARD_SCORE = 8.0
CYCLE_PERIODS = {"day": DAY, "week": WEEK, "year": YEAR}
CYCLE_HARMONICS = {"day": 2, "week": 3, "year": 2}
_MIN_CYCLE_COUNT = 2  # with fewer, a cycle's phase identifies the training rows


@dataclass(frozen=True)
class CovariateEncoder:
    """Standardizes a numeric column, or one-hot encodes `categories`. A missing or unknown value becomes zeros."""

    name: str
    mean: float = 0.0
    std: float = 1.0
    categories: tuple[str, ...] | None = None

    @staticmethod
    def fit(
        name: str, covariate: Covariate, rows: IntArray | NDArray[np.bool_], max_categories: int | None
    ) -> CovariateEncoder:
        """Fit on `rows` of `covariate`. A categorical one keeps up to `max_categories` that occur repeatedly."""
        values = covariate.values[rows]
        values = values[~np.isnan(values)]
        if max_categories is None:
            return (
                CovariateEncoder(name, float(values.mean()), float(values.std()) or 1.0)
                if len(values)
                else CovariateEncoder(name)
            )
        counts = np.bincount(values.astype(np.int64)).tolist()
        ranked = sorted((-count, category) for category, count in zip(covariate.categories, counts, strict=False))
        return CovariateEncoder(
            name, categories=tuple(category for count, category in ranked[:max_categories] if count < -1)
        )

    @staticmethod
    def from_dict(stored: JsonObject) -> CovariateEncoder:
        categories = None if stored["categories"] is None else tuple(stored["categories"])
        return CovariateEncoder(stored["name"], stored["mean"], stored["std"], categories)

    def to_dict(self) -> JsonObject:
        return {"name": self.name, "mean": self.mean, "std": self.std, "categories": self.categories}

    @property
    def feature_count(self) -> int:
        return 1 if self.categories is None else len(self.categories)

    def encode(self, covariate: Covariate, rows: IntArray) -> FloatArray:
        """Return the features at `rows` of `covariate`: (*rows.shape, feature_count)."""
        values = covariate.values.take(rows)
        if self.categories is None:
            scores = ((values - self.mean) / self.std).clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
            return np.where(np.isnan(scores), 0, scores).astype(np.float32)[..., None]
        codes = {category: code for code, category in enumerate(covariate.categories)}
        return np.asarray(values[..., None] == [codes.get(category, -1) for category in self.categories], np.float32)


def select_cycles(frequency: Frequency, length: int) -> tuple[str, ...]:
    """Return the calendar cycles that a series of `length` steps resolves and covers repeatedly."""
    step = frequency.mean_step
    cycles = (name for name, period in CYCLE_PERIODS.items() if 2 * step <= period <= length * step / _MIN_CYCLE_COUNT)
    return tuple(cycles) if frequency.has_dates else ()


def get_harmonics(cycles: Sequence[str]) -> tuple[IntArray, IntArray]:
    """Return the period and the multiple of each harmonic of `cycles`."""
    pairs = [(CYCLE_PERIODS[name], multiple) for name in cycles for multiple in range(1, CYCLE_HARMONICS[name] + 1)]
    periods, multiples = np.array(pairs, np.int64).reshape(-1, 2).T
    return periods, multiples


def encode_calendar(times: IntArray, cycles: Sequence[str]) -> FloatArray:
    """Return the sine and cosine of each harmonic of `cycles` at `times`: (*times.shape, 2 * harmonic_count)."""
    periods, multiples = get_harmonics(cycles)
    turns = np.multiply.outer(multiples / periods, times - FIRST_MONDAY)  # harmonics first, for long inner loops
    turns -= np.floor(turns)
    angles = turns.astype(np.float32) * np.float32(2 * np.pi)
    return np.ascontiguousarray(np.moveaxis(np.concatenate([np.sin(angles), np.cos(angles)]), 0, -1))

"""Forecast windows: one series at one origin, the first step to forecast."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.frequency import IntArray
from rnnlab.data.series import DoubleArray, SeriesSlice, SeriesTable


@dataclass(frozen=True)
class Windows:
    table: SeriesTable
    series: IntArray  # group * target_count + target
    origins: IntArray
    stops: IntArray  # for each group: the steps from here on are hidden

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def groups(self) -> IntArray:
        return self.series // self.table.target_count

    @property
    def targets(self) -> IntArray:
        return self.series % self.table.target_count

    @property
    def first_steps(self) -> IntArray:
        """The first observed step of each window's series."""
        return self.table.observed_ranges[0].ravel()[self.series]

    @property
    def lower_bounds(self) -> DoubleArray:
        """Zero for each window whose series was never negative before the origin, and else -inf: (windows, 1)."""
        return np.where(self.table.first_negative_steps.ravel()[self.series] < self.origins, -np.inf, 0)[:, None]

    def take(self, rows: IntArray | slice) -> Windows:
        return replace(self, series=self.series[rows], origins=self.origins[rows])

    def split(self, size: int) -> Iterator[Windows]:
        """Yield consecutive parts of at most `size` windows."""
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def get_rows(self, steps: IntArray) -> IntArray:
        """Return the table's rows for `steps`, (windows, n), of each window's group."""
        return self.table.offsets[self.groups][:, None] + steps

    def gather(self, values: DoubleArray, steps: IntArray) -> DoubleArray:
        """Return each window's series at `steps`, (windows, n), from `values`, which has the table's shape."""
        stride = self.table.target_count
        return values.ravel().take(steps * stride + (self.table.offsets[self.groups] * stride + self.targets)[:, None])

    def get_history_steps(self, length: int, season: int) -> IntArray:
        """Return the `length` steps before each origin. A series that is too short repeats its first `season`."""
        steps = self.origins[:, None] + np.arange(-length, 0)
        short = np.flatnonzero(steps[:, 0] < self.first_steps)
        first_steps = self.first_steps[short, None]
        repeated = np.minimum(first_steps + (steps[short] - first_steps) % season, steps[short, -1:])
        steps[short] = np.where(steps[short] < first_steps, repeated, steps[short])
        return steps

    def get_history(self, length: int, season: int) -> tuple[DoubleArray, NDArray[np.bool_]]:
        """Return the values at `get_history_steps`, with gaps filled, and which of them were observed there."""
        steps = self.get_history_steps(length, season)
        values = self.gather(self.table.filled_values, steps)
        is_observed = steps == self.origins[:, None] + np.arange(-length, 0)
        if self.table.filled_values is not self.table.values:
            is_observed &= ~np.isnan(self.gather(self.table.values, steps))
        return values, is_observed

    def get_future(self, horizon: int) -> DoubleArray:
        """Return the `horizon` values from each origin on, with NaN where one is missing or hidden."""
        steps = self.origins[:, None] + np.arange(horizon)
        stops = self.stops[self.groups][:, None]
        return np.where(steps < stops, self.gather(self.table.values, np.minimum(steps, stops - 1)), np.nan)


@dataclass(frozen=True)
class OriginRanges:
    """The origins `starts` to `stops` of each series that has any."""

    examples: SeriesSlice
    series: IntArray
    starts: IntArray
    stops: IntArray

    @staticmethod
    def from_slice(examples: SeriesSlice, horizon: int, context: int = 1) -> OriginRanges:
        """Return the origins in `examples` that follow an observation.

        A group that is in `examples` from its first step keeps up to `context` steps as history only.
        """
        first_steps, ends = examples.table.observed_ranges
        stops = examples.stops - (0 if examples.has_partial_horizons else horizon - 1)
        starts = np.where(examples.starts > 0, examples.starts, np.minimum(context, stops - 1))
        starts = np.maximum(starts[:, None], first_steps + 1).ravel()
        stops = np.minimum(stops[:, None], ends).ravel()
        series = np.flatnonzero(starts < stops).astype(np.int64)
        return OriginRanges(examples, series, starts[series], stops[series])

    @property
    def counts(self) -> IntArray:
        return self.stops - self.starts

    def select_windows(self, max_count: int) -> Windows:
        """Return all windows in order of series and origin or, if they exceed `max_count`, an even sample of them."""
        ends = np.cumsum(self.counts)
        total = int(self.counts.sum())
        indices = np.arange(min(total, max_count), dtype=np.int64)
        if total > max_count:  # a fixed stride could fall in step with a season
            offsets = np.random.default_rng(0).random(max_count)
            indices = np.unique(((indices + offsets) * (total / max_count)).astype(np.int64).clip(max=total - 1))
        ranges = np.searchsorted(ends, indices, side="right")
        origins = self.stops[ranges] - (ends[ranges] - indices)
        return Windows(self.examples.table, self.series[ranges], origins, self.examples.stops)


def compute_naive_errors(table: SeriesTable, stops: IntArray, fallback_stops: IntArray, season: int) -> DoubleArray:
    """Return each series' mean absolute difference at lag `season` before `stops`: the denominator of MASE."""

    def compute(values: DoubleArray) -> DoubleArray:
        lag = season if len(values) > season else 1
        return _compute_mean(np.abs(values[lag:] - values[:-lag]))

    return _compute_scales(table, stops, fallback_stops, compute)


def compute_stds(table: SeriesTable, stops: IntArray, fallback_stops: IntArray) -> DoubleArray:
    """Return each series' standard deviation before `stops`."""
    return _compute_scales(
        table, stops, fallback_stops, lambda values: np.sqrt(_compute_mean((values - _compute_mean(values)) ** 2))
    )


def _compute_scales(
    table: SeriesTable, stops: IntArray, fallback_stops: IntArray, compute: Callable[[DoubleArray], DoubleArray]
) -> DoubleArray:
    """Return a positive scale for each series, (series_count,).

    Where `compute` gives zero before `stops`, it is applied up to `fallback_stops`. A series that is constant even
    there takes its magnitude, or else 1.
    """
    scales = np.ones((len(stops), table.target_count))
    for group, rows in enumerate(table.iterate_groups()):
        values = table.values[rows]
        magnitude = _compute_mean(np.abs(values[: fallback_stops[group]]))
        threshold = 1e-12 * magnitude  # rounding error
        scale = compute(values[: stops[group]])
        if not (scale > threshold).all():
            scale = np.where(scale > threshold, scale, compute(values[: fallback_stops[group]]))
            scale = np.where(scale > threshold, scale, np.where(magnitude > 0, magnitude, 1))
        scales[group] = scale
    return scales.ravel()


def _compute_mean(values: DoubleArray) -> DoubleArray:
    """Return the mean of each column without its NaN, or 0 if it has only those."""
    is_number = values == values
    if is_number.all():
        return np.asarray(values.sum(0) / max(1, len(values)))
    return np.asarray(values.sum(0, where=is_number) / np.maximum(is_number.sum(0), 1))

"""Datasets of forecast windows: a random sample for each training epoch, and a fixed set for scoring."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rnnlab.backends.packing import IndexArray, PackedLayout
from rnnlab.data.datasets import Batch, Dataset, RaggedArray
from rnnlab.data.preprocessing.window_encoder import WindowEncoder, WindowInputs
from rnnlab.data.samplers import split_into_batches
from rnnlab.data.series import DoubleArray, SeriesSlice
from rnnlab.data.windows import OriginRanges, Windows, compute_naive_errors, compute_stds
from rnnlab.errors import InputError

_MIN_EPOCH_SIZE = 512
_EPOCH_SIZE = 12_800
_MAX_EPOCH_SIZE = 128_000
_WINDOWS_PER_SAMPLE = 100  # beyond `_EPOCH_SIZE`, an epoch grows with the data at this rate
_SHORT_HISTORY_FRACTION = 0.1
_MIN_ALIGNED_WINDOWS = 1000  # fewer would be memorized
_UNDATED_FRACTION = 0.1  # of the training windows, so that the model also forecasts an array without dates
_DRAW_RESOLUTION = 256
_MAX_FEW_SERIES = 32
_MIXED_FRACTION = 0.7
_MIN_PARTNER_COUNT = 6
_MAX_VAL_WINDOWS = 4096
_MAX_TEST_VALUES = 4_000_000
_MAX_SAMPLED_TEST_WINDOWS = 8192
_MIN_RELATIVE_SCALE = 0.02

_DatasetT = TypeVar("_DatasetT", bound="WindowDataset")


@dataclass(frozen=True)
class WindowBatch(Batch):
    """`inputs` and the next five fields are the `WindowInputs`. `targets` is normalized, (batch, horizon)."""

    is_observed: Tensor
    covariates: Tensor
    calendar: Tensor
    static: Tensor
    regression: Tensor
    weights: Tensor  # (batch, horizon): converts a normalized error to MASE where asinh is linear; 0 if missing
    centers: Tensor  # (batch, 1), as in `Normalization`
    scales: Tensor

    @property
    def window_inputs(self) -> WindowInputs:
        return WindowInputs(self.inputs, self.is_observed, self.covariates, self.calendar, self.static, self.regression)


@dataclass(kw_only=True)
class WindowDataset(Dataset):
    """Windows are cut and encoded on the host, batch by batch, so memory doesn't grow with their number."""

    examples: SeriesSlice
    inputs: RaggedArray = field(default_factory=lambda: RaggedArray.from_lengths([], []))
    encoder: WindowEncoder
    ranges: OriginRanges

    def describe_size(self) -> str:
        return f"{self.ranges.counts.sum():,} windows"

    def to(self: _DatasetT, device: torch.device) -> _DatasetT:
        return self if device == self.device else replace(self, device=device)


@dataclass(kw_only=True)
class TrainingWindows(WindowDataset):
    """An epoch draws series evenly, with a random origin each. The windows of a small dataset are mixed in pairs.

    A row encodes the series, the origin and three random numbers, so that a batch is a function of its rows.
    """

    naive_errors: DoubleArray
    aligned_fraction: float = 0.0  # of the origins, moved to the phase of the season at which their series ends

    @staticmethod
    def from_slice(examples: SeriesSlice, encoder: WindowEncoder) -> TrainingWindows:
        return TrainingWindows(
            examples=examples,
            encoder=encoder,
            ranges=OriginRanges.from_slice(examples, encoder.horizon),
            naive_errors=compute_naive_errors(examples.table, examples.stops, examples.stops, encoder.season),
        )

    def __len__(self) -> int:
        count = int(self.ranges.counts.sum())
        max_size = min(max(_EPOCH_SIZE, count // _WINDOWS_PER_SAMPLE), _MAX_EPOCH_SIZE)
        return min(max(count, _MIN_EPOCH_SIZE), max_size)

    @cached_property
    def is_small(self) -> bool:
        """Whether there are so few series or rows that the network soon memorizes them."""
        return len(self.ranges.series) <= _MAX_FEW_SERIES or len(self) < _EPOCH_SIZE

    @property
    def token_count(self) -> int:
        return self.get_max_batch_tokens(len(self))

    def get_max_batch_tokens(self, batch_size: int) -> int:
        encoder = self.encoder
        return min(batch_size, len(self)) * -(-(encoder.context_size + encoder.horizon) // encoder.patch_size)

    def sample_batches(self, batch_size: int, rng: np.random.Generator) -> list[IndexArray]:
        ranges = self.ranges
        size = len(self)
        weights = np.minimum(ranges.counts, np.median(ranges.counts))  # a very short series would be memorized
        indices = rng.choice(len(weights), size, p=weights / weights.sum())
        is_short = rng.random(size) < _SHORT_HISTORY_FRACTION
        starts = np.where(is_short, ranges.starts[indices], self._full_window_starts[indices])
        origins = rng.integers(starts, ranges.stops[indices])
        season = self.encoder.season
        aligned_origins = origins - (origins - ranges.stops[indices]) % season
        sufficiency = min(1, ranges.counts.sum() / season / _MIN_ALIGNED_WINDOWS) ** 2
        is_aligned = (rng.random(size) < self.aligned_fraction * sufficiency) & (aligned_origins >= starts)
        origins = np.where(is_aligned, aligned_origins, origins)
        draws = rng.integers(_DRAW_RESOLUTION, size=(3, size))
        rows = np.ravel_multi_index((indices, origins, *draws), self._row_shape).astype(np.int64)
        return split_into_batches(rows, batch_size)

    def get_batch(self, rows: IndexArray) -> WindowBatch:
        indices, origins, *draws = (array.astype(np.int64) for array in np.unravel_index(rows, self._row_shape))
        calendar_draws, partner_draws, mixing_draws = np.array(draws) / _DRAW_RESOLUTION
        batch = self._encode(rows, indices, origins)
        if self.is_small:
            partner = self._encode(rows, indices, self._choose_partners(indices, origins, partner_draws))
            shares = (mixing_draws / _MIXED_FRACTION / 2) * (mixing_draws < _MIXED_FRACTION)
            batch = _mix_batches(batch, partner, self._to_tensor(shares))
        return replace(
            batch, calendar=batch.calendar * self._to_tensor(calendar_draws >= _UNDATED_FRACTION)[:, None, None]
        )

    @cached_property
    def _row_shape(self) -> tuple[int, ...]:
        return (len(self.ranges.series), int(self.examples.stops.max()), *[_DRAW_RESOLUTION] * 3)

    @cached_property
    def _full_window_starts(self) -> IndexArray:
        """Each series' first origin with a whole window, as most forecasts have, within its first third."""
        return self.ranges.starts + np.minimum(self.encoder.window, self.ranges.counts // 3)

    def _choose_partners(self, indices: IndexArray, origins: IndexArray, draws: DoubleArray) -> IndexArray:
        """Return other origins of the same series, at the same phase of the longest cycle that it repeats often."""
        max_period = np.median(self.ranges.counts) / _MIN_PARTNER_COUNT
        seasons = (season for season in self.examples.table.frequency.seasons if season <= max_period)
        period = max((season for season in seasons if season % self.encoder.season == 0), default=self.encoder.season)
        starts = self._full_window_starts[indices]
        partners = starts + (draws * (self.ranges.stops[indices] - starts)).astype(np.int64)
        partners -= (partners - origins) % period
        return np.where(partners >= starts, partners, origins)

    def _encode(self, rows: IndexArray, indices: IndexArray, origins: IndexArray) -> WindowBatch:
        windows = Windows(self.examples.table, self.ranges.series[indices], origins, self.examples.stops)
        inputs, normalization = self.encoder.encode(windows, self.device)
        future = windows.get_future(self.encoder.horizon)
        is_missing = np.isnan(future)
        slopes = normalization.units * normalization.scales
        naive_errors = np.maximum(self.naive_errors[windows.series, None], _MIN_RELATIVE_SCALE * slopes)
        return WindowBatch(
            rows=rows,
            inputs=inputs.values,
            layout=PackedLayout.dense(1, len(rows)),
            targets=self._to_tensor(normalization.apply(np.where(is_missing, 0, future))),
            is_observed=inputs.is_observed,
            covariates=inputs.covariates,
            calendar=inputs.calendar,
            static=inputs.static,
            regression=inputs.regression,
            weights=self._to_tensor(~is_missing * slopes / naive_errors),
            centers=self._to_tensor(normalization.centers),
            scales=self._to_tensor(normalization.scales),
        )

    def _to_tensor(self, array: ArrayLike) -> Tensor:
        return torch.from_numpy(np.asarray(array, np.float32)).to(self.device, non_blocking=True)


def _mix_batches(batch: WindowBatch, partner: WindowBatch, shares: Tensor) -> WindowBatch:
    """Return each window of `batch` moved by its entry of `shares` towards that of `partner` (mixup)."""
    shares = shares[:, None]
    return replace(
        batch,
        inputs=batch.inputs.lerp(partner.inputs, shares),
        regression=batch.regression.lerp(partner.regression, shares),
        targets=batch.targets.lerp(partner.targets, shares),
        covariates=batch.covariates.lerp(partner.covariates, shares[..., None]),
        calendar=batch.calendar.lerp(partner.calendar, shares[..., None]),
        weights=batch.weights * ((partner.weights > 0) | (shares == 0)),
    )


@dataclass(kw_only=True)
class ScoringWindows(WindowDataset):
    """The windows of a split, or an even sample of them, with the scales of each one's series: (windows, 1)."""

    windows: Windows
    naive_errors: DoubleArray  # over the steps before the split
    stds: DoubleArray  # over the training period

    @staticmethod
    def from_slice(examples: SeriesSlice, encoder: WindowEncoder, max_count: int | None = None) -> ScoringWindows:
        ranges = OriginRanges.from_slice(examples, encoder.horizon, encoder.window)
        is_val = examples.has_partial_horizons
        windows = ranges.select_windows(
            max_count or (_MAX_VAL_WINDOWS if is_val else get_max_window_count(ranges, encoder))
        )
        if not len(windows) or np.isnan(windows.get_future(encoder.horizon)).all():
            raise InputError(
                f"There is nothing to score: a forecast needs a history, and then the {encoder.horizon:,} steps of "
                "task.horizon within the split. Add rows, lower task.horizon, or change task.split_at."
            )
        table = examples.table
        return ScoringWindows(
            examples=examples,
            encoder=encoder,
            ranges=ranges,
            windows=windows,
            naive_errors=compute_naive_errors(table, examples.starts, examples.stops, encoder.season)[
                windows.series, None
            ],
            stds=compute_stds(table, examples.train_stops, examples.stops)[windows.series, None],
        )

    def __len__(self) -> int:
        return len(self.windows)

    @cached_property
    def actuals(self) -> DoubleArray:
        """The values to forecast, (windows, horizon), with NaN where one is missing."""
        return self.windows.get_future(self.encoder.horizon)


def get_max_window_count(ranges: OriginRanges, encoder: WindowEncoder) -> int:
    """Return how many windows a final score uses: a bounded number, but enough for every series to have some."""
    count = _MAX_TEST_VALUES // max(encoder.horizon, encoder.window // 8, 32)
    if len(ranges.series) > _MAX_FEW_SERIES:  # neighboring origins add little where there are many series
        count = min(count, _MAX_SAMPLED_TEST_WINDOWS)
    return max(count, 2 * len(ranges.series))

"""Find the seasonal period of a set of series."""

from collections.abc import Sequence

import numpy as np

from rnnlab.data.series import DoubleArray, SeriesSlice

MAX_SEASON = 336
_MAX_SAMPLE_SERIES = 64
_MAX_SAMPLE_VALUES = 60_000
_MIN_RELATIVE_STRENGTH = 0.6  # a multiple of the season is often slightly stronger than the season


def find_season(train: SeriesSlice, calendar_seasons: Sequence[int]) -> int:
    """Return the shortest lag at which the series clearly repeat, or 1.

    The candidates are `calendar_seasons` or, without any, all lags.
    """
    sample = sample_series(train)
    max_lag = min(MAX_SEASON, sample.shape[1] - 3 if calendar_seasons else sample.shape[1] // 3)
    candidates = [lag for lag in calendar_seasons or range(2, max_lag + 1) if lag <= max_lag]
    if not candidates:
        return 1
    differences, counts = _compute_variogram(sample, min(sample.shape[1] - 2, candidates[-1] * 3 // 2))
    strengths = {}
    for lag in candidates:
        neighbors = np.delete(differences[lag - lag // 2 : lag + lag // 2 + 1], lag // 2)
        strength = 1 - differences[lag] / (neighbors.mean() + 1e-12)
        is_minimum = bool(calendar_seasons) or differences[lag] == differences[lag - 1 : lag + 2].min()
        noise = (2 if calendar_seasons else 4) / np.sqrt(max(counts[lag], 1))
        shared_noise = 0.3 / (sample.shape[1] / lag - 1)  # series share their events, so few cycles prove little
        if is_minimum and neighbors.any() and strength > np.clip(max(noise, shared_noise), 0.02, 0.4):
            strengths[lag] = strength
    threshold = _MIN_RELATIVE_STRENGTH * max(strengths.values(), default=0)
    return next((lag for lag, strength in strengths.items() if strength >= threshold), 1)


def sample_series(train: SeriesSlice) -> DoubleArray:
    """Return the newest steps of some series, each in units of its mean change: (series, steps), padded with NaN."""
    table = train.table
    series = np.argwhere(table.observed_ranges[0] < np.minimum(table.observed_ranges[1], train.stops[:, None]))
    series = series[np.unique(np.linspace(0, len(series) - 1, _MAX_SAMPLE_SERIES).astype(np.int64))]
    length = min(_MAX_SAMPLE_VALUES // len(series), int(np.median(train.stops[series[:, 0]])))
    sample = np.full((len(series), length), np.nan)
    for row, (group, target) in zip(sample, series.tolist(), strict=True):
        values = table.values[table.offsets[group] :, target][: train.stops[group]][-length:]
        observed = values[~np.isnan(values)]
        if len(observed) > 1 and (scale := np.abs(np.diff(observed)).mean()):
            row[: len(values)] = values / scale
    return sample


def _compute_variogram(sample: DoubleArray, max_lag: int) -> tuple[DoubleArray, DoubleArray]:
    """Return, for each lag from 0, the mean absolute difference without the trend, and its degrees of freedom."""
    differences = np.zeros(max_lag + 1)
    counts = np.zeros(max_lag + 1)
    for lag in range(1, max_lag + 1):
        changes = sample[:, lag:] - sample[:, :-lag]
        pair_counts = np.count_nonzero(changes == changes, 1, keepdims=True)
        trends = np.nansum(changes, 1, keepdims=True) / np.maximum(pair_counts, 1)
        counts[lag] = np.maximum(pair_counts - 1, 0).sum()
        differences[lag] = np.nansum(np.abs(changes - trends)) / max(counts[lag], 1)
    return differences, counts

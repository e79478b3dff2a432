"""Naive forecasts, of which each series takes the best on validation."""

import functools
from collections.abc import Callable

import numpy as np

from rnnlab.data.series import DoubleArray, SeriesTable
from rnnlab.data.window_datasets import ScoringWindows, get_max_window_count
from rnnlab.data.windows import OriginRanges, Windows
from rnnlab.tasks.forecast.metrics import compute_errors
from rnnlab.tasks.results import Baseline

NaiveMethod = Callable[[Windows, int], DoubleArray]  # from windows and the horizon to (windows, horizon)


def evaluate_naive_forecasts(data: ScoringWindows) -> Baseline:
    """Return the scores of `select_naive_forecasts`."""
    name, prediction = select_naive_forecasts(data)
    return Baseline(name, compute_errors(data, prediction))


def select_naive_forecasts(data: ScoringWindows) -> tuple[str, DoubleArray]:
    """Return a name and the forecast of each series' best method: on validation or, without one, on `data`."""
    horizon = data.encoder.horizon
    table = data.windows.table
    val = data.windows
    if data.examples.val is not None:
        ranges = OriginRanges.from_slice(data.examples.val, horizon, data.encoder.window)
        val = ranges.select_windows(get_max_window_count(ranges, data.encoder))
    methods: dict[str, NaiveMethod] = {"last value": functools.partial(_repeat_season, season=1)}
    for season in sorted({data.encoder.season, *table.frequency.seasons} - {1}):
        if season <= val.origins.max():
            methods[f"seasonal naive, {season} steps"] = functools.partial(_repeat_season, season=season)
    methods |= {"mean": _repeat_mean, "drift": _extend_drift}

    actuals = val.get_future(horizon)
    series_count = len(table.sizes) * table.target_count
    window_errors = (np.nansum(np.abs(method(val, horizon) - actuals), 1) for method in methods.values())
    errors = np.stack([np.bincount(val.series, window_error, series_count) for window_error in window_errors])
    choices = errors.argmin(0)
    if (is_validated := errors.any(0)).any():
        choices[~is_validated] = np.bincount(choices[is_validated]).argmax()

    window_choices = choices[data.windows.series]
    prediction = np.empty((len(data), horizon))
    names = []
    for index, (name, method) in enumerate(methods.items()):
        if len(rows := np.flatnonzero(window_choices == index)):
            prediction[rows] = method(data.windows.take(rows), horizon)
            names.append(name)
    return names[0] if len(names) == 1 else "best naive method of each series", prediction


def _repeat_season(windows: Windows, horizon: int, season: int) -> DoubleArray:
    steps = windows.origins[:, None] - season + np.arange(horizon) % season
    steps = np.where(steps < windows.first_steps[:, None], windows.origins[:, None] - 1, steps)
    return windows.gather(windows.table.filled_values, steps)


def _repeat_mean(windows: Windows, horizon: int) -> DoubleArray:
    """Repeat the mean of all steps before the origin."""
    totals = windows.gather(_accumulate_values(windows.table), windows.origins[:, None] - 1)
    return np.repeat(totals / (windows.origins - windows.first_steps)[:, None], horizon, 1)


def _accumulate_values(table: SeriesTable) -> DoubleArray:
    totals = np.empty_like(table.values)
    for rows in table.iterate_groups():
        np.nancumsum(table.filled_values[rows], 0, out=totals[rows])
    return totals


def _extend_drift(windows: Windows, horizon: int) -> DoubleArray:
    """Extend the line from the first value to the last."""
    steps = np.stack([windows.first_steps, windows.origins - 1], 1)
    values = windows.gather(windows.table.filled_values, steps)
    slopes = np.diff(values) / np.maximum(np.diff(steps), 1)
    return values[:, 1:] + slopes * np.arange(1, horizon + 1)

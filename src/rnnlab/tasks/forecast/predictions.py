"""The windows that continue a table, and their forecasts as rows."""

import logging

import numpy as np
import pandas as pd

from rnnlab.data.series import DoubleArray, SeriesTable
from rnnlab.data.table import deduplicate_names
from rnnlab.data.windows import Windows
from rnnlab.errors import InputError
from rnnlab.utils.formatting import list_items

Row = dict[str, object]

logger = logging.getLogger(__name__)


def get_newest_windows(table: SeriesTable, horizon: int) -> Windows:
    """Return a window for each series that starts after its last observation."""
    ends = table.observed_ranges[1].ravel()
    series = np.flatnonzero(ends).astype(np.int64)
    windows = Windows(table, series, ends[series], table.sizes)
    for name in table.schema.future_covariates:
        windows = _require_future_covariate(windows, name, horizon)
    return windows


def _require_future_covariate(windows: Windows, name: str, horizon: int) -> Windows:
    """Refuse `windows` if the covariate `name` lacks a step of a horizon. Skip a series that has ended."""
    table = windows.table
    steps = windows.origins[:, None] + np.arange(horizon)
    sizes = table.sizes[windows.groups][:, None]
    is_missing = (steps >= sizes) | pd.isna(table.covariates[name][windows.get_rows(np.minimum(steps, sizes - 1))])
    origin_times = table.get_times(windows.groups, windows.origins)
    is_incomplete = is_missing.any(1)
    has_ended = is_incomplete & (origin_times < origin_times.max()) & (not is_incomplete.all())
    if len(refused := np.flatnonzero(is_incomplete & ~has_ended)):
        row = refused[:1]
        (time,) = table.format_times(table.get_times(windows.groups[row], steps[row, is_missing[row].argmax()]))
        raise InputError(
            f"The future covariate {name} has no value at {time} for {_get_series_names(windows.take(row))[0]}. "
            f"Add a row for each of the {horizon} step(s) to forecast, with {name} filled and the target empty."
        )
    if has_ended.any():
        names = list_items(_get_series_names(windows.take(np.flatnonzero(has_ended))), 10)
        logger.warning(f"{has_ended.sum():,} series ended early and lack {name} ahead, so they are skipped: {names}")
    return windows.take(np.flatnonzero(~has_ended))


def _get_series_names(windows: Windows) -> list[str]:
    return list(map(windows.table.get_series_name, windows.groups.tolist(), windows.targets.tolist()))


def create_rows(windows: Windows, forecasts: DoubleArray) -> list[Row]:
    """Return a row for each group and step of `forecasts`, (3, windows, horizon), group by group in time order.

    A column is None at the steps that only other columns of its group are forecast for.
    """
    table = windows.table
    schema = table.schema
    horizon = forecasts.shape[2]
    stride = int(windows.origins.max()) + horizon
    keys = (windows.groups * stride + windows.origins)[:, None] + np.arange(horizon)
    distinct_keys, row_indices = np.unique(keys.ravel(), return_inverse=True)
    groups, steps = np.divmod(distinct_keys, stride)
    cells = np.full((len(distinct_keys), table.target_count, 3), None, object)
    cells[row_indices.reshape(keys.shape), windows.targets[:, None]] = forecasts.transpose(1, 2, 0)
    value_names = (f"{name}{suffix}" for name in schema.targets for suffix in ("", "_low", "_high"))
    names = deduplicate_names([*schema.ids, schema.time_name, *value_names])
    times = table.format_times(table.get_times(groups, steps))
    return [
        dict(zip(names, (*table.ids[group], time, *values), strict=True))
        for group, time, values in zip(groups.tolist(), times, cells.reshape(len(cells), -1).tolist(), strict=True)
    ]


def create_frame(rows: list[Row], table: SeriesTable) -> pd.DataFrame:
    """Return the predicted `rows` of `table` as a DataFrame, with dates as timestamps in the time zone of `table`."""
    frame = pd.DataFrame(rows)
    if table.frequency.has_dates and not table.notation.is_year:
        time_name = frame.columns[len(table.schema.ids)]
        times = pd.DatetimeIndex(pd.to_datetime(frame[time_name], format="ISO8601"))
        if time_zone := table.notation.time_zone:
            is_dst = np.ones(len(times), bool)  # selects the first occurrence of a repeated local time
            times = times.tz_convert(time_zone) if times.tz else times.tz_localize(time_zone, is_dst, "shift_forward")
        frame[time_name] = times
    return frame

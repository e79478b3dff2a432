"""Place a table's rows on the regular time grid of each series."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnlab.data.detection.calendars import MAX_OFF_SCHEDULE_FRACTION, Transitions, infer_frequency
from rnnlab.data.detection.time_axis import TimeAxis
from rnnlab.data.frequency import DAY, FixedFrequency, Frequency, IntArray, IntegerFrequency
from rnnlab.data.series import ColumnArray, DoubleArray, SeriesSchema, SeriesTable
from rnnlab.errors import InputError
from rnnlab.utils.formatting import list_items
from rnnlab.utils.limits import require_memory

_MAX_STEPS_PER_ROW = 10
_MAX_CONFLICTING_FRACTION = 0.1  # of the series
_MIN_ROWS_TO_CHECK_STEP = 4
_BYTES_PER_VALUE = 40

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SeriesRows:
    """A table's rows in any order. `ids` and `static_covariates` have an entry for each group."""

    source: str
    schema: SeriesSchema
    lines: NDArray[np.int32]
    groups: NDArray[np.int32]
    axis: TimeAxis | None
    values: DoubleArray  # (row_count, target_count)
    covariates: Mapping[str, ColumnArray]
    ids: list[tuple[str | int, ...]]
    static_covariates: Mapping[str, ColumnArray]

    def take(self, rows: IntArray) -> "SeriesRows":
        """Return the rows at the indices `rows`."""
        return replace(
            self,
            lines=self.lines[rows],
            groups=self.groups[rows],
            axis=self.axis and replace(self.axis, codes=self.axis.codes[rows]),
            values=self.values[rows],
            covariates={name: column[rows] for name, column in self.covariates.items()},
        )


def align_to_grid(rows: SeriesRows, stored: SeriesSchema | None) -> SeriesTable:
    """Return the series of `rows`, with the frequency of `stored` or else the one that their times show."""
    rows = _sort_rows(rows)
    if (axis := rows.axis) is None:
        sizes = np.bincount(rows.groups).astype(np.int64)
        return SeriesTable(rows.schema, rows.values, sizes, sizes, rows.ids, rows.covariates, rows.static_covariates)
    pair_codes, transitions = _find_transitions(rows.groups, axis)
    frequency = _choose_frequency(rows, axis, transitions, stored)
    is_scheduled = frequency.contains(axis.times)
    if not is_scheduled.all():
        rows = _drop_unscheduled_rows(rows, is_scheduled[axis.codes])
        axis = replace(axis, codes=axis.codes[is_scheduled[axis.codes]])
        pair_codes, transitions = _find_transitions(rows.groups, axis)

    # Each row's distance in steps from the row before it. The code of a group's first row selects the appended 1.
    distances = np.append(frequency.count_steps(transitions.earlier, transitions.later), 1)[pair_codes]
    values = _resolve_duplicates(rows, axis, frequency, np.flatnonzero(distances == 0))
    last_rows = np.cumsum(np.bincount(rows.groups, minlength=len(rows.ids))) - 1
    end_times = axis.times[axis.codes[last_rows]]
    absent_count = int(distances.sum() - np.count_nonzero(distances))
    missing = rows.schema.missing or _choose_missing(rows, absent_count)
    if missing != "zero" and absent_count > (_MAX_STEPS_PER_ROW - 1) * len(distances):
        raise _create_spacing_error(rows, axis, frequency, int(distances.argmax()))

    appended_counts = future_counts = np.zeros_like(end_times)
    if missing == "zero":  # the absent rows after a series' last row are zeros too
        newest_time = axis.times[axis.codes[~np.isnan(values).all(1)].max(initial=0, keepdims=True)]
        future_counts = frequency.count_steps(newest_time, end_times).clip(0)
        appended_counts = frequency.count_steps(end_times, newest_time).clip(0)
        end_times = np.where(appended_counts, frequency.add_steps(end_times, appended_counts), end_times)
        distances[last_rows[:-1] + 1] += appended_counts[:-1]
    indices = np.cumsum(distances, out=distances)
    sizes = np.diff(indices[last_rows] + appended_counts, prepend=0)
    indices -= 1
    step_count = int(sizes.sum())
    column_count = values.shape[1] + len(rows.covariates)
    require_memory(step_count * column_count * _BYTES_PER_VALUE, f"A grid of {step_count:,} steps", "Check the dates.")
    if missing == "zero":
        logger.info(f"{step_count - len(indices):,} step(s) have no row, and count as zero.")
    elif absent_count:
        logger.warning(f"{absent_count:,} step(s) of time have no row, and count as missing.")

    def scatter(column: ColumnArray, fill_value: float | None) -> ColumnArray:
        if step_count == len(indices) and indices[-1] == step_count - 1 and not absent_count:
            return column
        grid = np.full((step_count, *column.shape[1:]), fill_value, column.dtype)
        grid[indices] = column
        return grid

    grid_values = np.asarray(scatter(values, 0 if missing == "zero" else np.nan), np.float64)
    if absent_count:  # a step after the newest observation is unknown, with or without a row
        for stop, future_count in zip(
            np.cumsum(sizes).tolist(), np.minimum(future_counts, sizes).tolist(), strict=True
        ):
            grid_values[stop - future_count : stop] = np.nan
    return SeriesTable(
        schema=replace(rows.schema, frequency=frequency, day_first=axis.day_first, missing=missing),
        values=grid_values,
        sizes=sizes,
        end_times=end_times,
        ids=rows.ids,
        covariates={name: scatter(column, None) for name, column in rows.covariates.items()},
        static_covariates=rows.static_covariates,
        notation=axis.notation,
    )


def _sort_rows(rows: SeriesRows) -> SeriesRows:
    keys = rows.groups.astype(np.int64)
    if rows.axis:
        keys *= len(rows.axis.times)
        keys += rows.axis.codes
    return rows if (keys[1:] >= keys[:-1]).all() else rows.take(np.argsort(keys, kind="stable"))


def _find_transitions(groups: NDArray[np.int32], axis: TimeAxis) -> tuple[NDArray[np.intp], Transitions]:
    """Return the pairs of consecutive times in sorted rows, and each row's pair: -1 for a group's first row."""
    keys = np.full(len(groups), -1, np.int64)
    np.multiply(axis.codes[:-1], len(axis.times), out=keys[1:], dtype=np.int64)
    keys[1:] += axis.codes[1:]
    keys[1:][groups[1:] != groups[:-1]] = -1
    codes, distinct_keys = pd.factorize(keys)
    counts = np.bincount(codes)[1:]
    codes -= 1
    earlier, later = np.divmod(distinct_keys[1:], len(axis.times))
    return codes, Transitions(axis.times[earlier], axis.times[later], counts)


def _choose_frequency(
    rows: SeriesRows, axis: TimeAxis, transitions: Transitions, stored: SeriesSchema | None
) -> Frequency:
    is_sparse = rows.schema.missing == "zero"
    is_step = transitions.gaps > 0
    steps = Transitions(transitions.earlier[is_step], transitions.later[is_step], transitions.counts[is_step])
    inferred = infer_frequency(steps, axis.has_dates, is_sparse) if is_step.any() else None
    expected = stored.frequency if stored else None
    if expected is None or expected.has_dates != axis.has_dates:
        return inferred or (FixedFrequency(DAY) if axis.has_dates else IntegerFrequency(1))
    if inferred and len(axis.times) >= _MIN_ROWS_TO_CHECK_STEP:
        step_counts = expected.count_steps(steps.earlier, steps.later)
        is_finer = np.average(step_counts == 0, weights=steps.counts) > _MAX_CONFLICTING_FRACTION
        is_coarser = not is_sparse and step_counts.min() > 1
        if is_finer or is_coarser:
            raise InputError(
                f"The model learned steps of {expected.describe_step()}, and {rows.source} has steps of "
                f"{inferred.describe_step()}. Resample the file, or train a model on it."
            )
    return expected


def _drop_unscheduled_rows(rows: SeriesRows, is_scheduled: NDArray[np.bool_]) -> SeriesRows:
    lines = rows.lines[~is_scheduled]
    description = (
        f"{rows.source}: {len(lines):,} row(s) lie outside the days and hours of the series' calendar: "
        f"line {list_items(np.sort(lines)[:6].tolist(), 5)}."
    )
    is_group_lost = not np.bincount(rows.groups[is_scheduled], minlength=len(rows.ids)).all()
    if is_group_lost or len(lines) > max(1, 2 * MAX_OFF_SCHEDULE_FRACTION * len(is_scheduled)):
        raise InputError(f"{description} Remove them, or train a model on rows with this calendar.")
    logger.warning(f"{description} They are skipped.")
    return rows.take(np.flatnonzero(is_scheduled))


def _resolve_duplicates(rows: SeriesRows, axis: TimeAxis, frequency: Frequency, duplicates: IntArray) -> DoubleArray:
    """Return `rows.values`, given the rows that share a step with the row before them.

    Different values for one step are refused. If only a few of many series have them, those steps become missing.
    """
    if not len(duplicates):
        return rows.values
    values, previous = rows.values[duplicates], rows.values[duplicates - 1]
    is_equal = ((values == previous) | (np.isnan(values) & np.isnan(previous))).all(1)
    conflicts = duplicates[~is_equal | (axis.codes[duplicates] != axis.codes[duplicates - 1])]
    is_many_repeats = len(duplicates) > _MAX_CONFLICTING_FRACTION * len(rows.lines)
    if is_many_repeats or len(np.unique(rows.groups[conflicts])) > _MAX_CONFLICTING_FRACTION * len(rows.ids):
        raise _create_spacing_error(rows, axis, frequency, int((conflicts if len(conflicts) else duplicates)[0]))
    if len(conflicts) < len(duplicates):
        lines = list_items(rows.lines[np.setdiff1d(duplicates, conflicts)[:6]].tolist(), 5)
        logger.warning(f"{len(duplicates) - len(conflicts):,} row(s) repeat another, and are skipped: line {lines}.")
    resolved = rows.values.copy()
    if len(conflicts):
        lines = list_items(rows.lines[conflicts[:6]].tolist(), 5)
        logger.warning(f"{len(conflicts):,} step(s) have rows that disagree, and count as missing: line {lines}.")
        run_ends = duplicates[np.append(np.diff(duplicates) > 1, True)]  # the last row of a step is the one kept
        resolved[run_ends[np.searchsorted(run_ends, conflicts)]] = np.nan
    return resolved


def _create_spacing_error(rows: SeriesRows, axis: TimeAxis, frequency: Frequency, row: int) -> InputError:
    """Return the error for the distance between `row` and the row before it."""
    earlier, later = axis.notation.format_times(axis.times[axis.codes[row - 1 : row + 1]], frequency)
    if earlier == later:
        series = f" for {', '.join(map(str, group_id))}" if (group_id := rows.ids[rows.groups[row]]) else ""
        return InputError(
            f"{rows.source}, line {rows.lines[row]}: the time {later} occurs a second time{series}. "
            "Name the columns that identify a series with task.id=, or keep one row for each time."
        )
    return InputError(
        f"{rows.source}, line {rows.lines[row]}: the dates are not evenly spaced, as from {earlier} to {later}. "
        "Correct them, set task.missing=zero if an absent row means zero, or take the rows in file order with "
        "task.date=none."
    )


def _choose_missing(rows: SeriesRows, absent_count: int) -> Literal["unknown"]:
    """Refuse counts that are never zero but often absent, as a log of sales is."""
    absent_fraction = absent_count / (absent_count + len(rows.lines))
    if absent_fraction > 0.05:
        values = rows.values[~np.isnan(rows.values)]
        minimum = values.min(initial=np.inf)
        if minimum > 0 and (absent_fraction > 0.2 or minimum <= 2) and (values == values.round()).all():
            raise InputError(
                f"{rows.source} has counts that are never 0, and {absent_fraction:.0%} of its steps have no row. "
                "Set task.missing=zero if an absent row means zero, or task.missing=unknown if it was not recorded."
            )
    return "unknown"

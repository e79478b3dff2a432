"""Split series by time: training first, then validation, then the test."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rnnlab.data.frequency import IntArray
from rnnlab.data.series import SeriesSlice, SeriesTable
from rnnlab.errors import InputError

_HOLDOUT_FRACTION = 0.15
_BACKTEST_FRACTION = 0.3  # of all folds together
_MIN_TRAIN_STEPS = 12

logger = logging.getLogger(__name__)


def split_series(
    tables: Mapping[str, SeriesTable],
    horizon: int,
    split_at: Sequence[int] | None = None,
    fold_count: int = 1,
    fold_index: int = 0,
) -> dict[str, SeriesSlice]:
    """Return the three splits, cutting from `tables["train"]` those that have no table of their own.

    `split_at` has the steps at which the splits end. Fold 0 tests on the newest steps, and each later fold on the
    period before.
    """
    table = tables["train"]
    length = int(np.median(table.lengths[table.lengths > 0]))
    holdout_size = round(_HOLDOUT_FRACTION * length)
    test_size = max(min(holdout_size, round(_BACKTEST_FRACTION * length / fold_count)), horizon + 2)
    holdout_sizes = {"test": test_size, "val": max(holdout_size, min(horizon, length // 5), 1)}
    boundaries = None
    if split_at:
        shift = fold_index * (split_at[2] - split_at[1])
        boundaries = _locate_split_at(table, [step - shift for step in split_at])

    stops = boundaries[2] if boundaries else (table.lengths - fold_index * test_size).clip(0)
    ranges = {}
    for name, boundary_index in (("test", 1), ("val", 0)):
        if name not in tables:
            starts = boundaries[boundary_index] if boundaries else (stops - holdout_sizes[name]).clip(0)
            ranges[name] = (table, starts, stops)
            stops = starts
    if stops.sum() < _MIN_TRAIN_STEPS or stops.max() < 2:
        remedy = "raise the first value of task.split_at" if split_at else f"lower task.horizon ({horizon})"
        raise InputError(
            f"Too few rows: {length:,} steps leave {int(stops.max())} for training, which needs {_MIN_TRAIN_STEPS}. "
            f"Add rows, or {remedy}{f' or task.folds ({fold_count})' if fold_count > 1 else ''}."
        )
    ranges["train"] = (table, np.zeros_like(stops), stops)
    for name in ("val", "test"):
        if name in tables:
            table, starts = _append_table(table, tables[name].convert_utc_offset(table), name)
            ranges[name] = (table, starts, table.lengths)

    slices: dict[str, SeriesSlice] = {}
    for name in ("train", "val", "test"):
        table, starts, split_stops = ranges[name]
        slices[name] = SeriesSlice(
            table=table,
            starts=starts,
            stops=split_stops,
            train_stops=np.pad(stops, (0, len(starts) - len(stops))),
            has_partial_horizons=name == "train" or (name == "val" and name not in tables),
            val=slices.get("val"),
        )
    return slices


def count_seen_steps(table: SeriesTable, seen: SeriesSlice) -> IntArray:
    """Return how many first steps of each group of `table` lie before the end of the same series in `seen`.

    A series is the same if it has the same id, and a same value at the last step that both have.
    """
    if table.frequency.has_dates != seen.table.frequency.has_dates:
        return np.zeros_like(table.lengths)
    matches, first_times = _match_groups(seen.table, table.convert_utc_offset(seen.table))
    offsets = table.frequency.count_steps(seen.table.get_times(matches, np.zeros_like(matches)), first_times)
    counts = np.where(matches >= 0, np.minimum(seen.stops[matches] - offsets, table.lengths), 0)
    counts[(counts < 0) | (counts + offsets < 1)] = 0
    groups = np.flatnonzero(counts)
    values = table.filled_values[table.offsets[groups] + counts[groups] - 1]
    seen_values = seen.table.filled_values[seen.table.offsets[matches[groups]] + (counts + offsets)[groups] - 1]
    for group, row, seen_row in zip(groups, values, seen_values, strict=True):
        counts[group] *= np.isin(row, seen_row).any()
    return counts


def _match_groups(reference: SeriesTable, table: SeriesTable) -> tuple[IntArray, IntArray]:
    """Return, for each group of `table`, the group of `reference` with its id or else -1, and its first time."""
    indices = {tuple(map(str, group_id)): group for group, group_id in enumerate(reference.ids)}
    matches = np.array([indices.get(tuple(map(str, group_id)), -1) for group_id in table.ids], np.int64)
    return matches, table.get_times(np.arange(len(matches)), np.zeros_like(matches))


def _locate_split_at(table: SeriesTable, split_at: Sequence[int]) -> list[IntArray]:
    """Return each group's own step for each of `split_at`, which count from the table's earliest time."""
    first_times = table.get_times(np.arange(len(table.sizes)), np.zeros_like(table.sizes))
    delays = table.frequency.count_steps(first_times.min(keepdims=True), first_times)
    if split_at[-1] > (step_count := int((delays + table.lengths).max())):
        raise InputError(f"task.split_at ends at {split_at[-1]:,}, past the table's {step_count:,} steps. Lower it.")
    return [(step - delays).clip(0, table.lengths) for step in split_at]


def _append_table(earlier: SeriesTable, later: SeriesTable, split: str) -> tuple[SeriesTable, IntArray]:
    """Return both tables as one, and the step at which `later` starts in each group.

    A group of `later` that continues the group with its id extends it. Any other becomes a group of its own.
    """
    matches, first_times = _match_groups(earlier, later)
    last_times = earlier.get_times(matches, earlier.lengths[matches] - 1)
    is_comparable = (matches >= 0) & bool(earlier.schema.frequency and later.schema.frequency)
    gaps = earlier.frequency.count_steps(last_times, first_times)
    is_next_step = is_comparable & (gaps == 1)
    has_absent_zeros = later.schema.missing == "zero" and is_next_step.any()  # a series may open with absent rows
    continues = is_comparable & (gaps >= 1) if has_absent_zeros else is_next_step
    if not continues.all():
        overlap = (1 - gaps).clip(0, later.lengths)[is_comparable].sum()
        logger.warning(
            f"{(~continues).sum():,} series of the {split} file don't continue the file before it, so their first "
            "window is read and not scored."
            + (f" {overlap:,} of its steps are not after the earlier data." if overlap else "")
        )

    shift = len(earlier.values)
    zero_row = shift + len(later.values)
    rows = [np.arange(group.start, group.stop) for group in earlier.iterate_groups()]
    sources = list(range(len(rows)))  # each group's index among the groups of both tables
    starts = earlier.lengths.tolist()
    for group, later_rows in enumerate(later.iterate_groups()):
        appended = np.arange(later_rows.start, later_rows.stop) + shift
        if continues[group]:
            match = matches[group]
            rows[match] = np.concatenate([rows[match][: starts[match]], np.full(gaps[group] - 1, zero_row), appended])
            sources[match] = len(earlier.ids) + group
        else:
            rows.append(appended)
            sources.append(len(earlier.ids) + group)
            starts.append(0)
    order = np.concatenate(rows)
    ids = earlier.ids + later.ids
    table = replace(
        earlier,
        values=np.concatenate([earlier.values, later.values, np.zeros((1, earlier.target_count))])[order],
        sizes=np.array(list(map(len, rows)), np.int64),
        end_times=np.concatenate([earlier.end_times, later.end_times])[sources],
        ids=[ids[source] for source in sources],
        covariates={
            name: np.concatenate([column, later.covariates[name], np.array([None], column.dtype)])[order]
            for name, column in earlier.covariates.items()
        },
        static_covariates={
            name: np.concatenate([column, later.static_covariates[name]])[sources]
            for name, column in earlier.static_covariates.items()
        },
    )
    return table, np.array(starts, np.int64)

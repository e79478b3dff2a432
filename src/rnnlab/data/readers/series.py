"""Read a long or wide table as time series."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnlab.config.schema import FileConfig, TaskConfig
from rnnlab.data.column import Column
from rnnlab.data.detection.cells import is_missing
from rnnlab.data.detection.covariate_leaks import demote_leaking_covariates
from rnnlab.data.detection.series_ids import (
    count_distinct_rows,
    find_id_columns,
    find_undated_id_columns,
    unify_spellings,
)
from rnnlab.data.detection.series_roles import (
    ColumnRoles,
    RowIndex,
    detect_roles,
    detect_static_covariates,
    find_stored_roles,
    require_stored_columns,
)
from rnnlab.data.detection.time_axis import (
    TimeAxis,
    factorize_rows,
    find_time_columns,
    find_unreadable_times,
    read_header_axis,
    read_time_axis,
)
from rnnlab.data.frequency import IntArray
from rnnlab.data.readers.series_grid import SeriesRows, align_to_grid
from rnnlab.data.readers.source import DataSource
from rnnlab.data.readers.tables import read_table
from rnnlab.data.series import ColumnArray, DoubleArray, SeriesSchema, SeriesTable
from rnnlab.data.table import Table
from rnnlab.errors import InputError
from rnnlab.utils.formatting import list_items

logger = logging.getLogger(__name__)


def read_series(
    source: DataSource, options: FileConfig, task: TaskConfig, stored: SeriesSchema | None = None
) -> SeriesTable:
    """Return the series in `source`. With a `stored` schema, columns are found by its names."""
    series = align_to_grid(_read_rows(source, options, task, stored), stored)
    if stored is None:
        series = replace(series, schema=demote_leaking_covariates(series))
    _report_missing_values(series)
    return series


def _read_rows(source: DataSource, options: FileConfig, task: TaskConfig, stored: SeriesSchema | None) -> SeriesRows:
    expected_names = (*stored.ids, *stored.time_columns, *stored.targets) if stored else ()
    table = read_table(source, options, expected_names, stored.format if stored else None)
    time_columns = _get_stored_time_columns(table, stored) or find_time_columns(table)
    header_axis = None if time_columns or options.date or options.target else read_header_axis(table, stored)
    if not (time_columns or header_axis or options.date or options.id):
        time_columns = find_unreadable_times(table)
    axis = read_time_axis(table, time_columns, stored) if time_columns else None

    time_codes = axis.codes if axis else np.zeros(len(table), np.int32)
    id_columns = _get_id_columns(table, task, stored, time_columns, axis, header_axis[0] if header_axis else None)
    if not header_axis:
        id_columns = _fill_ids(table, task, stored, time_columns, axis, id_columns)
    id_columns = [unify_spellings(column, id_columns, time_codes) for column in id_columns]
    table = table.replace_columns(id_columns)
    id_categories = [column.get_categories() for column in id_columns]
    groups, first_rows = factorize_rows([codes for codes, _ in id_categories], len(table))
    index = RowIndex(groups, time_codes, id_columns, time_columns)
    get_numbers = functools.cache(table.get_numbers)
    if header_axis:
        roles = _get_header_roles(table, index, task, stored, header_axis[0])
    else:
        roles = find_stored_roles(table, index, stored) if stored else detect_roles(table, index, task, get_numbers)

    covariates = [*roles.future_covariates, *roles.past_covariates]
    text_names = tuple(column.name for column in (*covariates, *roles.static_covariates) if column.type == "text")
    schema = SeriesSchema(
        targets=("value",) if header_axis else _get_names(roles.targets),
        time_columns=_get_names(time_columns),
        time_name=_choose_time_name(time_columns, header_axis[1] if header_axis else axis),
        ids=_get_names(id_columns),
        future_covariates=stored.future_covariates if stored else _get_names(roles.future_covariates),
        past_covariates=stored.past_covariates if stored else _get_names(roles.past_covariates),
        static_covariates=stored.static_covariates if stored else _get_names(roles.static_covariates),
        categorical=stored.categorical if stored else text_names + _get_names(id_columns),
        is_time_across=bool(header_axis),
        missing=task.missing or (stored.missing if stored else None),
        format=table.format,
    )
    table.log_decisions(
        _describe_schema(schema), [*time_columns, *id_columns, *roles.targets, *covariates, *roles.static_covariates]
    )

    def read_covariates(names: Sequence[str], columns: Sequence[Column]) -> dict[str, ColumnArray]:
        return {
            name: _read_categories(column) if name in schema.categorical else get_numbers(column)
            for name, column in zip(names, columns, strict=True)
        }

    static_covariates = read_covariates(schema.static_covariates, roles.static_covariates)
    rows = SeriesRows(
        source=table.source,
        schema=schema,
        lines=table.lines,
        groups=groups,
        axis=axis,
        values=_stack_columns(roles.targets, get_numbers),
        covariates=read_covariates(schema.dynamic_covariates, covariates),
        ids=list(zip(*(_get_ids(*categories, first_rows) for categories in id_categories), strict=True)) or [()],
        static_covariates={name: _get_first_values(column, index) for name, column in static_covariates.items()},
    )
    return _melt(rows, header_axis[1]) if header_axis else rows


def _get_stored_time_columns(table: Table, stored: SeriesSchema | None) -> list[Column]:
    """Return the columns with the training file's time names, if `table` has them all."""
    if not stored or table.options.date or not table.has_header:
        return []
    columns = [column for name in stored.time_columns if (column := table.find_column(name)) is not None]
    return columns if len(columns) == len(stored.time_columns) else []


def _get_id_columns(
    table: Table,
    task: TaskConfig,
    stored: SeriesSchema | None,
    time_columns: list[Column],
    axis: TimeAxis | None,
    header_columns: list[Column] | None,
) -> list[Column]:
    if table.options.id:
        return [] if table.options.id.lower() == "none" else table.require_columns("task.id", table.options.id)
    if stored and stored.ids:
        return require_stored_columns(table, stored.ids, "id")
    if header_columns:
        return _find_row_labels(table, header_columns)
    names = [table.options.target, task.future_covariates, task.past_covariates]
    used = {table.find_column(name, by_number=True) for value in names if value for name in (value, *value.split(","))}
    used |= {*time_columns, *map(table.find_column, stored.targets if stored else ())}
    candidates = [column for column in table.columns if column not in used]
    if axis is None:
        return [] if stored else find_undated_id_columns(candidates)
    return find_id_columns(candidates, axis.codes)


def _fill_ids(
    table: Table,
    task: TaskConfig,
    stored: SeriesSchema | None,
    time_columns: list[Column],
    axis: TimeAxis | None,
    id_columns: list[Column],
) -> list[Column]:
    """Return `id_columns`, or filled ones if `table` has each id on its series' first row only.

    A blank is an id of its own if filling it would repeat a time within a series.
    """
    sparse = [column for column in table.columns if list(map(bool, column.slice(0, 2).get_texts())) == [True, False]]
    if not sparse:
        return id_columns
    filled_table = table.replace_columns(column.fill_forward() for column in sparse if column not in time_columns)
    filled = _get_id_columns(filled_table, task, stored, time_columns, axis, None)
    if set(filled) <= set(table.columns):
        return id_columns
    if axis and count_distinct_rows(filled, axis.codes) < count_distinct_rows(id_columns, axis.codes):
        return id_columns
    return filled


def _find_row_labels(table: Table, header_columns: list[Column]) -> list[Column]:
    """Return the fewest columns that identify the rows of a table with its times in the header."""
    time_columns = set(header_columns)
    codes = {column: column.get_categories()[0] for column in table.columns if column not in time_columns}
    for column in list(codes)[:0:-1]:
        others = [column_codes for other, column_codes in codes.items() if other is not column]
        if len(factorize_rows(others, len(table))[1]) == len(table):
            del codes[column]
    return list(codes)


def _get_header_roles(
    table: Table, index: RowIndex, task: TaskConfig, stored: SeriesSchema | None, header_columns: list[Column]
) -> ColumnRoles:
    """Return the roles in a table with its times in the header, which can have only static covariates."""
    if task.future_covariates or task.past_covariates or (stored and stored.dynamic_covariates):
        raise InputError(f"{table.source} has its times in the header. Past and future covariates need a long table.")
    if stored:
        static = require_stored_columns(table, stored.static_covariates, "static_covariates")
    else:
        static = detect_static_covariates(table, index, task, header_columns)
    return ColumnRoles(header_columns, static_covariates=static)


def _get_names(columns: Sequence[Column]) -> tuple[str, ...]:
    return tuple(column.name for column in columns)


def _choose_time_name(columns: Sequence[Column], axis: TimeAxis | None) -> str:
    if len(columns) == 1 and columns[0].is_named:
        return columns[0].name
    return "row" if axis is None else "date" if axis.has_dates else "step"


def _describe_schema(schema: SeriesSchema) -> str:
    """Return the decisions as the keys that would state them."""
    roles = {
        "target": () if schema.is_time_across else schema.targets,
        "date": () if schema.is_time_across else schema.time_columns or ("none",),
        "id": schema.ids,
        "future_covariates": schema.future_covariates,
        "past_covariates": schema.past_covariates,
        "static_covariates": schema.static_covariates,
    }
    keys = " ".join(f"task.{key}={list_items(names, 20).replace(', ', ',')}" for key, names in roles.items() if names)
    return f"a series in each row, {keys}" if schema.is_time_across else keys


def _stack_columns(columns: Sequence[Column], get_numbers: Callable[[Column], DoubleArray]) -> DoubleArray:
    return get_numbers(columns[0])[:, None] if len(columns) == 1 else np.stack(list(map(get_numbers, columns)), 1)


def _read_categories(column: Column) -> ColumnArray:
    codes, texts = column.get_categories()
    return np.array([None if is_missing(text) else text for text in texts], object)[codes]


def _get_ids(codes: NDArray[np.int32], texts: list[str], rows: IntArray) -> list[str] | list[int]:
    """Return the ids at `rows`, as integers if every id is written as one."""
    ids = [texts[code] for code in codes[rows].tolist()]
    is_integer = all(
        text.isascii() and text.isdecimal() and len(text) < 16 and str(int(text)) == text for text in texts
    )
    return list(map(int, ids)) if is_integer else ids


def _get_first_values(column: ColumnArray, index: RowIndex) -> ColumnArray:
    """Return a filled value of `column` for each group that has one."""
    values = np.full(index.group_count, None if column.dtype == object else np.nan, column.dtype)
    is_filled = ~pd.isna(column)
    values[index.groups[is_filled]] = column[is_filled]
    return values


def _melt(rows: SeriesRows, axis: TimeAxis) -> SeriesRows:
    """Return a row for each cell of a table with a series in each row."""
    row_count, time_count = rows.values.shape
    return replace(
        rows,
        lines=np.repeat(rows.lines, time_count),
        groups=np.repeat(rows.groups, time_count),
        axis=replace(axis, codes=np.tile(axis.codes, row_count)),
        values=rows.values.reshape(-1, 1),
    )


def _report_missing_values(table: SeriesTable) -> None:
    firsts, ends = table.observed_ranges
    if not ends.any():
        raise InputError(f"The column {table.schema.targets[0]} has no values. Choose another with task.target=.")
    if empty := [table.get_series_name(*series) for series in np.argwhere(ends == 0).tolist()]:
        logger.warning(f"{len(empty):,} series have no values, and are skipped: {list_items(empty, 10)}")
    gap_counts = (ends - firsts).sum(0) - np.count_nonzero(~np.isnan(table.values), 0)
    if gaps := [f"{count:,} in {name}" for name, count in zip(table.schema.targets, gap_counts, strict=True) if count]:
        logger.warning(
            f"Missing values are filled with the previous one, and excluded from scores: {list_items(gaps, 10)}."
        )

"""Assign a forecast's columns to targets and covariates."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rnnlab.config.schema import TaskConfig
from rnnlab.data.column import Column
from rnnlab.data.detection.time_axis import CALENDAR_NAME, factorize_rows, find_named_columns
from rnnlab.data.series import DoubleArray, SeriesSchema
from rnnlab.data.table import Table
from rnnlab.errors import InputError
from rnnlab.utils.formatting import list_items

_ROW_NAME = re.compile(r"(?i)no\.?|id|#|index|idx|row|n|t|step|unnamed: 0|序号")
_COVARIATE_NAME = re.compile(r"(?i)price|promo|discount|holiday|event|forecast|plan")
_MAX_DETECTED_COVARIATES = 16
_MAX_DETECTED_CATEGORIES = 16
_COVARIATE_KEYS = ("future_covariates", "past_covariates", "static_covariates")


@dataclass(frozen=True)
class ColumnRoles:
    targets: list[Column]
    future_covariates: list[Column] = field(default_factory=list)
    past_covariates: list[Column] = field(default_factory=list)
    static_covariates: list[Column] = field(default_factory=list)


@dataclass(frozen=True)
class RowIndex:
    """Each row's group and the rank of its time, and the columns that these came from."""

    groups: NDArray[np.int32]
    time_codes: NDArray[np.int32]
    id_columns: Sequence[Column]
    time_columns: Sequence[Column]

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1


def detect_roles(
    table: Table, index: RowIndex, task: TaskConfig, get_numbers: Callable[[Column], DoubleArray]
) -> ColumnRoles:
    """Return the roles that `task` states. Without covariate keys, the table's layout may imply covariates."""
    stated = {key: _require_covariates(table, key, getattr(task, key)) for key in _COVARIATE_KEYS}
    targets = table.require_columns("task.target", table.options.target) if table.options.target else []
    _require_distinct(targets, stated, index)
    used = {*index.id_columns, *index.time_columns, *targets, *(column for role in stated.values() for column in role)}
    others = [column for column in _get_data_columns(table) if column not in used]
    static = [column for column in others if _is_static(column, index)]
    if not targets and all(column in static for column in others if column.type == "number"):
        static = [column for column in static if column.type != "number"]  # constant series are still series
    others = [column for column in others if column not in static]
    numeric = [column for column in others if column.type == "number"]
    if not targets and index.id_columns:
        targets = [column for column in numeric if column.name.lower() == "y"]
    if any(getattr(task, key) for key in _COVARIATE_KEYS):
        return ColumnRoles(targets or _require_targets(table, numeric, used), **stated)

    future: list[Column] = []
    if len(others) <= _MAX_DETECTED_COVARIATES and index.time_columns:
        others = [column for column in others if column not in targets]
        targets, future = _find_future_covariates(targets, others, index, task.horizon, get_numbers)
    static = _select_informative(static, index)
    return ColumnRoles(targets or _require_targets(table, numeric, used), future, static_covariates=static)


def detect_static_covariates(
    table: Table, index: RowIndex, task: TaskConfig, time_columns: Sequence[Column]
) -> list[Column]:
    """Return the static covariates of a table with a series in each row, and the times in `time_columns`."""
    if task.static_covariates:
        return _require_covariates(table, "static_covariates", task.static_covariates)
    used = {*index.id_columns, *time_columns}
    return _select_informative([column for column in table.columns if column not in used], index)


def find_stored_roles(table: Table, index: RowIndex, stored: SeriesSchema) -> ColumnRoles:
    """Return the columns that have the names of `stored`."""
    covariates = {key: require_stored_columns(table, getattr(stored, key), key) for key in _COVARIATE_KEYS}
    if table.options.target:
        return ColumnRoles(table.require_columns("task.target", table.options.target), **covariates)
    is_named = table.has_header and (stored.format.has_header if stored.format else not stored.targets[0].isdecimal())
    if not is_named and not all(map(table.find_column, stored.targets)):
        used = {*index.id_columns, *index.time_columns}
        targets = [column for column in _get_data_columns(table) if column.type == "number" and column not in used]
        if len(targets) == len(stored.targets):
            return ColumnRoles(targets, **covariates)
    return ColumnRoles(require_stored_columns(table, stored.targets, "target"), **covariates)


def require_stored_columns(table: Table, names: Sequence[str], key: str) -> list[Column]:
    """Return the columns `names`, which training read as `task.<key>`."""
    columns = {name: table.find_column(name) for name in names}
    if missing := [name for name, column in columns.items() if column is None]:
        remedy = "Add it" if key in _COVARIATE_KEYS else f"Add it, or name other columns with task.{key}="
        raise InputError(
            f"{table.source} has no column {list_items(missing, 10)}, which the model reads as task.{key}. "
            f"{remedy}. {table.describe_columns()}"
        )
    return [column for column in columns.values() if column is not None]


def _require_covariates(table: Table, key: str, value: str | None) -> list[Column]:
    return table.require_columns(f"task.{key}", value) if value and value.lower() != "none" else []


def _require_distinct(targets: list[Column], covariates: dict[str, list[Column]], index: RowIndex) -> None:
    """Refuse a column in two roles. An id may also be a static covariate."""
    ids = [column for column in index.id_columns if column not in covariates["static_covariates"]]
    keys: dict[Column, str] = {}
    for key, columns in {"date": index.time_columns, "id": ids, "target": targets, **covariates}.items():
        for column in columns:
            if column in keys:
                raise InputError(f"The column {column.name} is in both task.{keys[column]} and task.{key}. Remove one.")
            keys[column] = key
    for column in covariates["static_covariates"]:
        if not _is_constant_in_groups(column, index):
            raise InputError(
                f"task.static_covariates: {column.name} changes within a series. "
                "Move it to task.future_covariates or task.past_covariates."
            )


def _get_data_columns(table: Table) -> list[Column]:
    """Return the columns that are not empty, parts of the calendar, or row numbers."""
    calendar = set(find_named_columns(table, CALENDAR_NAME))
    columns = [column for column in table.columns if column.type in ("number", "text") and column not in calendar]
    return [column for column in columns if not _numbers_rows(column)]


def _numbers_rows(column: Column) -> bool:
    if not all(text.isdecimal() and len(text) < 18 for text in column.slice(0, 3).get_texts()):
        return False
    texts = column.slice(0, 100).get_texts()
    if not all(text.isdecimal() and len(text) < 18 for text in texts):
        return False
    is_consecutive = set(np.diff(list(map(int, texts))).tolist()) in ({1}, {-1})
    return is_consecutive or (bool(_ROW_NAME.fullmatch(column.name)) and len(set(texts)) == len(texts))


def _require_targets(table: Table, numeric: list[Column], used: set[Column]) -> list[Column]:
    """Return `numeric`, or else the last column that looked like row numbers without being named so."""
    counters = (
        column
        for column in reversed(table.columns)
        if column not in used and not _ROW_NAME.fullmatch(column.name) and _numbers_rows(column)
    )
    if targets := numeric or [*counters][:1]:
        return targets
    raise InputError(f"{table.source} has no column of numbers to forecast. {table.describe_columns()}")


def _is_static(column: Column, index: RowIndex) -> bool:
    return index.group_count > 1 and _is_constant_in_groups(column, index)


def _is_constant_in_groups(column: Column, index: RowIndex) -> bool:
    """Return whether each group has at most one value of `column`, blank cells aside."""
    for row_count in (1000, len(column)):  # most columns change within the first rows
        codes, texts = column.slice(0, row_count).get_categories()
        is_filled = np.array([bool(text) for text in texts])[codes]
        groups = index.groups[:row_count][is_filled]
        pair_count = len(factorize_rows([groups, codes[is_filled]], len(groups))[1]) if len(groups) else 0
        if pair_count > np.count_nonzero(np.bincount(groups)):
            return False
    return True


def _select_informative(static: list[Column], index: RowIndex) -> list[Column]:
    """Return the ids and `static` columns whose values differ between groups, and are each shared by several."""
    columns = [*index.id_columns, *static] if len(index.id_columns) > 1 else static
    shared = [column for column in columns if 1 < len(column.get_categories()[1]) <= index.group_count / 2]
    return shared[:_MAX_DETECTED_COVARIATES]


def _find_future_covariates(
    targets: list[Column],
    others: list[Column],
    index: RowIndex,
    horizon: int,
    get_numbers: Callable[[Column], DoubleArray],
) -> tuple[list[Column], list[Column]]:
    """Return the targets, and the `others` that are filled in the rows after the targets' last observation.

    In a wide table, a column that ends early may be just another series. There the covariates need more evidence.
    """

    def get_ends(column: Column) -> NDArray[np.int32]:
        if column.type == "number":
            is_filled = ~np.isnan(get_numbers(column))
        else:
            codes, texts = column.get_categories()
            is_filled = np.array([bool(text) for text in texts])[codes]
        ends = np.full(index.group_count, -1, np.int32)
        np.maximum.at(ends, index.groups[is_filled], index.time_codes[is_filled])
        return ends

    def count_categories(column: Column) -> int:
        return len(set(column.get_categories()[1]) - {""})

    others = [
        column for column in others if column.type == "number" or count_categories(column) <= _MAX_DETECTED_CATEGORIES
    ]
    if len(targets) + len(others) < 2 or not others:
        return targets, []
    ends = {column: get_ends(column) for column in (*targets, *others)}
    if not (candidates := targets):
        last_ends = np.max(list(ends.values()), 0)
        numeric = [column for column in others if column.type == "number"]
        candidates = [column for column in numeric if np.median(last_ends - ends[column]) > 0]
        if not candidates:
            return targets, []
    target_ends = np.max([ends[column] for column in candidates], 0)
    leads = {column: np.median(ends[column] - target_ends) for column in others}
    covariates = [column for column, lead in leads.items() if lead > 0]
    evident = [
        column
        for column in covariates
        if column.type == "number" and (count_categories(column) == 2 or _COVARIATE_NAME.search(column.name))
    ]
    if evident and (targets or len(candidates) == 1 or evident == covariates):
        return candidates, covariates
    if targets or index.id_columns:
        covariates = [column for column in covariates if leads[column] >= horizon]
        return (candidates if covariates else targets), covariates
    return targets, []

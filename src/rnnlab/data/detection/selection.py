"""Narrowing a table's columns down to one."""

from collections.abc import Callable, Collection, Sequence

from rnnlab.data.column import Column
from rnnlab.data.table import Table
from rnnlab.errors import InputError


def get_names(columns: Sequence[Column]) -> tuple[str, ...]:
    return tuple(column.name for column in columns)


def has_name(column: Column, names: Collection[str]) -> bool:
    """Return whether the name of `column` is among the lower-case `names`."""
    return column.name.casefold() in names


def filter_with_fallback(columns: list[Column], predicate: Callable[[Column], bool]) -> list[Column]:
    """Return the `columns` that satisfy `predicate`, or all of them if none does."""
    return columns if len(columns) < 2 else [column for column in columns if predicate(column)] or columns


def require_one(table: Table, columns: list[Column], key: str, role: str) -> Column:
    """Return the only one of `columns`, or ask for `task.<key>`, the column that holds `role`."""
    if len(columns) == 1:
        return columns[0]
    if len(table.columns) == 1:
        raise InputError(
            f"{table.source} has one column, and {role} needs its own. If its columns are separated in an "
            "unusual way, name the separator with task.sep=."
        )
    raise InputError(
        f"Can't tell which column of {table.source} holds {role}. Choose with task.{key}=NAME, or its number. "
        + table.describe_columns()
    )

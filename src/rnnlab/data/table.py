"""A table in memory, stored by column."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rnnlab.config.schema import FileConfig
from rnnlab.data.column import Column
from rnnlab.data.detection.cells import find_decimal_separators
from rnnlab.data.numbers import InvalidNumberError, find_sentinels, parse_column
from rnnlab.data.schema import DecimalSeparator, FileFormat
from rnnlab.errors import InputError
from rnnlab.utils.formatting import list_items, truncate_text

_FORMAT_NAMES = {
    "whitespace": "columns separated by spaces",
    "label_prefix": "a label and a text on each line",
    "fasttext": "fastText",
    "lines": "one column",
    "json": "JSON",
    "jsonl": "JSON Lines",
    "parquet": "Parquet",
    "frame": "a table",
}
_MAX_LISTED_COLUMNS = 30
_MAX_DECIMAL_EVIDENCE_COLUMNS = 50

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Table:
    source: str  # names the file in messages
    format: FileFormat
    options: FileConfig
    columns: list[Column]
    lines: NDArray[np.int32]  # each row's line in the file or sheet, or its record's number, from 1
    directory: Path = Path()  # relative paths in cells start here

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def has_header(self) -> bool:
        return self.format.has_header

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def take(self, rows: Sequence[int] | NDArray[np.int64]) -> "Table":
        """Return the rows at the indices `rows`."""
        indices = np.asarray(rows, np.int64)
        return replace(self, columns=[column.take(indices) for column in self.columns], lines=self.lines[indices])

    def slice(self, start: int, stop: int) -> "Table":
        columns = [column.slice(start, stop) for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[start:stop])

    def replace_columns(self, columns: Iterable[Column]) -> "Table":
        """Return the table with each of `columns` in place of the one of its name."""
        replacements = {column.name: column for column in columns}
        return replace(self, columns=[replacements.get(column.name, column) for column in self.columns])

    @cached_property
    def _columns_by_name(self) -> dict[str, Column]:
        folded = {column.name.casefold(): column for column in reversed(self.columns)}
        return folded | {column.name: column for column in self.columns}

    def find_column(self, name: str, by_number: bool = False) -> Column | None:
        """Return the column `name`, in any letter case. With `by_number`, `name` may also be its number from 1."""
        name = name.strip()
        for candidate in (name, name.casefold()):
            if candidate in self._columns_by_name:
                return self._columns_by_name[candidate]
        if by_number and name.isdecimal() and 1 <= float(name) <= len(self.columns):
            return self.columns[int(name) - 1]
        return None

    def get_columns(self, names: Iterable[str]) -> list[Column]:
        """Return the columns `names`, which the table is known to have."""
        return [self._columns_by_name[name] for name in names]

    def require_columns(self, key: str, value: str) -> list[Column]:
        """Return the columns that the user's `key`=`value` lists: names, numbers or FIRST:LAST, with commas."""
        if (column := self.find_column(value, by_number=True)) is not None:
            return [column]
        columns = []
        for name in value.split(","):
            ends = [self.find_column(name, by_number=True)] * 2
            if ends[0] is None and name.count(":") == 1:
                ends = [self.find_column(end, by_number=True) for end in name.split(":")]
            first, last = ends
            if first is None or last is None or self._indices[first] > self._indices[last]:
                raise InputError(f"{key}={value}: {self.source} has no such column. {self.describe_columns()}")
            columns += self.columns[self._indices[first] : self._indices[last] + 1]
        return columns

    @cached_property
    def _indices(self) -> dict[Column, int]:
        return {column: index for index, column in enumerate(self.columns)}

    def get_numbers(self, column: Column, detect_sentinels: bool = True) -> NDArray[np.float64]:
        """Return the values of `column`, with NaN where one is missing."""
        try:
            numbers = parse_column(column, self.options, lambda: self._default_decimal_separator)
        except InvalidNumberError as error:
            raise InputError(f"{self.source}, column {column.name}, line {self.lines[error.row]}: {error}") from error
        return self.mask_sentinels(numbers, f"column {column.name}") if detect_sentinels else numbers

    def mask_sentinels(self, numbers: NDArray[np.float64], description: str) -> NDArray[np.float64]:
        """Return `numbers`, of shape (rows, ...), with NaN for codes such as -9999, unless `task.na_values` is set."""
        for sentinel in find_sentinels(numbers.ravel()) if self.options.na_values is None else []:
            is_sentinel = numbers == sentinel
            rows = np.flatnonzero(is_sentinel.reshape(len(self), -1).any(1))
            logger.warning(
                f"{sentinel:g} in {description} is read as a missing value, in {self.describe_lines(rows)}. "
                "task.na_values=none keeps it as a number."
            )
            numbers = np.where(is_sentinel, np.nan, numbers)
        return numbers

    @cached_property
    def _default_decimal_separator(self) -> DecimalSeparator | None:
        """The separator that the other columns or the format imply, for numbers such as 1,234 that read both ways."""
        columns = self.columns[:_MAX_DECIMAL_EVIDENCE_COLUMNS]
        text_columns = [column for column in columns if not column.is_native_number and column.type == "number"]
        cells = [cell for column in text_columns for cell in column.sample]
        if len(separators := find_decimal_separators(cells)) == 1:
            return separators[0]
        if self.format.separator in (None, ","):
            return "point"
        return None if self.format.separator == ";" or any("," in cell for cell in cells) else "point"

    def describe_lines(self, rows: NDArray[np.int64]) -> str:
        """Return a phrase that counts the `rows` and lists the lines of the first few."""
        return f"{len(rows):,} row(s): line {list_items(self.lines[rows[:6]].tolist(), 5)}"

    def describe_columns(self) -> str:
        """Return a listing of the columns, each with an example, for an error message."""
        lines = ["Its columns are:"]
        for index, column in enumerate(self.columns[:_MAX_LISTED_COLUMNS]):
            example = truncate_text(next(iter(column.sample), ""), 40)
            name = f"{truncate_text(column.name, 80)}, " if column.is_named else ""
            lines.append(f"  {index + 1}: {name}such as {example!r}")
        if len(self.columns) > _MAX_LISTED_COLUMNS:
            lines.append(f"  and {len(self.columns) - _MAX_LISTED_COLUMNS:,} more")
        return "\n".join(lines)

    def log_decisions(self, decisions: str, used_columns: Collection[Column] | None = None) -> None:
        """Log the format and `decisions`, and name the columns that are not among `used_columns`."""
        file_format = self.format
        description = _FORMAT_NAMES.get(file_format.kind, f"columns separated by {file_format.separator!r}")
        if file_format.sheet is not None:
            description = f"the sheet {file_format.sheet!r}"
        if file_format.encoding and not file_format.encoding.startswith("utf-8"):
            description += f" in {file_format.encoding}"
        if file_format.kind in ("delimited", "whitespace", "lines", "sheet"):
            description += ", with a header" if self.has_header else ", without a header"
        logger.info(f"Read {self.source} as {description}: {decisions}")
        used = set(self.columns if used_columns is None else used_columns)
        if unused := [column.name for column in self.columns if column not in used]:
            logger.info(f"Unused column(s): {list_items(unused, _MAX_LISTED_COLUMNS)}")


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names`, with a numeric suffix on each one that occurred before."""
    unique: dict[str, None] = {}
    counts: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate in unique:
            counts[name] += 1
            candidate = f"{name}_{counts[name] + 1}"
        unique[candidate] = None
    return list(unique)

"""A table's column. A text file gives strings; a typed source keeps its types."""

import datetime
import decimal
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rnnlab.data.detection.cells import are_mostly_numbers, are_mostly_numbers_or_dates, is_missing

if TYPE_CHECKING:
    import pandas as pd

ColumnType = Literal["empty", "number", "date", "text", "list"]
# Values of mixed or nested types stay Python objects.
Values: TypeAlias = pa.ChunkedArray | NDArray[np.object_]

SAMPLE_SIZE = 2000
_TYPE_SAMPLE_SIZE = 100
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
class Column:
    name: str  # its number from 1, if it has no name
    values: Values
    is_named: bool = True

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Sequence[int] | NDArray[np.int64]) -> "Column":
        """Return the cells at the indices `rows`."""
        return replace(self, values=self.values.take(np.asarray(rows, np.int64)))

    def slice(self, start: int, stop: int) -> "Column":
        return replace(self, values=self.values[start:stop])

    def fill_forward(self) -> "Column":
        """Return the column with each blank cell replaced by the last filled one above it."""
        codes, texts = self.get_categories()
        is_filled = np.array([bool(text) for text in texts])[codes]
        if is_filled.all():
            return self
        return self.take(np.maximum.accumulate(np.arange(len(self), dtype=np.int64) * is_filled))

    def to_list(self) -> list[object]:
        """Return the cells as Python objects."""
        if isinstance(self.values, np.ndarray):
            return list(self.values)
        if self.is_native_datetime:
            return [None if value != value else value for value in self.get_datetimes()]
        if pa.types.is_float32(self.values.type):  # by its shortest decimal: 0.1, not 0.10000000149
            return list(self.values.cast(pa.string()).cast(pa.float64()).to_pylist())
        return list(self.values.to_pylist())

    def get_texts(self) -> list[str]:
        """Return each cell as stripped text, with \\n for a line break; a null is empty."""
        return [
            value.strip().replace("\r\n", "\n") if isinstance(value, str) else format_cell(value)
            for value in self.to_list()
        ]

    def get_categories(self) -> tuple[NDArray[np.int32], list[str]]:
        """Return each row's index into the distinct texts, and those texts."""
        if isinstance(self.values, np.ndarray):
            return Column(self.name, create_values(self.get_texts())).get_categories()
        encoded = self.values
        if not pa.types.is_dictionary(encoded.type):
            encoded = pc.dictionary_encode(encoded)
        combined = encoded.unify_dictionaries().combine_chunks()
        texts = Column(self.name, pa.chunked_array([combined.dictionary])).get_texts()
        if combined.null_count:
            texts.append("")
        indices: dict[str, int] = {}
        codes = np.array([indices.setdefault(text, len(indices)) for text in texts], np.int32)
        raw_codes = combined.indices.fill_null(max(0, len(texts) - 1)).to_numpy()
        is_used = np.zeros(len(texts), bool)  # a dictionary outlives the rows that `take` drops
        is_used[raw_codes] = True
        used_codes, renumbered = np.unique(codes[is_used], return_inverse=True)
        codes[is_used] = renumbered
        distinct = list(indices)
        return codes[raw_codes], [distinct[code] for code in used_codes.tolist()]

    def get_datetimes(self) -> "pd.DatetimeIndex":
        """Return the cells of a column that `is_native_datetime`."""
        import pandas as pd

        assert isinstance(self.values, pa.ChunkedArray)
        return pd.DatetimeIndex(self.values.to_pandas(date_as_object=False))

    @property
    def is_native_datetime(self) -> bool:
        return isinstance(self.values, pa.ChunkedArray) and (
            pa.types.is_timestamp(self.values.type) or pa.types.is_date(self.values.type)
        )

    @property
    def time_zone(self) -> str | None:
        """The name of the time zone of a column of typed timestamps."""
        return getattr(self.values.type, "tz", None) if isinstance(self.values, pa.ChunkedArray) else None

    @property
    def is_native_number(self) -> bool:
        if isinstance(self.values, np.ndarray):
            return False
        checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        return any(check(self.values.type) for check in checks)

    def take_sample(self, size: int = SAMPLE_SIZE) -> "Column":
        """Return at most `size` cells in their order: runs of consecutive rows, spread over the whole column."""
        if len(self) <= size:
            return self
        run_length = size // 10
        starts = np.linspace(0, len(self) - run_length, 10).astype(np.int64).tolist()
        runs = [self.values[start : start + run_length] for start in starts]
        if isinstance(self.values, np.ndarray):
            return replace(self, values=np.concatenate(runs))
        return replace(
            self, values=pa.chunked_array([chunk for run in runs for chunk in cast(pa.ChunkedArray, run).chunks])
        )

    @cached_property
    def sample(self) -> list[str]:
        """The texts of `take_sample`, without the blank ones."""
        return [text for text in self.take_sample().get_texts() if text]

    @cached_property
    def type(self) -> ColumnType:
        """The native type, or else the type of most sampled cells."""
        sample = self.take_sample(_TYPE_SAMPLE_SIZE)
        if any(isinstance(value, list) for value in sample.to_list()):
            return "list"
        texts = [text for text in sample.get_texts() if not is_missing(text)]
        if not texts and len(sample) < len(self):  # a sparse column
            texts = [text for text in self.get_categories()[1] if not is_missing(text)][:_TYPE_SAMPLE_SIZE]
        if not texts:
            return "empty"
        if self.is_native_number or are_mostly_numbers(texts):
            return "number"
        return "date" if self.is_native_datetime or are_mostly_numbers_or_dates(texts) else "text"

    @cached_property
    def is_row_counter(self) -> bool:
        """Whether the column counts the rows, from 0 or 1."""
        head = self.slice(0, _TYPE_SAMPLE_SIZE).get_texts()
        if len(head) <= 2 or head[0] not in ("0", "1"):
            return False
        first = int(head[0])
        last = self.slice(len(self) - 1, len(self)).get_texts()[0]
        is_consecutive = head == [str(first + index) for index in range(len(head))]
        return is_consecutive and last.isdecimal() and float(last) >= first + len(self) - 1

    @property
    def has_repeated_values(self) -> bool:
        """Whether the average sampled value occurs at least twice, as labels do."""
        return len(set(self.sample)) <= len(self.sample) / 2


def create_values(cells: Sequence[object]) -> Values:
    """Store `cells` in Arrow if they have one scalar type, and else as objects."""
    types = set(map(type, cells)) - {type(None)}
    if types == {datetime.date, datetime.datetime}:  # a spreadsheet gives midnight as a date
        cells = [_to_datetime(cell) for cell in cells]
        types = {datetime.datetime}
    if types <= {str} or types <= {int, float} or types in ({datetime.date}, {datetime.datetime}):
        try:
            return pa.chunked_array([pa.array(cells, pa.string() if types <= {str} else None, from_pandas=True)])
        except UnicodeEncodeError:  # JSON can escape half of a surrogate pair
            return create_values([_SURROGATE.sub("\ufffd", cell) if isinstance(cell, str) else cell for cell in cells])
        except (pa.ArrowException, OverflowError):  # an integer that exceeds the Arrow type
            pass
    return np.fromiter(cells, object, len(cells))


def format_cell(value: object) -> str:
    """Return the text of a typed cell."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list) and all(isinstance(item, str | int) for item in value):  # tokens, or their tags
        return " ".join("_".join(str(item).split()) for item in value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.isoformat(" ") if isinstance(value, datetime.datetime) else str(value)


def contains_strings(cells: Iterable[object]) -> bool:
    """Return whether one of `cells` is a string, or a list with one."""
    return any(contains_strings(cell) if isinstance(cell, list) else isinstance(cell, str) for cell in cells)


def to_json_value(value: object) -> object:
    """Return a typed cell as a value that JSON can hold."""
    if isinstance(value, list):
        return [to_json_value(item) for item in value]
    if isinstance(value, dict):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, float | decimal.Decimal):
        number = float(value)
        return int(number) if number.is_integer() and abs(number) < 2**53 else number if np.isfinite(number) else None
    return value if value is None or isinstance(value, str | int) else format_cell(value)


def _to_datetime(cell: object) -> object:
    return datetime.datetime.combine(cell, datetime.time()) if type(cell) is datetime.date else cell

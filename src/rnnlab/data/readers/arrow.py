"""Parquet files and pandas DataFrames."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from rnnlab.data.column import Values, create_values
from rnnlab.data.readers.delimited import Batch
from rnnlab.data.readers.files import open_binary, require_memory_for
from rnnlab.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_PARQUET_BATCH_SIZE = 262_144


def iterate_parquet_batches(path: Path, batch_size: int | None) -> Iterator[tuple[tuple[str, ...], Batch]]:
    """Yield the column names with each batch of rows. With no `batch_size`, the whole file must fit in memory."""
    import pyarrow.parquet

    try:
        with open_binary(path) as binary:
            file = pyarrow.parquet.ParquetFile(binary)
            if batch_size is None:
                require_memory_for(path, file.metadata.num_rows * file.metadata.num_columns, memory_per_byte=8)
            first_line = 1
            for batch in file.iter_batches(batch_size or _PARQUET_BATCH_SIZE):
                columns = [pa.chunked_array([column]) for column in batch.columns]
                yield _create_batch(batch.schema.names, columns, first_line, len(batch))
                first_line += len(batch)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"Can't read {path} as Parquet: {error}") from error


def read_frame(frame: "pd.DataFrame") -> tuple[tuple[str, ...], Batch]:
    """Return the column names and the rows of `frame`. An index that is named or holds dates becomes a column."""
    names = []
    columns = []
    for level, name in enumerate(frame.index.names):
        names.append(f"__index_level_{level}__" if name is None or name in frame.columns else str(name))
        columns.append(_convert_series(frame.index.get_level_values(level).to_series()))
    for name, series in frame.items():
        names.append(" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name))
        columns.append(_convert_series(series))
    return _create_batch(names, columns, 1, len(frame))


def _convert_series(series: "pd.Series") -> Values:
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):  # mixed types, or arrays of several dimensions
        cells = series.astype(object).where(series.notna(), None)
        return create_values([cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell for cell in cells])
    if isinstance(array.type, pa.ExtensionType):  # periods and intervals
        return create_values(
            [None if is_null else str(cell) for cell, is_null in zip(series, series.isna(), strict=True)]
        )
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _create_batch(
    names: list[str], columns: list[Values], first_line: int, row_count: int
) -> tuple[tuple[str, ...], Batch]:
    kept_names = []
    kept_columns: list[Values] = []
    for name, values in zip(names, columns, strict=True):
        if _UNNAMED_INDEX.fullmatch(name):
            if isinstance(values, pa.ChunkedArray) and pa.types.is_integer(values.type):
                continue
            name = "index"
        if name == "translation" and isinstance(values, pa.ChunkedArray) and pa.types.is_struct(values.type):
            kept_names += [field.name for field in values.type]  # the Hugging Face layout: a text for each language
            kept_columns += map(_normalize_values, values.flatten())
            continue
        kept_names.append(name)
        kept_columns.append(values if isinstance(values, np.ndarray) else _normalize_values(values))
    return tuple(kept_names), Batch(kept_columns, np.arange(first_line, first_line + row_count, dtype=np.int32))


def _normalize_values(values: pa.ChunkedArray) -> Values:
    """Return `values` with every kind of string as `pa.string()`, and nested values as objects."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if any(
        check(values.type) for check in (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary)
    ):
        try:
            values = values.cast(pa.string())
        except pa.ArrowException:  # bytes that are not text, such as an image
            return create_values([None] * len(values))
    if pa.types.is_large_string(values.type) or str(values.type) == "string_view":
        values = values.cast(pa.string())
    if pa.types.is_float16(values.type):
        return pa.chunked_array([np.asarray(values).astype(np.float32)])
    if pa.types.is_nested(values.type) or pa.types.is_null(values.type):
        return create_values(values.to_pylist())
    return values

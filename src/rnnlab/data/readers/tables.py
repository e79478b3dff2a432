"""Reading a table from any source: whole for training, or in batches for prediction."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rnnlab.config.schema import FileConfig
from rnnlab.data.column import Column, Values
from rnnlab.data.detection.footer import drop_non_data_rows
from rnnlab.data.detection.formats import detect_format, require_column_count
from rnnlab.data.readers.arrow import iterate_parquet_batches, read_frame
from rnnlab.data.readers.delimited import Batch, iterate_text_batches
from rnnlab.data.readers.files import extract_if_archive, require_file, require_memory_for
from rnnlab.data.readers.json_records import iterate_json_lines_batches, read_json_document
from rnnlab.data.readers.source import DataSource, describe_source
from rnnlab.data.readers.spreadsheets import read_sheet_batch
from rnnlab.data.schema import FileFormat
from rnnlab.data.table import Table, deduplicate_names
from rnnlab.errors import InputError

_STREAMING_BATCH_SIZE = 8192
_MEMORY_PER_BYTE = 4  # columns are more compact than the Python strings that other readers create


def read_table(
    source: DataSource,
    options: FileConfig,
    expected_names: Collection[str] = (),
    stored_format: FileFormat | None = None,
) -> Table:
    """Return all the data rows of `source`. The arguments are those of `detect_format`."""
    if isinstance(source, Path):
        require_memory_for(source, require_file(source).stat().st_size, _MEMORY_PER_BYTE)
    batches = _iterate_tables(source, options, expected_names, stored_format, batch_size=None)
    table = _concatenate(batches)
    if table is not None and table.format.kind not in ("json", "jsonl", "parquet", "frame"):
        table = drop_non_data_rows(table)
    if table is None or not len(table):
        raise InputError(f"{describe_source(source)} is empty: it has no rows.")
    return table


def iterate_table_batches(
    source: DataSource,
    options: FileConfig,
    expected_names: Collection[str] = (),
    stored_format: FileFormat | None = None,
) -> Iterator[Table]:
    """Yield every row of `source` below its header, in batches, so that a file of any length takes the same memory."""
    return _iterate_tables(source, options, expected_names, stored_format, _STREAMING_BATCH_SIZE)


def _iterate_tables(
    source: DataSource,
    options: FileConfig,
    expected_names: Collection[str],
    stored_format: FileFormat | None,
    batch_size: int | None,
) -> Iterator[Table]:
    if not isinstance(source, Path):
        yield from _create_tables("the DataFrame", FileFormat("frame"), options, iter([read_frame(source)]))
        return
    with extract_if_archive(source) as path:
        file_format = detect_format(path, options, expected_names, stored_format)
        for table in _create_tables(path.name, file_format, options, _iterate_batches(path, file_format, batch_size)):
            yield replace(table, directory=source.parent)


def _iterate_batches(
    path: Path, file_format: FileFormat, batch_size: int | None
) -> Iterator[tuple[tuple[str, ...], Batch]]:
    """Yield the column names with each batch of rows."""
    if file_format.kind == "parquet":
        return iterate_parquet_batches(path, batch_size)
    if file_format.kind == "json":
        return iter([read_json_document(path, file_format)])
    if file_format.kind == "sheet":
        return iter([(file_format.names, read_sheet_batch(path, file_format))])
    if file_format.kind == "jsonl":
        return zip(itertools.repeat(file_format.names), iterate_json_lines_batches(path, file_format, batch_size))
    return zip(itertools.repeat(file_format.names), iterate_text_batches(path, file_format))


def _create_tables(
    source: str, file_format: FileFormat, options: FileConfig, batches: Iterator[tuple[tuple[str, ...], Batch]]
) -> Iterator[Table]:
    for names, batch in batches:
        require_column_count(source, len(names))
        unique_names = deduplicate_names(name.strip() or str(number) for number, name in enumerate(names, 1))
        columns = list(map(Column, unique_names, batch.columns, (bool(name.strip()) for name in names)))
        if columns and len(batch.lines):
            yield Table(source, replace(file_format, names=names), options, columns, batch.lines)


def _concatenate(tables: Iterator[Table]) -> Table | None:
    """Join `tables`, storing each distinct text once in the columns that repeat their values."""
    first = next(tables, None)
    if first is None:
        return None
    is_repetitive = [_is_repetitive(column.values) for column in first.columns]
    pieces: list[list[Values]] = [[] for _ in first.columns]
    lines = []
    byte_count = 0
    for table in itertools.chain([first], tables):
        for column, column_pieces, encode in zip(table.columns, pieces, is_repetitive, strict=True):
            column_pieces.append(pc.dictionary_encode(column.values) if encode else column.values)
            byte_count += column.values.nbytes
        lines.append(table.lines)
        require_memory_for(Path(first.source), byte_count, _MEMORY_PER_BYTE)
    columns = [
        replace(column, values=_join_values(values)) for column, values in zip(first.columns, pieces, strict=True)
    ]
    return replace(first, columns=columns, lines=np.concatenate(lines))


def _is_repetitive(values: Values) -> bool:
    if len(values) < _STREAMING_BATCH_SIZE or isinstance(values, np.ndarray) or not pa.types.is_string(values.type):
        return False
    return bool(pc.count_distinct(values).as_py() < len(values) / 10)


def _join_values(pieces: list[Values]) -> Values:
    if any(isinstance(piece, np.ndarray) for piece in pieces):
        return np.concatenate([np.asarray(piece, object) for piece in pieces])
    return pa.chunked_array([chunk for piece in pieces for chunk in cast(pa.ChunkedArray, piece).chunks])

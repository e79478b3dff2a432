"""A table's input columns → one input for each example."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.column import Column
from rnnlab.data.detection.labels import get_joined_texts
from rnnlab.data.detection.sequences import get_sequence_codes
from rnnlab.data.examples import FloatArray, Input
from rnnlab.data.numbers import MAX_MAGNITUDE
from rnnlab.data.readers.arrays import trim_padding
from rnnlab.data.readers.audio import read_audio
from rnnlab.data.schema import DataSchema
from rnnlab.data.table import Table
from rnnlab.data.tokenized_text import TokenizedText
from rnnlab.errors import InputError
from rnnlab.utils.formatting import truncate_text

IndexArray = NDArray[np.int64]


class TableInputs(NamedTuple):
    inputs: list[Input]  # one of length 0 is missing
    first_rows: IndexArray  # each example's first row
    step_rows: list[IndexArray] | None = None  # each example's rows, where it has one for each step


def read_table_inputs(table: Table, schema: DataSchema) -> TableInputs:
    """Return the inputs that the columns `schema.inputs` of `table` hold."""
    columns = table.get_columns(schema.inputs)
    if schema.input_layout in ("long", "token_rows"):
        return _read_steps(table, schema, columns)
    inputs: list[Input] = []
    if schema.input_layout == "wide":
        numbers = np.stack([table.get_numbers(column, detect_sentinels=False) for column in columns], 1)
        values = table.mask_sentinels(numbers, "the sequences").astype(np.float32)
        inputs += map(trim_padding, values.reshape(len(table), schema.channel_count, -1).transpose(0, 2, 1))
    elif schema.input_layout == "lists":
        inputs += (trim_padding(array.astype(np.float32)) for array in read_number_lists(table, columns))
    elif schema.input_layout == "audio_paths":
        inputs += (read_audio(_resolve_path(table, name)) if name else "" for name in columns[0].get_texts())
    elif len(columns) == 1:
        inputs += get_joined_texts(columns[0])
    else:
        inputs += (" ".join(texts).strip() for texts in zip(*(column.get_texts() for column in columns), strict=True))
    return TableInputs(inputs, np.arange(len(table), dtype=np.int64))


def read_number_lists(table: Table, columns: list[Column]) -> list[NDArray[np.float64]]:
    """Return an array of shape (steps, features) for each row; each of `columns` gives one or more features."""
    arrays = []
    feature_count = None
    for line, *cells in zip(table.lines.tolist(), *(column.to_list() for column in columns), strict=True):
        try:
            parts = [np.array(_parse_list(cell), np.float64) for cell in cells]
            array = np.concatenate([part[:, None] if part.ndim == 1 else part for part in parts], 1)
            if array.ndim != 2 or not array.shape[1] or (abs(array) >= MAX_MAGNITUDE).any():
                raise ValueError
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise InputError(
                f"{table.source}, line {line}: expected a list of finite numbers, or of equally long lists, in "
                f"{', '.join(column.name for column in columns)}, all of one length; got "
                f"{truncate_text(str(cells[0]), 40)!r}."
            ) from error
        if len(array):
            feature_count = feature_count or array.shape[1]
            if array.shape[1] != feature_count:
                raise InputError(
                    f"{table.source}, line {line}: {array.shape[1]} numbers in a step, where earlier rows have "
                    f"{feature_count}. The outer list holds the steps, and each inner list one step's features."
                )
        arrays.append(array)
    return arrays


def _parse_list(cell: object) -> object:
    if isinstance(cell, str):
        return json.loads(cell.replace("nan", "NaN")) if cell.strip() else []
    return [] if cell is None else cell


def _resolve_path(table: Table, name: str) -> Path:
    """A relative path starts at the table's directory, or else at the working directory."""
    path = Path(name.replace("\\", "/"))
    return table.directory / path if (table.directory / path).is_file() or not path.is_file() else path


def _read_steps(table: Table, schema: DataSchema, columns: list[Column]) -> TableInputs:
    step_rows = _group_rows(table, schema)
    inputs: list[Input] = []
    if schema.input_layout == "token_rows":
        words = ["_".join(text.split()) for text in columns[0].get_texts()]
        if "" in words:
            raise InputError(
                f"{table.source}, line {table.lines[words.index('')]}: the word is missing. Remove the row."
            )
        inputs += (TokenizedText(" ".join(words[row] for row in rows.tolist())) for rows in step_rows)
    else:
        features: FloatArray = np.stack([table.get_numbers(column).astype(np.float32) for column in columns], 1)
        inputs += (features[rows] for rows in step_rows)
    return TableInputs(inputs, np.array([rows.min() for rows in step_rows], np.int64), step_rows)


def _group_rows(table: Table, schema: DataSchema) -> list[IndexArray]:
    """Return the rows of each sequence in time order; the sequences are in the order of their first rows."""
    columns = table.get_columns(schema.ids)
    rows = np.arange(len(table), dtype=np.int64)
    for column in columns:
        if not column.slice(0, 1).get_texts()[0]:
            raise InputError(f"{table.source}, line {table.lines[0]}: the column {column.name} is empty. Fill it in.")
    sequence_codes = get_sequence_codes(columns)
    if schema.input_layout == "token_rows":  # sentence numbers may start again in each document
        sequence_codes = np.cumsum(np.diff(sequence_codes, prepend=-1) != 0) - 1
    first_rows = np.unique(sequence_codes, return_index=True)[1][sequence_codes]

    times = _read_times(table, table.get_columns([schema.time])[0]) if schema.time else rows
    order = np.lexsort((times, first_rows)).astype(np.int64)
    is_same_sequence = np.diff(first_rows[order]) == 0
    is_repeated = is_same_sequence & (np.diff(times[order]) == 0)
    if is_repeated.any() and (np.diff(order)[is_same_sequence] < 0).any():
        raise InputError(
            f"{table.source}, line {table.lines[order[1:][is_repeated].min()]}: this {schema.time} occurs twice in "
            "its sequence. Name all the columns that identify a sequence in task.id, or take the rows in file order "
            "with task.date=none."
        )
    return np.split(order, np.flatnonzero(~is_same_sequence) + 1)


def _read_times(table: Table, column: Column) -> NDArray[np.float64]:
    times = table.get_numbers(column, detect_sentinels=False) if column.type == "number" else _rank_dates(table, column)
    if np.isnan(times).any():
        raise InputError(
            f"{table.source}, line {table.lines[np.argmax(np.isnan(times))]}: {column.name} is not a time. Correct "
            "it, or take the rows in file order with task.date=none."
        )
    return times


def _rank_dates(table: Table, column: Column) -> NDArray[np.float64]:
    from rnnlab.data.detection.dates import DateError, parse_dates  # imports pandas

    codes, texts = column.get_categories()
    try:
        times = parse_dates(texts, table.options.day_first, table.options.date_format).times
    except DateError as error:
        raise InputError(f"{table.source}, line {table.lines[np.argmax(codes == error.index)]}: {error}") from error
    return np.unique(times, return_inverse=True)[1].astype(np.float64)[codes]

"""A table's target columns → one target for each example."""

import itertools
import json
import math
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.column import Column, format_cell
from rnnlab.data.detection.cells import SPREADSHEET_ERRORS, is_number
from rnnlab.data.detection.labels import get_joined_texts, split_labels
from rnnlab.data.detection.sequences import holds_number_lists
from rnnlab.data.examples import Span, Target
from rnnlab.data.numbers import get_na_values
from rnnlab.data.readers.table_inputs import TableInputs, read_number_lists
from rnnlab.data.schema import DataSchema
from rnnlab.data.table import Table
from rnnlab.errors import InputError
from rnnlab.utils.formatting import truncate_text

_SPAN_KEYS = (
    ("start", "start_offset", "begin", "start_char"),
    ("end", "end_offset", "end_char"),
    ("label", "type", "tag", "entity", "labels"),
)


def read_table_targets(table: Table, schema: DataSchema, kind: str, inputs: TableInputs) -> Sequence[Target]:
    """Return the target of each of `inputs`, or None where it is missing."""
    columns = table.get_columns(schema.targets)
    if schema.target_layout == "spans":
        return _read_spans(table, columns[0], table.get_columns(schema.inputs)[0])
    if kind == "regress":
        return _read_numeric_targets(table, schema, columns, inputs)
    if kind == "tag" and inputs.step_rows is not None:
        return _join_tags(table, _read_labels(table, columns[0]), inputs)
    if kind != "classify":
        return [text or None for text in get_joined_texts(columns[0])]

    targets: Sequence[Target]
    if schema.target_layout == "value":
        targets = _read_labels(table, columns[0])
    else:
        label_sets = (
            _read_one_hot(table, columns)
            if schema.target_layout == "one_hot"
            else _read_label_lists(table, schema, columns[0])
        )
        targets = label_sets if schema.multilabel else [",".join(labels) if labels else None for labels in label_sets]
    return targets if inputs.step_rows is None else _take_constant_labels(table, targets, inputs)


def normalize_label(label: str) -> str:
    return unicodedata.normalize("NFC", label)


def _read_labels(table: Table, column: Column) -> list[str | None]:
    """A spreadsheet's error value is a missing label; NA and null can be names of classes."""
    codes, texts = column.get_categories()
    na_values = get_na_values(table.options) | {""}
    labels = [
        None if text in na_values or text.lower() in SPREADSHEET_ERRORS else normalize_label(text) for text in texts
    ]
    return [labels[code] for code in codes.tolist()]


def _read_label_lists(table: Table, schema: DataSchema, column: Column) -> list[tuple[str, ...] | None]:
    """An empty list means that no label applies, and an empty cell that the labels are missing."""
    label_sets: list[tuple[str, ...] | None] = []
    for cell, text in zip(column.to_list(), _read_labels(table, column), strict=True):
        if isinstance(cell, list):
            label_sets.append(tuple(sorted({normalize_label(format_cell(item).strip()) for item in cell} - {""})))
        else:
            label_sets.append(None if text is None else tuple(sorted(set(split_labels(text, schema.label_separator)))))
    return label_sets


def _read_one_hot(table: Table, columns: list[Column]) -> list[tuple[str, ...] | None]:
    values = {"0": 0, "0.0": 0, "false": 0, "": 0, "1": 1, "1.0": 1, "true": 1}
    columns = sorted(columns, key=lambda column: normalize_label(column.name))
    flags = np.empty((len(table), len(columns)), np.int8)
    is_blank = np.ones(len(table), bool)
    for index, column in enumerate(columns):
        codes, texts = column.get_categories()
        flags[:, index] = np.array([values.get(text.lower(), -1) for text in texts])[codes]
        is_blank &= np.array([not text for text in texts])[codes]
        if (flags[:, index] < 0).any():
            row = int(np.argmin(flags[:, index]))
            raise InputError(
                f"{table.source}, column {column.name}, line {table.lines[row]}: expected 0 or 1, got "
                f"{truncate_text(texts[codes[row]], 40)!r}."
            )
    names = np.array([normalize_label(column.name) for column in columns], object)
    return [None if blank else tuple(names[row > 0]) for row, blank in zip(flags, is_blank, strict=True)]


def _take_constant_labels(table: Table, labels: Sequence[Target], inputs: TableInputs) -> list[Target]:
    assert inputs.step_rows is not None
    targets = []
    for rows in inputs.step_rows:
        first_rows = {labels[row]: row for row in rows.tolist()[::-1] if labels[row] is not None}
        if len(first_rows) > 1:
            raise InputError(
                f"{table.source}, line {table.lines[max(first_rows.values())]}: the label changes within a sequence. "
                "Use task=tag for a label at each step, or add the label's column to task.id."
            )
        targets.append(next(iter(first_rows), None))
    return targets


def _join_tags(table: Table, tags: list[str | None], inputs: TableInputs) -> list[str]:
    assert inputs.step_rows is not None
    if None in tags:
        raise InputError(f"{table.source}, line {table.lines[tags.index(None)]}: the tag is missing. Fill it in.")
    joined = {tag: "_".join(str(tag).split()) for tag in set(tags)}
    return [" ".join(joined[tags[row]] for row in rows.tolist()) for rows in inputs.step_rows]


def _read_numeric_targets(table: Table, schema: DataSchema, columns: list[Column], inputs: TableInputs) -> list[Target]:
    if holds_number_lists(columns[0]):
        arrays = read_number_lists(table, columns)
        lengths = [(len(array), len(steps)) for array, steps in zip(arrays, inputs.inputs, strict=True) if len(array)]
        if schema.input_layout == "lists" and all(length == step_count for length, step_count in lengths):
            return [array if len(array) else None for array in arrays]
        if len({length for length, _ in lengths}) > 1:
            raise InputError(
                f"{table.source}: the lists in {columns[0].name} must have one length, or one value for each step."
            )
        return [_to_target(array.ravel()) for array in arrays]

    for column in columns:
        if column.type != "number" and not any(map(is_number, column.sample)):
            raise InputError(
                f"{table.source}: the target column, {column.name}, holds no numbers. "
                "Use task=classify for labels, or choose another column with task.target=."
            )
    numbers = np.stack([table.get_numbers(column) for column in columns], 1)
    if inputs.step_rows is None:
        if len(columns) > 1:
            return list(map(_to_target, numbers))
        return [None if math.isnan(number) else number for number in numbers[:, 0].tolist()]
    if schema.target_layout == "per_step":  # a step's missing value is left out of the loss
        return [None if np.isnan(numbers[rows]).all() else numbers[rows] for rows in inputs.step_rows]
    for rows in inputs.step_rows:
        if (np.fmin.reduce(numbers[rows]) < np.fmax.reduce(numbers[rows])).any():
            raise InputError(
                f"{table.source}, line {table.lines[rows.min()]}: the target changes within this sequence, and the "
                "model predicts one value for each sequence."
            )
    return [_to_target(np.fmax.reduce(numbers[rows])) for rows in inputs.step_rows]


def _to_target(values: NDArray[np.float64]) -> Target:
    if not len(values) or np.isnan(values).any():
        return None
    return float(values[0]) if len(values) == 1 else values


def _read_spans(table: Table, column: Column, text_column: Column) -> list[Target]:
    """Return each text's entities, with offsets into the text as `Column.get_texts` returns it."""
    targets: list[Target] = []
    for line, cell, text in zip(table.lines, column.to_list(), text_column.to_list(), strict=True):
        location = f"{table.source}, line {line}"
        try:
            items = json.loads(cell) if isinstance(cell, str) and cell.strip() else cell or []
        except (ValueError, RecursionError) as error:
            raise InputError(f"{location}: {column.name} is not a JSON list of spans.") from error
        if not isinstance(items, list):
            raise InputError(f"{location}: {column.name} is not a list of spans.")
        spans = sorted({_parse_span(location, item, format_cell(text)) for item in items})
        for previous, span in itertools.pairwise(spans):
            if span.start < previous.end:
                raise InputError(
                    f"{location}: the spans {list(previous)} and {list(span)} overlap, and a token has one tag. "
                    "Remove one of them."
                )
        targets.append(tuple(spans))
    return targets


def _parse_span(location: str, item: object, text: str) -> Span:
    if isinstance(item, dict):
        item = [next((item[key] for key in keys if item.get(key) is not None), None) for keys in _SPAN_KEYS]
    start, end, label = item if isinstance(item, list) and len(item) == 3 else (None, None, None)
    if isinstance(label, list) and len(label) == 1:
        label = label[0]
    if not (isinstance(start, int) and isinstance(end, int) and isinstance(label, str | int) and str(label).strip()):
        raise InputError(
            f'{location}: expected a span such as [0, 5, "PER"] or {{"start": 0, "end": 5, "label": "PER"}}, got '
            f"{truncate_text(str(item), 60)}."
        )
    entity = text[start:end]
    if not 0 <= start < end <= len(text) or not entity.strip():
        raise InputError(f"{location}: the span {start} to {end} covers no text of the {len(text)} characters.")
    start += len(entity) - len(entity.lstrip())

    def convert_offset(offset: int) -> int:
        return len(text[:offset].lstrip().replace("\r\n", "\n"))

    start_offset = convert_offset(start + 1) - 1
    end_offset = convert_offset(start + len(entity.strip()))
    return Span(start_offset, end_offset, normalize_label("_".join(str(label).split())))

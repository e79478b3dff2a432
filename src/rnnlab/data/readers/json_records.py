"""JSON documents and JSON Lines."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from rnnlab.data.column import create_values
from rnnlab.data.readers.decoding import iterate_lines, read_text
from rnnlab.data.readers.delimited import Batch
from rnnlab.data.schema import FileFormat
from rnnlab.errors import InputError

JsonRecord = dict[str, object]

_MAX_DEPTH = 100
_MAX_EMPTY_CELLS = 1_000_000


def list_json_keys(path: Path, file_format: FileFormat) -> tuple[str, ...]:
    """Return the keys of all the records of a JSON Lines file, in order of appearance."""
    return _collect_keys(path, (record for _, record in _iterate_json_lines(path, file_format)))


def iterate_json_lines_batches(path: Path, file_format: FileFormat, batch_size: int | None) -> Iterator[Batch]:
    records = _iterate_json_lines(path, file_format)
    while batch := list(itertools.islice(records, batch_size)):
        yield _create_batch(batch, file_format.names)


def read_json_document(path: Path, file_format: FileFormat) -> tuple[tuple[str, ...], Batch]:
    """Return the column names and the rows of a JSON document; a row's line is its record's number."""
    assert file_format.encoding is not None
    records = []
    for number, item in enumerate(_find_records(path, _parse(path, read_text(path, file_format.encoding), 1)), 1):
        if isinstance(item, str):
            item = {"text": item}
        elif isinstance(item, list) and not _is_annotated_text(item):
            item = {str(index): value for index, value in enumerate(item, 1)}
        records.append((number, _require_object(f"{path}, record {number}", item)))
    names = _collect_keys(path, (record for _, record in records))
    return names, _create_batch(records, names)


def _parse(path: Path, text: str, first_line: int) -> object:
    try:
        return json.loads(text)
    except ValueError as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(f"{path}, line {line}: not valid JSON ({getattr(error, 'msg', error)}).") from error
    except RecursionError as error:
        raise InputError(f"{path}, line {first_line}: nested over {_MAX_DEPTH} levels deep. Flatten it.") from error


def _require_object(location: str, value: object) -> JsonRecord:
    if isinstance(value, list) and _is_annotated_text(value):
        value = {"text": value[0], **value[1]}
    if not isinstance(value, dict):
        raise InputError(f'{location}: expected an object such as {{"text": ..., "label": ...}}.')
    level: list[object] = [value]
    for _ in range(_MAX_DEPTH):
        children = (
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, list | dict)
        )
        level = [child for items in children for child in items if isinstance(child, list | dict)]
        if not level:
            return _flatten_translation(value)
    raise InputError(f"{location}: nested over {_MAX_DEPTH} levels deep. Flatten it.")


def _is_annotated_text(value: object) -> bool:
    """Return whether `value` is spaCy's pair of a text and its annotations: [text, {"entities": [...]}]."""
    return isinstance(value, list) and list(map(type, value)) == [str, dict]


def _flatten_translation(record: JsonRecord) -> JsonRecord:
    """Give each language of {"translation": {"en": ..., "de": ...}}, the Hugging Face layout, its own key."""
    if not isinstance(texts := record.get("translation"), dict):
        return record
    return {key: value for key, value in record.items() if key != "translation"} | texts


def _iterate_json_lines(path: Path, file_format: FileFormat) -> Iterator[tuple[int, JsonRecord]]:
    assert file_format.encoding is not None
    for line, text in enumerate(iterate_lines(path, file_format.encoding), 1):
        if text.strip():
            yield line, _require_object(f"{path}, line {line}", _parse(path, text, line))


def _find_records(path: Path, document: object) -> Sequence[object]:
    """Return the rows of an array, of an object around one array, or of any layout that pandas writes."""
    if isinstance(document, list):
        return [document] if _is_annotated_text(document) else document
    record = _require_object(str(path), document)
    names, data = record.get("columns"), record.get("data")
    if isinstance(names, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        return [dict(zip(map(str, names), row, strict=False)) for row in data]

    lists = {key: value for key, value in record.items() if isinstance(value, list) and value}
    arrays = [
        key for key, items in lists.items() if all(isinstance(item, dict) or _is_annotated_text(item) for item in items)
    ]
    if len(arrays) > 1:
        raise InputError(f"{path} has several arrays of records: {', '.join(arrays)}. Save each as its own file.")
    if arrays and not ("text" in record and arrays[0] in ("spans", "entities")):
        return lists[arrays[0]]
    if len(lists) == len(record) and len({len(items) for items in lists.values()}) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]

    objects = {key: value for key, value in record.items() if isinstance(value, dict)}
    if not objects or len(objects) < len(record):
        return [record]
    inner_keys = _collect_keys(path, objects.values())
    is_by_row = len(objects) > len(inner_keys)
    if all(map(str.isdecimal, objects)) != all(map(str.isdecimal, inner_keys)):
        is_by_row = all(map(str.isdecimal, objects))
    if not is_by_row:
        objects = {key: {name: cells.get(key) for name, cells in objects.items()} for key in inner_keys}
    is_counted = all(key.isdecimal() and len(key) < 10 for key in objects)
    return [row if is_counted else {"index": key, **row} for key, row in objects.items()]


def _collect_keys(path: Path, records: Iterable[JsonRecord]) -> tuple[str, ...]:
    keys: JsonRecord = {}
    filled_count = 0
    for record_count, record in enumerate(records, 1):
        keys.update(record)
        filled_count += len(record)
        if len(keys) * record_count > _MAX_EMPTY_CELLS + 20 * filled_count:
            raise InputError(
                f"{path}: the first {record_count:,} records have {len(keys):,} distinct keys, so they form no "
                "table. Give every record the same keys."
            )
    return tuple(keys)


def _create_batch(records: list[tuple[int, JsonRecord]], names: Sequence[str]) -> Batch:
    columns = [create_values([record.get(name) for _, record in records]) for name in names]
    return Batch(columns, np.array([line for line, _ in records], np.int32))

"""Detecting a table's format. The readers take the result, and never guess."""

import itertools
import json
import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from rnnlab.config.schema import FileConfig
from rnnlab.data.column import SAMPLE_SIZE, format_cell
from rnnlab.data.detection.dialect import detect_dialect, is_majority
from rnnlab.data.detection.encoding import detect_encoding
from rnnlab.data.detection.header import detect_header
from rnnlab.data.readers.decoding import iterate_blocks, iterate_lines, split_lines
from rnnlab.data.readers.delimited import Row, split_rows
from rnnlab.data.readers.files import get_suffix, require_file
from rnnlab.data.readers.json_records import list_json_keys
from rnnlab.data.readers.spreadsheets import SPREADSHEET_SUFFIXES, Sheet, read_sheets
from rnnlab.data.schema import FileFormat
from rnnlab.errors import InputError

JSON_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson"})
TABLE_SUFFIXES = JSON_SUFFIXES | SPREADSHEET_SUFFIXES | {".csv", ".tsv", ".parquet"}
MAX_COLUMN_COUNT = 100_000

_SAMPLE_CHARACTERS = 4_000_000
_DIALECT_SAMPLE_LINES = 300
_MAX_NOTE_ROWS = 10  # a sheet with more rows is data

logger = logging.getLogger(__name__)


def detect_format(
    path: Path, options: FileConfig, expected_names: Collection[str] = (), stored: FileFormat | None = None
) -> FileFormat:
    """Return the format of the table `path`.

    `options` holds the user's choices. For a later file, which may be saved in another way than the training file,
    `expected_names` are the columns that the model reads and `stored` is the training file's format.
    """
    suffix = get_suffix(require_file(path))
    if path.is_dir():
        raise InputError(f"{path} is a directory, and this task reads a table. Give one file.")
    if suffix == ".parquet":
        return FileFormat("parquet")
    if suffix in SPREADSHEET_SUFFIXES:
        sheet = _choose_sheet(path, options, expected_names, is_later_file=stored is not None)
        rows = [Row(line, list(map(format_cell, cells))) for line, cells in sheet.rows[:SAMPLE_SIZE]]
        file_format = detect_header(str(path), FileFormat("sheet", sheet=sheet.name), rows, options, expected_names)
    else:
        encoding = detect_encoding(path, options.encoding, stored.encoding if stored else None)
        file_format = _detect_text_format(path, encoding, options, expected_names)
    require_column_count(str(path), len(file_format.names))
    return file_format


def require_column_count(source: str, column_count: int) -> None:
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"{source} has {column_count:,} columns, and the limit is {MAX_COLUMN_COUNT:,}. Remove columns, or "
            "save it as a long table."
        )


def read_first_lines(path: Path, encoding: str) -> list[str]:
    """Return the lines that detection examines."""
    lines: list[str] = []
    character_count = 0
    for _, block in iterate_blocks(path, encoding):
        lines += split_lines(block)
        character_count += len(block)
        if len(lines) >= SAMPLE_SIZE or character_count >= _SAMPLE_CHARACTERS:
            break
    return lines[:SAMPLE_SIZE]


def _detect_text_format(path: Path, encoding: str, options: FileConfig, expected_names: Collection[str]) -> FileFormat:
    if options.sep is None and is_json(path, encoding):
        return _detect_json_format(path, encoding)
    lines = read_first_lines(path, encoding)
    preamble_length = len(list(itertools.takewhile(lambda line: line.startswith("#"), lines)))
    file_format = detect_dialect(path, encoding, lines[: preamble_length + _DIALECT_SAMPLE_LINES], options)
    if file_format.names:
        return file_format
    start = file_format.first_line
    rows = split_rows(path, file_format, itertools.islice(iterate_lines(path, encoding), start - 1, None), start)
    sample = list(itertools.islice(rows, len(lines)))
    require_column_count(str(path), max((len(row.cells) for row in sample), default=0))
    return detect_header(str(path), file_format, sample, options, expected_names)


def is_json(path: Path, encoding: str) -> bool:
    lines = _read_json_sample(path, encoding)
    are_objects = is_majority(line.startswith('{"') and line.endswith("}") for line in lines)
    return bool(lines) and (get_suffix(path) in JSON_SUFFIXES or are_objects or lines[0].startswith('[{"'))


def _read_json_sample(path: Path, encoding: str) -> list[str]:
    """Return the first lines that aren't blank; a JSON document may be one line of any length."""
    _, start = next(iterate_blocks(path, encoding, limit_lines=False), (1, ""))
    return [line.strip() for line in start.split("\n")[:_DIALECT_SAMPLE_LINES] if line.strip()]


def _detect_json_format(path: Path, encoding: str) -> FileFormat:
    suffix = get_suffix(path)
    lines = _read_json_sample(path, encoding)
    is_single_line = len(lines) == 1 and suffix not in (".jsonl", ".ndjson")
    may_be_document = suffix == ".json" or lines[0].startswith("[")
    is_array_line = len(lines) == 1 and lines[0].startswith("[")
    if is_single_line or is_array_line or (may_be_document and not _is_json_value(lines[0])):
        return FileFormat("json", encoding)
    file_format = FileFormat("jsonl", encoding)
    return replace(file_format, names=list_json_keys(path, file_format))


def _is_json_value(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _choose_sheet(path: Path, options: FileConfig, expected_names: Collection[str], is_later_file: bool) -> Sheet:
    sheets = [sheet for sheet in read_sheets(path) if sheet.rows]
    if options.sheet is not None and not (is_later_file and len(sheets) == 1):
        matches = [sheet for sheet in sheets if sheet.name.casefold() == options.sheet.casefold()]
        if not matches:
            sheet_names = ", ".join(sheet.name for sheet in sheets)
            raise InputError(f"task.sheet={options.sheet}: {path} has no such sheet with data. It has: {sheet_names}.")
        return matches[0]
    if not sheets:
        raise InputError(f"{path} is empty: it has no rows.")

    visible = [sheet for sheet in sheets if sheet.is_visible] or sheets
    large = [sheet for sheet in visible if len(sheet.rows) > _MAX_NOTE_ROWS]
    # A short sheet is a note, unless it has a column of the data.
    names = {name.casefold() for name in expected_names}.union(*(_get_first_cells(sheet) for sheet in large))
    candidates = [sheet for sheet in visible if sheet in large or names & _get_first_cells(sheet)] or visible
    if len(candidates) > 1:
        raise InputError(
            f"{path} has data on several sheets: {', '.join(sheet.name for sheet in candidates)}. "
            "Choose one with task.sheet=NAME."
        )
    if unused := [sheet.name for sheet in sheets if sheet is not candidates[0]]:
        logger.info(f"Unused sheet(s): {', '.join(unused)}")
    return candidates[0]


def _get_first_cells(sheet: Sheet) -> set[str]:
    return {format_cell(cell).strip().casefold() for cell in sheet.rows[0][1]} - {""}

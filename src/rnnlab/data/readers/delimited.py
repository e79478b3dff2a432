"""Splitting a text file's lines into cells."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from rnnlab.data.column import Values, create_values
from rnnlab.data.readers.decoding import iterate_blocks, split_lines
from rnnlab.data.schema import FileFormat
from rnnlab.errors import InputError
from rnnlab.utils.limits import MAX_LINE_LENGTH

FASTTEXT_LABELS = re.compile(r"(?<!\S)(__label__[^\s,]+(?:,__label__[^\s,]+)*)(?:\s+,(?=\s))?(?:\s+|$)")

_CODE_FENCE = re.compile(r"```\w*\s*")
_COLUMNS_PER_BLOCK = 100  # a wider table is parsed in larger blocks, so that each holds many rows

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))


class Row(NamedTuple):
    line: int
    cells: list[str]


class Batch(NamedTuple):
    """Consecutive rows of a table, by column."""

    columns: list[Values]
    lines: NDArray[np.int32]


class UnclosedQuoteError(InputError):
    """The text ends within the quoted cell that opens at `line`."""

    line: int


def iterate_text_batches(path: Path, file_format: FileFormat) -> Iterator[Batch]:
    """Yield the data rows of `path`. A blank row is skipped, except in a table of one column."""
    unclosed_quote = None
    remainder = ""
    for first_line, block in _iterate_data_blocks(path, file_format):
        start_line = unclosed_quote.line if unclosed_quote else first_line
        batch, remainder, unclosed_quote = _parse_block(path, file_format, remainder + block, start_line)
        yield batch
    if unclosed_quote:
        raise unclosed_quote


def _iterate_data_blocks(path: Path, file_format: FileFormat) -> Iterator[tuple[int, str]]:
    """Yield the text from `file_format.first_line` on in blocks, each with the number of its first line."""
    assert file_format.encoding is not None
    blocks = iterate_blocks(path, file_format.encoding)
    while group := list(itertools.islice(blocks, 1 + len(file_format.names) // _COLUMNS_PER_BLOCK)):
        first_line = group[0][0]
        text = "".join(block for _, block in group)
        if (skip_count := file_format.first_line - first_line) > 0:
            text = "".join(text.split("\n", skip_count)[skip_count:])
        if text:
            yield max(first_line, file_format.first_line), text


def split_rows(
    path: Path, file_format: FileFormat, lines: Iterable[str], first_line: int = 1, skip_spaces: bool = True
) -> Iterator[Row]:
    """Yield the cells of each row of `lines`, which are numbered from `first_line`. A Markdown code fence is no row.

    With `skip_spaces`, a cell's opening quote may follow spaces, and an unquoted cell loses its leading spaces.
    """
    if not file_format.quoted:
        for line, text in enumerate(lines, first_line):
            if not _CODE_FENCE.fullmatch(text):
                yield Row(line, _split_unquoted(text, file_format))
        return
    separator = file_format.separator or ","
    reader = csv.reader(
        (text + "\n" for text in lines),
        delimiter=separator,
        strict=True,
        skipinitialspace=skip_spaces and separator != "\t",
    )
    line = first_line
    try:
        for cells in reader:
            if not (len(cells) == 1 and _CODE_FENCE.fullmatch(cells[0])):
                yield Row(line, cells)
            line = first_line + reader.line_num
    except csv.Error as error:
        error_type = UnclosedQuoteError if "end of data" in str(error) else InputError
        malformed = error_type(
            f"{path}, line {line}: malformed ({error}). A cell that starts with a quote must end with one, "
            "and quotes inside it must be doubled."
        )
        if isinstance(malformed, UnclosedQuoteError):
            malformed.line = line
        raise malformed from error


def _split_unquoted(text: str, file_format: FileFormat) -> list[str]:
    if file_format.kind == "whitespace":
        return text.split()
    if file_format.kind == "label_prefix":
        return text.split(maxsplit=1)
    if file_format.kind == "fasttext":
        labels = ",".join(FASTTEXT_LABELS.findall(text)).replace("__label__", "")
        return [FASTTEXT_LABELS.sub("", text).strip(), labels]
    return text.split(file_format.separator) if file_format.separator else [text]


def _parse_block(
    path: Path, file_format: FileFormat, block: str, first_line: int
) -> tuple[Batch, str, UnclosedQuoteError | None]:
    """Return the complete rows of `block`, and the text and error of a last row that continues beyond it."""
    if (batch := _parse_regular_block(file_format, block, first_line)) is not None:
        return batch, "", None
    width = len(file_format.names)
    lines = split_lines(block)
    rows = []
    unclosed_quote = None
    # Entity offsets count a cell's leading spaces, so those stay unless an opening quote follows some.
    has_padded_quotes = re.search(rf'(?m)(?:^|{re.escape(file_format.separator or ",")}) +(?:"")*"(?!")', block)
    try:
        for line, cells in split_rows(path, file_format, lines, first_line, bool(has_padded_quotes)):
            if len(cells) != width:
                cells = _fit_to_width(path, Row(line, cells), width)
            if width == 1 or any(map(str.strip, cells)):
                rows.append((line, *cells))
    except UnclosedQuoteError as error:
        unclosed_quote = error
    remainder = "".join(text + "\n" for text in lines[unclosed_quote.line - first_line :]) if unclosed_quote else ""
    row_lines, *columns = zip(*rows, strict=True) if rows else [()] * (width + 1)
    return Batch([create_values(cells) for cells in columns], np.array(row_lines, np.int32)), remainder, unclosed_quote


def _fit_to_width(path: Path, row: Row, width: int) -> list[str]:
    if row.cells and row.cells[0].startswith("#") and row.cells[0][1:2].isspace():  # a comment
        return [" ".join(row.cells)] + [""] * (width - 1)
    if any(map(str.strip, row.cells[width:])):
        raise InputError(
            f"{path}, line {row.line}: {len(row.cells)} cells, where the table has {width}. "
            "Put quotes around a text that holds the separator, or name another separator with task.sep=."
        )
    return (row.cells + [""] * width)[:width]


def _parse_regular_block(file_format: FileFormat, block: str, first_line: int) -> Batch | None:
    """Parse `block` in Arrow, or return None unless each of its lines is a complete, well-formed row."""
    separator = file_format.separator
    width = len(file_format.names)
    if file_format.kind != "delimited" or width == 1 or not (separator and len(separator.encode()) == 1):
        return None
    if " " in block and f"{separator} " in block:  # Arrow can't skip the space before a quoted cell
        return None
    data = block.encode()
    if file_format.quoted and '"' in block:
        code = f"\\x{ord(separator):02x}"
        cell = f'(?:[^"{code}\\n]*|"(?:[^"\\n]|"")*")'
        if not pc.match_substring_regex(pa.scalar(data), f"^(?:{cell}[{code}\\n])*{cell}$").as_py():
            return None
    names = [str(index) for index in range(width)]
    try:
        # On Python 3.10, read_csv searches every Python object on each call, which takes longer than parsing.
        table = pyarrow.csv.open_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char='"' if file_format.quoted else False, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        ).read_all()
    except pa.ArrowInvalid:
        return None
    is_blank = pc.equal(table.column(0), "")
    for column in table.columns[1:]:
        if not pc.any(is_blank).as_py():
            break
        is_blank = pc.and_(is_blank, pc.equal(column, ""))
    if pc.any(is_blank).as_py():
        return None
    return Batch(table.columns, np.arange(first_line, first_line + len(table), dtype=np.int32))

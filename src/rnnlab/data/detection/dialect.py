"""Detecting how a text file's lines divide into cells."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from rnnlab.config.schema import FileConfig
from rnnlab.data.detection.cells import are_mostly_numbers, are_mostly_numbers_or_dates
from rnnlab.data.readers.decoding import iterate_blocks, iterate_lines
from rnnlab.data.readers.delimited import FASTTEXT_LABELS, split_rows
from rnnlab.data.readers.files import get_suffix
from rnnlab.data.schema import FileFormat
from rnnlab.errors import InputError

TOUTIAO_SEPARATOR = "_!_"
MAX_PREAMBLE_ROWS = 10

_SEPARATORS = ("\t", TOUTIAO_SEPARATOR, ";", "|", ",")  # from the least to the most common in ordinary text
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t"}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*')
_QUOTING_SAMPLE_LINES = 200_000


def detect_dialect(path: Path, encoding: str, lines: list[str], options: FileConfig) -> FileFormat:
    """Return the kind, separator and quoting of the text file `path`, whose first lines are `lines`."""
    hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
    first_line = 2 if hint else 1
    body = [line for line in itertools.dropwhile(is_comment, lines[first_line - 1 :]) if line.strip()] or lines
    file_format = FileFormat("delimited", encoding, first_line=first_line)

    separator = _SEPARATOR_NAMES.get(options.sep or "", options.sep) or (hint[1] if hint else None)
    if separator in (" ", "space"):
        return replace(file_format, kind="whitespace")
    if separator in ('"', "\n", "\r"):
        raise InputError(f"task.sep={separator!r} can't separate columns. Name another character.")
    if separator is None and is_fasttext(body):
        return replace(file_format, kind="fasttext", names=("text", "label"))
    separator = separator or _detect_separator(body)
    if separator is None:
        return _detect_undelimited(path, file_format, body)
    file_format = replace(file_format, separator=separator, quoted=len(separator) == 1)
    return replace(file_format, quoted=_is_quoted_tsv(path, file_format)) if separator == "\t" else file_format


def is_comment(line: str) -> bool:
    """Return whether `line` can belong to a preamble of comments."""
    return not line.strip() or (line[0] in "#%" and (len(line) == 1 or line[1] in " \t#%=-"))


def is_majority(conditions: Iterable[bool]) -> bool:
    values = list(conditions)
    return sum(values) > len(values) / 2


def is_fasttext(lines: list[str]) -> bool:
    is_labeled = [bool(FASTTEXT_LABELS.search(line)) for line in lines]
    return bool(lines) and is_labeled[0] and is_majority(is_labeled)


def _detect_separator(lines: list[str]) -> str | None:
    """Return the separator that gives the most rows one width above 1, or None if most rows have one cell."""
    if len(lines) > 1 and "," not in lines[0] and all(re.fullmatch(r"-?[\d. ]+(,\d+)?\s*", line) for line in lines[1:]):
        return None  # one column, with decimal commas
    scores = {separator: _score_separator(lines, separator) for separator in _SEPARATORS}
    best = max(_SEPARATORS, key=scores.__getitem__)
    if scores[best][0] <= 0.5:
        return next((separator for separator in _SEPARATORS if _starts_ragged_table(lines, separator)), None)
    return None if best in ",;" and _is_punctuation(lines, best) else best


def _split_leniently(lines: list[str], separator: str) -> list[list[str]]:
    if len(separator) > 1:
        return [line.split(separator) for line in lines]
    try:
        return list(
            csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=separator != "\t")
        )
    except csv.Error:
        return []


def _score_separator(lines: list[str], separator: str) -> tuple[float, int]:
    """Return the fraction of the rows below any preamble that have the usual width, and how far up it continues."""
    candidates = [[len(cells) for cells in _split_leniently(lines, separator)]]
    candidates.append([line.count(separator) + 1 for line in lines])  # a stray quote swallows the rows after it
    scores = []
    for widths in candidates:
        start = min(MAX_PREAMBLE_ROWS, len(widths) // 2)
        counts = Counter(width for width in widths[start:] if width > 1)
        if counts:
            width, count = counts.most_common(1)[0]
            run_length = len(list(itertools.takewhile(width.__eq__, reversed(widths[:start]))))
            scores.append((round(count / len(widths[start:]), 1), run_length - start))
    # A separator that occurs only between quotes is text.
    return max(scores) if scores and (separator == "\t" or max(candidates[0], default=0) > 1) else (0.0, 0)


def _starts_ragged_table(lines: list[str], separator: str) -> bool:
    """Return whether most lines hold `separator`, though in varying numbers, and not as punctuation."""
    is_common = is_majority(len(cells) > 1 for cells in _split_leniently(lines, separator))
    return is_common and not (separator in ",;" and _is_punctuation(lines, separator))


def _is_punctuation(lines: list[str], separator: str) -> bool:
    """Return whether `separator` stands within sentences: a space follows it, and no column holds short values."""
    if any(re.search(f"{separator}(?![ \\d]|$)", line) or line.startswith('"') for line in lines):
        return False
    rows = [line.split(separator) for line in lines]
    if not is_majority(f"{separator} " in line for line in lines if separator in line):
        return False
    columns = ([cells[0] for cells in rows], [cells[-1] for cells in rows])
    is_header = len(rows[0]) > 1 and all(len(cell.split()) == 1 for cell in rows[0])
    return not is_header and all(is_majority(len(cell.split()) > 1 for cell in column) for column in columns)


def _detect_undelimited(path: Path, file_format: FileFormat, lines: list[str]) -> FileFormat:
    rows = [line.split() for line in lines[min(MAX_PREAMBLE_ROWS, len(lines) // 2) :]]
    if get_suffix(path) not in (".csv", ".tsv") and rows:
        width, count = Counter(map(len, rows)).most_common(1)[0]
        cells = [cell for row in rows[:20] for cell in row[:100]]
        is_one_date = width <= 3 and not are_mostly_numbers([row[-1] for row in rows if row])
        if width > 1 and count > 0.9 * len(rows) and are_mostly_numbers_or_dates(cells) and not is_one_date:
            return replace(file_format, kind="whitespace")
        if _has_label_prefix([line.split() for line in lines]):
            return replace(file_format, kind="label_prefix", names=("label", "text"))
    quoted = replace(file_format, separator=",", quoted=True)
    is_quoted = get_suffix(path) == ".csv" and _all_rows_satisfy(path, quoted, lambda cells: len(cells) <= 1)
    return quoted if is_quoted else replace(file_format, kind="lines")


def _has_label_prefix(rows: list[list[str]]) -> bool:
    """Return whether the first words are few, and either integers or absent from the rest of the text."""
    labels = {row[0] for row in rows if row}
    if not 2 <= len(labels) <= len(rows) / 5 or not is_majority(len(row) > 1 for row in rows):
        return False
    if all(re.fullmatch(r"[+-]?\d+", label) for label in labels):
        return True
    words = {word.casefold() for row in rows for word in row[1:]}
    is_sentence_case = all(label.istitle() for label in labels)
    return not is_sentence_case and not any(label.casefold() in words for label in labels)


def _all_rows_satisfy(path: Path, file_format: FileFormat, predicate: Callable[[list[str]], bool]) -> bool:
    assert file_format.encoding is not None
    try:
        rows = split_rows(path, file_format, iterate_lines(path, file_format.encoding))
        return all(predicate(row.cells) for row in itertools.islice(rows, _QUOTING_SAMPLE_LINES))
    except InputError:
        return False


def _count_irregular(widths: list[int]) -> int:
    return len(widths) - max(Counter(widths).values(), default=0)


def _is_quoted_tsv(path: Path, file_format: FileFormat) -> bool:
    """Return whether a TSV's quotes enclose cells, as a spreadsheet's do. Most programs write quotes as text."""
    assert file_format.encoding is not None
    if not any('"' in block for _, block in iterate_blocks(path, file_format.encoding)):
        return False
    quoted_widths: list[int] = []

    def record_width(cells: list[str]) -> bool:
        quoted_widths.extend([len(cells)] if cells else [])
        return True

    if not _all_rows_satisfy(path, file_format, record_width):
        return False
    lines = [
        line for line in itertools.islice(iterate_lines(path, file_format.encoding), _QUOTING_SAMPLE_LINES) if line
    ]
    if is_majority(line.startswith('"') or '\t"' in line for line in lines):
        return True
    if len(lines) > len(quoted_widths):  # a cell spans lines, or two stray quotes swallow rows
        return _count_irregular([line.count("\t") + 1 for line in lines]) > _count_irregular(quoted_widths)
    # A writer that quotes only where it must quotes the cells with a quote, a tab or a comma.
    cells = [cell for line in lines if '"' in line for cell in re.findall(r'(?:^|\t)"((?:[^"]|"")*)"(?=\t|$)', line)]
    return bool(cells) and all(re.search('["\t,;]', cell) and not re.fullmatch(" .* ", cell) for cell in cells)

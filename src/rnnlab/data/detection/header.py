"""Finding a table's header, and the first row of its data."""

import csv
import itertools
import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from rnnlab.config.schema import FileConfig
from rnnlab.data.detection.cells import (
    are_mostly_numbers,
    are_mostly_numbers_or_dates,
    is_missing,
    is_number,
    is_number_or_date,
)
from rnnlab.data.detection.dialect import MAX_PREAMBLE_ROWS, TOUTIAO_SEPARATOR, is_comment
from rnnlab.data.detection.names import INPUT_NAMES, TARGET_NAMES
from rnnlab.data.readers.delimited import Row
from rnnlab.data.schema import FileFormat
from rnnlab.errors import InputError
from rnnlab.utils.formatting import truncate_text

_MAX_EXTRA_HEADER_ROWS = 3
_MAX_EXAMINED_COLUMNS = 50
_MIN_HEADER_DATES = 3

logger = logging.getLogger(__name__)

Cells = Sequence[str]


def detect_header(
    source: str, file_format: FileFormat, rows: list[Row], options: FileConfig, expected_names: Collection[str]
) -> FileFormat:
    """Return `file_format` with the header and first data line that `rows`, the start of the file, have."""
    rows = [row for row in rows if _count_filled(row.cells)]
    if not rows:
        raise InputError(f"{source} is empty: it has no rows.")
    comments, rows = _split_off_comments(rows)
    width = _get_most_common([len(row.cells) for row in rows[min(MAX_PREAMBLE_ROWS, len(rows) // 2) :]])
    given = [
        name for key in (options.input, options.target, options.date, options.id) if key for name in key.split(",")
    ]
    known_names = {name.strip().casefold() for name in (*given, *expected_names) if not name.isdecimal()}

    index = None
    if options.header is not False:
        index = _find_named_row(rows, known_names)
        if index is None:
            rows = _unwrap_header(rows, comments, width, file_format)
            comments = [row for row in comments if row.line < rows[0].line]
            index = _find_distinct_row(source, rows, width, options.header, file_format)
    if index is None:
        _log_skipped(comments, "the first row")
        first_line = rows[0].line if comments else file_format.first_line
        return replace(file_format, has_header=False, names=("",) * width, first_line=first_line)

    _log_skipped(comments + rows[:index], "the header")
    names, extra_count = _merge_header_rows(rows[index].cells, [row.cells for row in rows[index + 1 :]])
    for row in rows[index + 1 : index + 1 + extra_count]:
        logger.info(f"Line {row.line} continues the header: {truncate_text(' '.join(row.cells).strip(), 60)!r}")
    last_row = rows[index + extra_count]
    if last_row is rows[-1]:
        raise InputError(f"{source} is empty: it has a header and no rows.")
    if _lacks_row_name_column(len(names), [row.cells for row in rows[index + 1 :]], file_format):
        names.insert(0, "")
    line_count = 1 if file_format.kind == "sheet" else 1 + "".join(last_row.cells).count("\n")
    return replace(file_format, names=tuple(names), first_line=last_row.line + line_count)


def _count_filled(cells: Cells) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _get_most_common(values: list[int]) -> int:
    return Counter(values).most_common(1)[0][0]


def _get_column(rows: Sequence[Cells], index: int) -> list[str]:
    return [cell for cells in rows if index < len(cells) and (cell := cells[index].strip())]


def _is_counter(cells: Cells) -> bool:
    return list(cells) == [str(number) for number in range(1, len(cells) + 1)]


def _lacks_row_name_column(name_count: int, body: Sequence[Cells], file_format: FileFormat) -> bool:
    """Return whether the header is one cell short, as R writes it above a column of row names."""
    is_short = all(len(cells) == name_count + 1 and cells[-1].strip() for cells in body)
    return is_short and (file_format.kind == "whitespace" or _is_counter([cells[0] for cells in body]))


def _log_skipped(rows: list[Row], landmark: str) -> None:
    if rows:
        lines = f"Line {rows[0].line} stands" if len(rows) == 1 else f"Lines {rows[0].line} to {rows[-1].line} stand"
        logger.info(f"{lines} above {landmark}; skipped: {truncate_text(' '.join(rows[0].cells).strip(), 60)!r}")


def _split_off_comments(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Return the leading comments, and the other rows. A text that starts with # is no comment."""
    comments = list(itertools.takewhile(lambda row: is_comment(row.cells[0] or "x"), rows))
    body = rows[len(comments) :]
    if not comments or not body:
        return [], rows
    if are_mostly_numbers_or_dates([row.cells[0] for row in body[1:20]]) and body[0].cells[0].strip() != "":
        is_counter_name = comments[-1].cells[0].strip() == "#" and _is_counter([row.cells[0] for row in body[:20]])
        count = len(comments) - is_counter_name
    else:
        width = _get_most_common([_count_filled(row.cells) for row in body])
        count = max((index + 1 for index, row in enumerate(comments) if _count_filled(row.cells) < width), default=0)
    return rows[:count], rows[count:]


def _find_named_row(rows: list[Row], known_names: set[str]) -> int | None:
    """Return the index of a row that holds expected or customary column names."""
    modal_count = _get_most_common([_count_filled(row.cells) for row in rows])
    names = known_names | INPUT_NAMES | TARGET_NAMES
    candidates = [
        i for i, row in enumerate(rows[:MAX_PREAMBLE_ROWS]) if _count_filled(row.cells) >= min(modal_count, 2)
    ]
    for index in candidates:
        match_count = sum(cell.strip().casefold() in names for cell in rows[index].cells)
        is_named = match_count >= (1 if index == candidates[0] else 2) and (modal_count > 1 or index == 0)
        if is_named and not _recurs(rows[index].cells, [row.cells for row in rows[index + 1 :]]):
            return index
    return None


def _unwrap_header(rows: list[Row], comments: list[Row], width: int, file_format: FileFormat) -> list[Row]:
    """Return `rows`, starting with a header that stood in the last comment or within one pair of quotes."""
    first, *others = rows
    if comments and any(map(is_number_or_date, first.cells)):
        marked, *cells = comments[-1].cells
        name = marked.lstrip("#% \t")
        cells = [name, *cells] if name or file_format.kind != "whitespace" else cells
        if len(cells) == width and not any(map(is_number, cells)):
            return [Row(comments[-1].line, cells), *rows]
    if file_format.quoted and file_format.separator and len(first.cells) == 1 < width and "\n" not in first.cells[0]:
        cells = next(csv.reader(first.cells, delimiter=file_format.separator))
        if len(cells) == width and others and any(map(is_number_or_date, others[0].cells)):
            return [Row(first.line, cells), *others]
    return rows


def _find_distinct_row(
    source: str, rows: list[Row], width: int, is_stated: bool | None, file_format: FileFormat
) -> int | None:
    """Return the index of the first complete row, if the user states or its cells show that it is a header."""
    min_filled = min(2, _get_most_common([_count_filled(row.cells) for row in rows]))
    min_width = width - 1 if width > 2 and _is_counter([row.cells[0] for row in rows[1:20]]) else width
    complete = [
        index
        for index, row in enumerate(rows[:MAX_PREAMBLE_ROWS])
        if len(row.cells) >= min_width and _count_filled(row.cells) + (not row.cells[0].strip()) >= min_filled
    ]
    index = complete[0] if complete else 0
    body = [row.cells for row in rows[index + 1 :]]
    # A line of metadata such as "Exported:,2024-01-01" may precede a header that fills more cells.
    for later in complete[1:]:
        later_body = [row.cells for row in rows[later + 1 :]]
        is_fuller = _count_filled(rows[later].cells) > 1 + _count_filled(rows[index].cells)
        follows_gap = rows[later].line > rows[later - 1].line + 1 + "".join(rows[later - 1].cells).count("\n")
        is_all_text = not any(is_number_or_date(cell) or is_missing(cell) for cell in rows[later].cells[1:])
        is_candidate = (is_fuller or follows_gap) and is_all_text and _looks_like_header(rows[later].cells, later_body)
        if is_candidate and are_mostly_numbers_or_dates(_get_column(later_body, width - 1)):
            return later
    if file_format.separator != TOUTIAO_SEPARATOR and _looks_like_header(rows[index].cells, body):
        return index
    if is_stated and index > 0 and all(map(is_number_or_date, rows[index].cells)):
        raise InputError(
            f"{source}, line {rows[0].line}: task.header=true, but this line has {len(rows[0].cells)} cell(s), where "
            f"the table has {width}. Give each column a name."
        )
    return index if is_stated else None


def _recurs(cells: Cells, body: Sequence[Cells]) -> bool:
    """Return whether one of the non-numeric `cells` occurs again in its column, outside a copy of the whole row."""
    texts = [(index, cell) for index, cell in enumerate(cells[:_MAX_EXAMINED_COLUMNS]) if cell.strip()]
    texts = [(index, cell) for index, cell in texts if not is_number(cell)] or texts
    return any(row[index : index + 1] == [cell] for row in body if row != cells for index, cell in texts)


def _looks_like_header(cells: Cells, body: Sequence[Cells]) -> bool:
    """Return whether `cells` are names: texts or dates above numbers, words above sentences, or texts above labels."""
    if not body or _is_index_row(cells):
        return bool(body) and not any(row[:3] == cells[:3] for row in body)
    if _recurs(cells, body):
        return False
    columns = [_get_column(body, index) for index in range(min(len(cells), _MAX_EXAMINED_COLUMNS))]
    is_numeric = [bool(values) and are_mostly_numbers_or_dates(values[:100]) for values in columns]
    profiles = list(zip(map(str.strip, cells), columns, is_numeric, strict=False))
    if any(numeric and not is_missing(cell) and not is_number_or_date(cell) for cell, _, numeric in profiles):
        return True
    if sum(_is_date_above_numbers(cell, values) for cell, values, numeric in profiles if numeric) >= _MIN_HEADER_DATES:
        return True
    if is_numeric[0] and not cells[0].strip() and len(columns[0]) == len(body):  # pandas leaves its index unnamed
        return True
    if any(numeric and cell in values for cell, values, numeric in profiles):
        return False
    if len(cells) > 1 and all(cell.strip().isidentifier() for cell in cells) and any(map(_are_sentences, columns)):
        return True
    return any(cell and not numeric and _are_labels(values) for cell, values, numeric in profiles)


def _is_date_above_numbers(cell: str, values: list[str]) -> bool:
    return is_number_or_date(cell) and not is_number(cell) and are_mostly_numbers(values[:100])


def _are_sentences(values: list[str]) -> bool:
    return sum(len(value.split(maxsplit=3)) > 2 for value in values) > 0.95 * len(values) > 4


def _are_labels(values: list[str]) -> bool:
    """Return whether nearly each of `values` occurs several times."""
    return bool(values) and sum(count == 1 for count in Counter(values).values()) <= 0.02 * len(values)


def _is_index_row(cells: Cells) -> bool:
    """Return whether `cells` end in consecutive integers, such as years or pandas' default column names."""
    numbers = list(
        itertools.takewhile(lambda cell: cell.isascii() and cell.isdecimal() and len(cell) < 10, reversed(cells))
    )[::-1]
    if len(numbers) < 2 or numbers != [str(int(numbers[0]) + offset) for offset in range(len(numbers))]:
        return False
    return (numbers[0] == "0" and len(numbers) == len(cells)) or (len(numbers) >= 4 and len(numbers) >= len(cells) / 2)


def _merge_header_rows(header: Cells, body: Sequence[Cells]) -> tuple[list[str], int]:
    """Return the column names, and how many of the `body` rows continue the header with units or a second level."""
    names = [" ".join(cell.split()) for cell in header]
    data = body[_MAX_EXTRA_HEADER_ROWS : _MAX_EXTRA_HEADER_ROWS + 50]
    indices = range(min(len(header), _MAX_EXAMINED_COLUMNS))
    numeric = [index for index in indices if are_mostly_numbers_or_dates(_get_column(data, index))]
    extra_count = 0
    for cells in body[:_MAX_EXTRA_HEADER_ROWS]:
        texts = [cells[index] for index in numeric if index < len(cells) and not is_missing(cells[index])]
        filled = [index for index, cell in enumerate(cells) if cell.strip()]
        has_only_units = 0 not in filled and set(filled) <= set(numeric) and bool(texts or "-" in cells)
        if not (has_only_units or (texts and len(numeric) > 1)) or any(map(is_number_or_date, cells)):
            break
        extra_count += 1
        if _count_filled(cells) == 1 and cells[0].strip():  # pandas names its index on a row of its own
            names[0] = cells[0].strip()
        elif len(set(names)) < len(names):
            names = [
                f"{name} {cell.strip()}".strip()
                for name, cell in zip(names, [*cells, *[""] * len(names)], strict=False)
            ]
    return names, extra_count

"""Finding the rows of a table that are not data: repeated headers, totals and closing notes."""

import logging
import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rnnlab.data.detection.cells import is_missing, is_number, is_number_or_date, parse_number
from rnnlab.data.table import Table
from rnnlab.utils.formatting import truncate_text

_MAX_FOOTER_ROWS = 10
_MAX_EXAMINED_COLUMNS = 50
_SUMMARY_NAME = re.compile(
    r"((grand|sub) ?)?(totals?|sum|average|mean|count|summe|gesamt|totale|totaal|somme"
    r"|итого|всего|合计|总计|合計|총계|합계):?",
    re.IGNORECASE,
)

logger = logging.getLogger(__name__)


def drop_non_data_rows(table: Table) -> Table:
    """Return `table` without its footer and repeated headers, and report them."""
    body_length = len(table)
    while body_length > max(2, len(table) - _MAX_FOOTER_ROWS) and _is_footer(table, body_length - 1):
        body_length -= 1
    for row in range(body_length, len(table)):
        text = truncate_text(" ".join(filter(None, _get_cells(table, row))), 60)
        logger.warning(f"Line {table.lines[row]} of {table.source} is a footer or a total, and is skipped: {text!r}")
    return _drop_repeated_headers(table.slice(0, body_length) if body_length < len(table) else table)


def _get_cells(table: Table, row: int) -> list[str]:
    return [column.slice(row, row + 1).get_texts()[0] for column in table.columns[:_MAX_EXAMINED_COLUMNS]]


def _is_footer(table: Table, row: int) -> bool:
    cells = _get_cells(table, row)
    filled = [(column, cell) for column, cell in zip(table.columns, cells, strict=False) if not is_missing(cell)]
    texts = [(column, cell) for column, cell in filled if not is_number_or_date(cell)]
    if not texts:
        return False
    if len(texts) == len(filled):  # a note: text where numbers or dates belong, or set apart in the first cell
        follows_gap = table.lines[row] > table.lines[row - 1] + 1
        is_set_apart = len(cells) > 1 and not any(cells[1:]) and (follows_gap or cells[0].startswith("#"))
        return is_set_apart or all(column.type in ("number", "date") for column, _ in texts)
    if len(texts) > 1:
        return False
    column, text = texts[0]
    is_unique = column.sample.count(text) <= 1
    return is_unique and (bool(_SUMMARY_NAME.fullmatch(text)) or _holds_sums(table, row, cells))


def _holds_sums(table: Table, row: int, cells: list[str]) -> bool:
    """Return whether the last number among `cells` is the sum of the many different values above it."""
    numbers = [(column, cell) for column, cell in zip(table.columns, cells, strict=False) if is_number(cell)]
    if not numbers:
        return False
    column, cell = numbers[-1]
    sample = np.array([parse_number(text, "point") for text in column.slice(0, row).sample])
    total = parse_number(cell, "point")
    if len(np.unique(sample)) < 5 or not total > 2 * np.fmax.reduce(sample):
        return False
    values = [parse_number(text, "point") for text in column.slice(0, row).get_texts()]
    return math.isclose(np.nansum(values), total, rel_tol=1e-6)


def _drop_repeated_headers(table: Table) -> Table:
    named = [column for column in table.columns[:_MAX_EXAMINED_COLUMNS] if column.is_named]
    if len(named) < 2 or table.format.kind not in ("delimited", "whitespace", "sheet"):
        return table
    last = named[-1].values
    if isinstance(last, np.ndarray):
        candidates = np.flatnonzero([value == named[-1].name for value in last])
    elif pa.types.is_string(last.type) or pa.types.is_dictionary(last.type):
        candidates = np.asarray(pc.indices_nonzero(pc.is_in(last, pa.array([named[-1].name]))), np.int64)
    else:
        return table
    for column in named[:-1]:
        if len(candidates):  # a concatenated file may keep its byte order mark
            candidates = candidates[
                [text.lstrip("\ufeff") == column.name for text in column.take(candidates).get_texts()]
            ]
    if not len(candidates):
        return table
    logger.warning(f"{table.source} repeats the header; skipped {table.describe_lines(candidates)}.")
    return table.take(np.delete(np.arange(len(table)), candidates))

"""Find the columns that identify the series of a long table."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.column import Column, create_values
from rnnlab.data.detection.time_axis import CALENDAR_NAME, factorize_rows
from rnnlab.utils.formatting import list_items

_ID_NAME = re.compile(r"(?i)(.*[ _])?(id|key|series|item|store|shop|sku|product|brand|station)([ _]?(nbr|no|name))?")
_MAX_SAMPLE_ROWS = 300_000
_MIN_SAMPLE_TIMES = 8
_MAX_DUPLICATE_FRACTION = 0.05
_MIN_DENSITY = 0.5  # the fraction of its own time span at which an id has a row

logger = logging.getLogger(__name__)


def find_id_columns(candidates: Sequence[Column], time_codes: NDArray[np.int32]) -> list[Column]:
    """Return the fewest `candidates` that, with the time, identify each row; or none, if no such set is plausible."""
    time_count = int(time_codes.max()) + 1
    if time_count == len(time_codes):
        named = [column for column in candidates if _ID_NAME.fullmatch(column.name) and column.has_repeated_values]
        return [column for column in named if _is_dense(column.get_categories()[0], time_codes)][:1]

    sample_size = min(time_count, max(_MIN_SAMPLE_TIMES, _MAX_SAMPLE_ROWS * time_count // len(time_codes)))
    sample_ranks = np.full(time_count, -1, np.int32)
    sample_ranks[np.linspace(0, time_count - 1, sample_size).astype(np.int64)] = np.arange(sample_size)
    rows = np.flatnonzero(sample_ranks[time_codes] >= 0)
    times = sample_ranks[time_codes[rows]]
    codes = {column: column.take(rows).get_categories()[0] for column in candidates if _may_identify(column)}
    # A column that differs in every row, such as an order number, identifies rows and not series.
    codes = {column: column_codes for column, column_codes in codes.items() if column_codes.max() + 1 < len(rows)}

    def count_duplicates(columns: Sequence[Column]) -> int:
        return len(rows) - len(factorize_rows([times, *(codes[column] for column in columns)], len(rows))[1])

    def get_removal_order(column: Column) -> tuple[int, int]:
        """Order the measurements first, from the most varied, and then the others from the right."""
        return (0, -int(codes[column].max())) if _may_be_measurement(column) else (1, -candidates.index(column))

    ids = list(codes)
    duplicate_count = count_duplicates(ids)
    max_duplicate_count = _MAX_DUPLICATE_FRACTION * len(rows)
    for column in sorted(ids, key=get_removal_order):
        others = [other for other in ids if other is not column]
        count = count_duplicates(others)
        if count <= max(duplicate_count, max_duplicate_count if _may_be_measurement(column) else 0):
            ids = others
            duplicate_count = count
    groups, first_rows = factorize_rows([codes[column] for column in ids], len(rows))
    is_plausible = _is_dense(groups, times) if any(map(_may_be_measurement, ids)) else len(first_rows) <= len(rows) / 2
    return ids if is_plausible and duplicate_count <= 2 * max_duplicate_count else []


def find_undated_id_columns(candidates: Sequence[Column]) -> list[Column]:
    """Return the `candidates` named as ids, in a table without times. A numeric id must fill consecutive rows."""
    named = [column for column in candidates if _ID_NAME.fullmatch(column.name) and column.has_repeated_values]
    varied = [column for column in named if len(column.get_categories()[1]) > 1]
    return [column for column in varied if column.type == "text" or _has_one_run_per_value(column)]


def count_distinct_rows(columns: Sequence[Column], time_codes: NDArray[np.int32]) -> int:
    """Return the number of distinct combinations of the ids in `columns` and the time."""
    return len(factorize_rows([time_codes, *(column.get_categories()[0] for column in columns)], len(time_codes))[1])


def unify_spellings(column: Column, id_columns: Sequence[Column], time_codes: NDArray[np.int32]) -> Column:
    """Return `column` with the most frequent spelling for ids that differ only in case, spacing or Unicode form.

    If two such spellings have a row for one time, they are distinct series, and `column` is returned unchanged.
    """
    codes, texts = column.get_categories()
    keys = [" ".join(unicodedata.normalize("NFC", text).casefold().split()) for text in texts]
    if len(set(keys)) == len(keys):
        return column
    spellings = {keys[code]: texts[code] for code in np.argsort(np.bincount(codes), kind="stable").tolist()}
    unified = replace(column, values=create_values([spellings[key] for key in keys])).take(codes.astype(np.int64))
    others = [other for other in id_columns if other is not column]
    pairs = [(text, spellings[key]) for text, key in zip(texts, keys, strict=True) if text != spellings[key]]
    if count_distinct_rows([unified, *others], time_codes) < count_distinct_rows(id_columns, time_codes):
        names = list_items([f"{text!r} and {spelling!r}" for text, spelling in pairs], 5)
        logger.warning(f"The column {column.name} has similar ids, which are read as separate series: {names}.")
        return column
    names = list_items([f"{text!r} as {spelling!r}" for text, spelling in pairs], 5)
    logger.warning(f"The column {column.name} has {len(pairs):,} other spelling(s) of an id. Read {names}.")
    return unified


def _has_one_run_per_value(column: Column) -> bool:
    codes, texts = column.get_categories()
    return bool(np.count_nonzero(np.diff(codes)) + 1 == len(texts))


def _may_identify(column: Column) -> bool:
    if re.fullmatch(CALENDAR_NAME, column.name, re.IGNORECASE) or column.is_row_counter:
        return False
    return column.type != "number" or column.has_repeated_values or all(text.isdecimal() for text in column.sample)


def _may_be_measurement(column: Column) -> bool:
    return column.type == "number" and not _ID_NAME.fullmatch(column.name)


def _is_dense(groups: NDArray[np.int32], times: NDArray[np.int32]) -> bool:
    """Return whether `groups` have several rows each, at mostly consecutive `times`."""
    group_count = int(groups.max()) + 1
    first = np.full(group_count, times.max())
    last = np.zeros_like(first)
    np.minimum.at(first, groups, times)
    np.maximum.at(last, groups, times)
    return bool(len(groups) >= max(3 * group_count, _MIN_DENSITY * (last - first + 1).sum(dtype=np.int64)))

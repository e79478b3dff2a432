"""Converting a column to numbers."""

import math
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rnnlab.config.schema import FileConfig
from rnnlab.data.column import Column, create_values
from rnnlab.data.detection.cells import find_decimal_separators, is_missing, parse_number
from rnnlab.data.schema import DecimalSeparator
from rnnlab.utils.formatting import truncate_text

MAX_MAGNITUDE = 1e30

_COMMON_MISSING_MARKERS = ("", "NA", "N/A", "null", "NULL", "None")
_SENTINEL = re.compile(r"9{3,}\.(?:0|9+)|99\.99+")

DefaultSeparator = Callable[[], DecimalSeparator | None]


class InvalidNumberError(ValueError):
    """The cell at the index `row` can't be read as a number."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


def parse_column(column: Column, options: FileConfig, get_default_separator: DefaultSeparator) -> NDArray[np.float64]:
    """Return the values of `column`, with NaN for the usual missing markers and for `options.na_values`."""
    na_values = get_na_values(options)
    if column.is_native_number:
        assert isinstance(column.values, pa.ChunkedArray)
        numbers = np.asarray(column.values.cast(pa.float64(), safe=False))
    elif isinstance(column.values, np.ndarray):
        is_native = np.array(
            [isinstance(value, int | float) and abs(value) < 1e300 for value in column.values], np.bool_
        )
        texts = [None if native else text for native, text in zip(is_native, column.get_texts(), strict=True)]
        numbers = np.array(parse_column(Column(column.name, create_values(texts)), options, get_default_separator))
        numbers[is_native] = column.values[is_native]
    elif (plain_numbers := _cast_plain_numbers(column, options, get_default_separator)) is not None:
        numbers = plain_numbers
    else:
        numbers = _parse_distinct_texts(column, options, get_default_separator)

    if na_values:
        na_numbers = [parse_number(value, "point") for value in na_values]
        numbers = np.where(np.isin(numbers, na_numbers), np.nan, numbers)
    is_too_large = (numbers >= MAX_MAGNITUDE) | (numbers <= -MAX_MAGNITUDE)
    if is_too_large.any():
        row = int(np.argmax(is_too_large))
        raise InvalidNumberError(row, f"{numbers[row]:g} is not a number below {MAX_MAGNITUDE:g}. Correct or clear it.")
    return numbers


def get_na_values(options: FileConfig) -> set[str]:
    """Return the texts that `task.na_values` lists."""
    if options.na_values is None or options.na_values.lower() == "none":
        return set()
    return {value.strip() for value in options.na_values.split(",")}


def find_sentinels(numbers: NDArray[np.float64]) -> list[float]:
    """Return the codes for a missing value among `numbers`: extremes such as -9999, far from all other values."""
    sentinels = []
    for extreme in (np.fmin.reduce(numbers, initial=0), np.fmax.reduce(numbers, initial=0)):
        if not _SENTINEL.fullmatch(str(abs(extreme))):
            continue
        others = numbers[(numbers != extreme) & ~np.isnan(numbers)]
        if len(others) == 0:
            continue
        low, high = others.min(), others.max()
        if extreme < 0:
            is_sentinel = low >= 0 or low - extreme > high - low
        else:  # 999 is also a plausible price or count
            is_sentinel = extreme - high > 5 * (high - low) and extreme > 5 * high and (numbers == extreme).sum() > 1
        if is_sentinel:
            sentinels.append(float(extreme))
    return sentinels


def _cast_plain_numbers(
    column: Column, options: FileConfig, get_default_separator: DefaultSeparator
) -> NDArray[np.float64] | None:
    """Convert in Arrow, or return None unless every cell is a plain number with a decimal point."""
    values = column.values
    assert isinstance(values, pa.ChunkedArray)
    if options.decimal == "comma" or not pa.types.is_string(values.type):
        return None
    numbers = np.empty(len(values))
    markers = pa.array(_COMMON_MISSING_MARKERS)
    start = 0
    for chunk in values.chunks:
        try:
            converted = pc.if_else(pc.is_in(chunk, markers), None, chunk).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        numbers[start : start + len(chunk)] = converted.to_numpy(zero_copy_only=False)
        start += len(chunk)
    proves_point = pc.match_substring_regex(values[:1000], r"\.(\d?\d?|\d{4,})$|^-?(0|\d{4,})\.")
    is_unambiguous = (
        options.decimal or pc.any(proves_point).as_py() or not pc.any(pc.match_substring(values, ".")).as_py()
    )
    return numbers if is_unambiguous or get_default_separator() == "point" else None


def _parse_distinct_texts(
    column: Column, options: FileConfig, get_default_separator: DefaultSeparator
) -> NDArray[np.float64]:
    codes, texts = column.get_categories()
    separator = options.decimal
    if separator is None:
        candidates = find_decimal_separators(texts)
        separator = candidates[0] if len(candidates) == 1 else get_default_separator()
    if separator is None:
        is_ambiguous = np.array([bool(re.search(r"\d[.,]\d", text)) for text in texts], bool)[codes]
        if is_ambiguous.any():
            row = int(np.argmax(is_ambiguous))
            raise InvalidNumberError(
                row,
                f"{truncate_text(texts[codes[row]])!r} can be read with a decimal point or a decimal comma. "
                "Set task.decimal=point or task.decimal=comma.",
            )
    separator = separator or "point"
    numbers = [parse_number(text, separator) for text in texts]
    na_values = get_na_values(options)
    is_invalid = [
        math.isnan(number) and not is_missing(text) and text not in na_values
        for number, text in zip(numbers, texts, strict=True)
    ]
    if any(is_invalid):
        row = int(np.argmax(np.array(is_invalid)[codes]))
        raise InvalidNumberError(
            row,
            f"{truncate_text(texts[codes[row]])!r} is not a number with a decimal {separator}. Correct or clear it, "
            "or list it in task.na_values.",
        )
    return np.array(numbers, np.float64)[codes]

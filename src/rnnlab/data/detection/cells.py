"""The type of a cell's text: a missing-value marker, a number as people write it, or a date."""

import math
import re
import unicodedata
from collections.abc import Sequence

from rnnlab.data.schema import DecimalSeparator

SPREADSHEET_ERRORS = frozenset(
    ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#nv", "#wert!")
)
MISSING_MARKERS = SPREADSHEET_ERRORS | {
    *("", "na", "n/a", "<na>", "nan", "null", "none", "\\n", "-", "--", "—", "–", "?", ".", "..", "...")
}
DECIMAL_SEPARATORS: tuple[DecimalSeparator, ...] = ("point", "comma")

_MAX_NUMBER_LENGTH = 64  # bounds the cost of the patterns below
_UNITS = re.compile(r"[\s'’%]|R\$|US\$|[$€£¥￥₹₽₩¢元]|(?<![A-Za-z])(?:USD|EUR|GBP|CHF|CNY|RMB|JPY|kr)(?![A-Za-z])")
_ACCOUNTING_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_EXPONENTS = {"k": 3, "K": 3, "M": 6, "B": 9, "T": 12, "万": 4, "亿": 8}
_NUMBER_PATTERNS = {
    separator: re.compile(
        rf"(?P<digits>[+-]?(?={point}?\d)(?:\d*|[1-9]\d{{0,2}}(?:{group}\d\d\d?)*{group}\d\d\d)(?:{point}\d*)?)"
        rf"(?:[eE](?P<exponent>[+-]?\d+)|(?P<suffix>[{''.join(_EXPONENTS)}]))?",
        re.ASCII,
    )
    for separator, point, group in (("point", r"\.", ","), ("comma", ",", r"\."))
}
_DATE_WORDS = re.compile(
    r"(?<![a-z])(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
    r"|(?<=\d)(?:st|nd|rd|th|[tzqwm])|(?<=\d[ -])[qw]|q(?=\d[ /-]\d)|[ap]m|utc|gmt)(?![a-z])|[年月日时分秒]",
    re.IGNORECASE,
)
_DIGITS_AND_PUNCTUATION = re.compile(r"[ ]*\d[\d\s/.,:+-]*|[\s/.,-]+\d[\d\s/.,:+-]*")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_MARKERS


def parse_number(cell: str, separator: DecimalSeparator) -> float:
    """Return the value of `cell`, or NaN if it is no number with this decimal separator."""
    if len(cell) > _MAX_NUMBER_LENGTH:
        return math.nan
    pattern = _NUMBER_PATTERNS[separator]
    match = pattern.fullmatch(cell) or pattern.fullmatch(_strip_units(cell))
    if not match:
        return math.nan
    digits = match["digits"].replace("." if separator == "comma" else ",", "").replace(",", ".")
    return float(f"{digits}e{match['exponent'] or _EXPONENTS.get(match['suffix'], 0)}")


def is_number(cell: str) -> bool:
    return any(not math.isnan(parse_number(cell, separator)) for separator in DECIMAL_SEPARATORS)


def is_number_or_date(cell: str) -> bool:
    """Return whether `cell` is a number or has the shape of a date or time, in any notation."""
    if len(cell) > _MAX_NUMBER_LENGTH:
        return False
    return bool(_DIGITS_AND_PUNCTUATION.fullmatch(_DATE_WORDS.sub(" ", cell))) or is_number(cell)


def are_mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return sum(map(is_number, present)) > 0.8 * len(present)


def are_mostly_numbers_or_dates(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return sum(map(is_number_or_date, present)) > 0.8 * len(present)


def find_decimal_separators(cells: Sequence[str]) -> list[DecimalSeparator]:
    """Return the decimal separators with which every number among `cells` can be read."""
    numbers = [cell for cell in set(cells) if ("." in cell or "," in cell) and is_number(cell)]
    return [
        separator
        for separator in DECIMAL_SEPARATORS
        if not any(math.isnan(parse_number(cell, separator)) for cell in numbers)
    ]


def _strip_units(cell: str) -> str:
    stripped = _UNITS.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-")
    negative = _ACCOUNTING_NEGATIVE.fullmatch(stripped)
    return f"-{negative[1] or negative[2]}" if negative else stripped

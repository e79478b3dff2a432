"""Parse dates in their usual notations. One interpretation must hold for the whole column."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnlab.data.frequency import DAY, MINUTE, SECOND, IntArray, TimeNotation
from rnnlab.errors import InputError
from rnnlab.utils.formatting import truncate_text

_MAX_DATE_LENGTH = 64
_MIN_DATE_FRACTION = 0.8
_MAX_UNORDERED_FRACTION = 0.1
_LAST_TWO_DIGIT_YEAR = 2044
_SPREADSHEET_EPOCH_DAYS = 25_569  # from 1899-12-30 to 1970-01-01
_FIRST_TIME, _LAST_TIME = np.array(["1000", "9000"], "M8[us]").astype(np.int64).tolist()

_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTHS = {name[:length]: month for month, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)}
_WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]*\s+")
_CLOCK = re.compile(
    r"(?i)(?:T|,?\s+(?:at\s+)?)(\d\d?)(?=:|\s*[ap]m)(?::(\d\d?))?(?::(\d\d?)(?:[.,](\d+))?)?\s*([ap]m)?"
    r"\s*(?:Z|UTC|GMT)?([+-]\d\d(?::?\d\d)?)?(?!\d)"
)
_UTC_OFFSET = re.compile(
    r"(?i)\d(?:[:T]\d[\d:.,]*\s*(?:[ap]m)?|\s*[ap]m)\s*(?:(?:Z|UTC|GMT)?([+-])(\d\d):?(\d\d)?|Z|UTC|GMT)"
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_NUMERIC_DATE = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)")
_NAMED_DATE = re.compile(
    r"(?i)(?:(\d{1,4})(?:st|nd|rd|th)?\W*)?([a-z]{3,9})(?:\W*(\d{1,4})(?:st|nd|rd|th)?)?(?:\W+(\d{1,4}))?"
)
_COMPACT_FORMATS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def _format_iso_week(match: re.Match[str]) -> str:
    january_4 = np.datetime64(f"{match[1]}-01-04")
    first_monday = np.busday_offset(january_4, 0, roll="backward", weekmask="Mon")
    return str(first_monday + np.timedelta64(7 * (int(match[2]) - 1), "D"))


_REWRITES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"^(\d{4})\W*(?:Q|年第?(?=\d季))([1-4])(?:季度)?$", lambda match: f"{match[1]}-{3 * int(match[2]) - 2:02}"),
    (r"^Q([1-4])\W*(\d{4})$", lambda match: f"{match[2]}-{3 * int(match[1]) - 2:02}"),
    (r"\s*[年月]\s*(?=\d)", "-"),
    (r"(\d+)[时点]$", r"\1:00"),
    (r"[时点]|分(?=\d)", ":"),
    (r"[日号]\s*(?=\d)", " "),
    (r"[月日号分秒]$", ""),
    (r"年$", "-01"),
    (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", r"\1-\2-\3"),
    (r"^(\d{4})[/M](\d\d?)$", r"\1-\2"),
    (r"^(\d\d?)[/-](\d{4})$", r"\2-\1"),
    (r"^(0\d|1[012])\.((?:19|20)\d\d)$", r"\2-\1"),
    (r"^([12]\d{3})-?W([0-4]\d|5[0-3])$", _format_iso_week),
]
_COMPILED_REWRITES = [(re.compile(pattern, re.IGNORECASE | re.ASCII), rewrite) for pattern, rewrite in _REWRITES]


class DateError(InputError):
    """The cell at `index` can't be read as a date. The caller adds its file and line."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


class ParsedDates(NamedTuple):
    times: IntArray
    day_first: bool | None  # None unless the notation has a day and a month that could be swapped
    notation: TimeNotation = TimeNotation()


@dataclass(frozen=True)
class _Fields:
    """A date with its year last, or of two digits, and its ISO time of day. `day` is None for a whole month."""

    day: int | None
    month: int
    year: str
    clock: str
    is_month_named: bool


def are_mostly_dates(cells: Sequence[str]) -> bool:
    """Return whether most `cells` have a date's notation. Plain integers don't count."""
    texts = map(_normalize_date, cells)
    date_count = sum(bool(re.match(r"\d{4}-\d\d?(?!\d)", text) or _split_fields(text)) for text in texts)
    return date_count > _MIN_DATE_FRACTION * len(cells)


def parse_dates(
    cells: Sequence[str], day_first: bool | None = None, date_format: str | None = None, stored: bool | None = None
) -> ParsedDates:
    """Parse distinct `cells`, given in the file's order.

    `day_first` and `date_format` are the user's keys. `stored` is the training file's `day_first`, which decides only
    where the cells don't. Times stay local, unless their UTC offset changes within days: those take the newest offset.
    """
    if date_format:
        texts = list(cells)
        times = _parse_with_format(texts, date_format)
    else:
        texts = [_normalize_date(cell) for cell in cells]
        if all(re.fullmatch(r"[0-9]+", text) for text in texts):
            times = _parse_digits(texts)
        else:
            times, day_first, _ = _parse_notations(texts, day_first, stored)
    if len(invalid := np.flatnonzero(~_are_valid(times))):
        expected = f"does not match task.date_format={date_format}" if date_format else "is not a recognized date"
        raise DateError(
            int(invalid[0]),
            f"{truncate_text(cells[invalid[0]], 60)!r} {expected}. Write it as 2024-03-01, remove the row, or set "
            "task.date_format. task.date=none takes the rows in file order, oldest first.",
        )
    reads_offsets = not date_format or bool(re.search("%[zZ]|ISO8601", date_format))
    if reads_offsets and (offsets := _find_utc_offsets(texts)) is not None:
        if np.ptp(offsets) and not np.ptp((times + offsets) % DAY):  # a fixed local time, whose next offset is unknown
            return ParsedDates(times + offsets, day_first)
        newest_offset = int(offsets[times.argmax()])
        return ParsedDates(times + newest_offset, day_first, TimeNotation(utc_offset=newest_offset))
    is_year = all(re.fullmatch(r"\d{4}年?", cell) for cell in cells) and date_format in (None, "%Y")
    return ParsedDates(times, day_first, TimeNotation(is_year=is_year))


def _find_utc_offsets(texts: list[str]) -> IntArray | None:
    """Return the UTC offset of each of `texts`, or None unless all state one."""
    offsets = []
    for text in texts:
        if not (match := _UTC_OFFSET.search(text)):
            return None
        sign, hours, minutes = match.groups("0")
        offsets.append((60 * int(hours) + int(minutes)) * (-MINUTE if sign == "-" else MINUTE))
    return np.array(offsets, np.int64)


def _are_valid(times: IntArray) -> NDArray[np.bool_]:
    return np.asarray((times >= _FIRST_TIME) & (times < _LAST_TIME))


def _normalize_date(cell: str) -> str:
    text = cell.strip()
    if len(text) > _MAX_DATE_LENGTH:
        return ""
    if not _ISO_DATE.match(text):
        for pattern, rewrite in _COMPILED_REWRITES:
            text = pattern.sub(rewrite, text)
    return text


def _parse_with_format(texts: list[str], date_format: str) -> IntArray:
    """Return the times of `texts`, with a time out of range for each that doesn't match."""
    if date_format != "ISO8601" and not re.search("%[yYGcx]", date_format):
        raise InputError(f"task.date_format={date_format} has no year. Add %Y or %y, or set task.date=none.")
    texts = [text if re.search(r"\d", text) else "" for text in texts]  # pandas reads "now" and "today"
    try:
        dates = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"task.date_format={date_format} is not a strptime format: {error}") from error
    return dates.tz_localize(None).as_unit("us").to_numpy().view(np.int64)


def _parse_digits(texts: list[str]) -> IntArray:
    """Parse compact dates such as 20240301, spreadsheet day numbers, or Unix times."""
    width = len(texts[0])
    texts = [text if len(text) == width else "" for text in texts]
    is_unix_seconds = width == 10 and not all("1900" <= text[:4] <= "2100" for text in texts if text)
    if width not in (5, 13) and not is_unix_seconds:
        return _parse_with_format(texts, _COMPACT_FORMATS.get(width, "%Y"))
    unit, epoch = {5: (DAY, _SPREADSHEET_EPOCH_DAYS), 10: (SECOND, 0), 13: (SECOND // 1000, 0)}[width]
    return np.array([(int(text) - epoch) * unit if text else _LAST_TIME for text in texts], np.int64)


def _parse_notations(texts: list[str], day_first: bool | None, stored: bool | None) -> ParsedDates:
    if all(re.fullmatch(r"\d{4}[.,]\d\d?", text) for text in texts):
        texts = _rewrite_decimal_months(texts)
    fields = [_split_fields(text) for text in texts]
    dated = [field for field in fields if field]
    if not dated:
        return ParsedDates(_parse_iso(texts), None)
    if dated[0].day is None:
        times = _parse_fields(texts, fields, "dmy")
        _require_year(texts, dated, times)
        return ParsedDates(times, None)
    is_numeric = not dated[0].is_month_named
    order = _choose_order(texts, fields, day_first, stored) if is_numeric else "dmy"
    times = _parse_fields(texts, fields, order)
    if day_first is None and all(len(field.year) == 2 for field in dated):
        year_first_times = _parse_fields(texts, fields, "ymd")
        if _is_year_first(texts, times, year_first_times):
            return ParsedDates(year_first_times, None)
    return ParsedDates(times, order == "dmy" if is_numeric else None)


def _rewrite_decimal_months(texts: list[str]) -> list[str]:
    """Rewrite 2024.03 as 2024-03. Beside 2024.09 or 2024.11, a spreadsheet's 2024.1 is October."""
    is_padded = any(text[5] == "0" for text in texts) or (
        texts[0][:5] + "2" not in texts and len(max(texts, key=len)) > 6
    )
    return [f"{text[:4]}-{text[5:].ljust(2, '0') if is_padded else text[5:]}" for text in texts]


def _split_fields(text: str) -> _Fields | None:
    """Return the fields of a date that is not in ISO order or has a month's name; `day` is the first number."""
    if _ISO_DATE.match(text):
        return None
    date, clock = _split_clock(_WEEKDAY.sub("", text))
    if match := _NUMERIC_DATE.fullmatch(date):
        return _Fields(int(match[1]), int(match[2]), match[3], clock, is_month_named=False)
    match = _NAMED_DATE.fullmatch(date)
    if not match or not (month := _MONTHS.get(match[2].lower())):
        return None
    numbers = [number for number in match.group(1, 3, 4) if number]
    if len(numbers) not in (1, 2):
        return None
    *day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
    return _Fields(int(day[0]) if day else None, month, year, clock, is_month_named=True)


def _split_clock(text: str) -> tuple[str, str]:
    """Return `text` without its time of day, and that time in ISO notation."""
    match = _CLOCK.search(text)
    if not match:
        return text, ""
    hour_text, minute, second, fraction, half_day, offset = match.groups("")
    hour = int(hour_text)
    if half_day and hour <= 12:
        hour = hour % 12 + 12 * (half_day.lower() == "pm")
    clock = f" {hour:02}:{minute:0>2}:{second:0>2}.{fraction[:6] or 0}{offset}"
    return text[: match.start()] + text[match.end() :], clock


def _choose_order(texts: list[str], fields: list[_Fields | None], day_first: bool | None, stored: bool | None) -> str:
    """Return "dmy" or "mdy" for dates such as 01/02/2024."""
    pairs = {index: (field.day or 0, field.month) for index, field in enumerate(fields) if field}
    if day_first is None:
        day_first = next((first > 12 for first, second in pairs.values() if max(first, second) > 12), stored)
    ambiguous = [index for index, (first, second) in pairs.items() if first != second]
    if day_first is None and ambiguous:
        raise DateError(
            ambiguous[0],
            f"in {texts[ambiguous[0]]!r} either the day or the month may come first. "
            "Set task.day_first=true or task.day_first=false.",
        )
    return "dmy" if day_first else "mdy"


def _parse_fields(texts: list[str], fields: list[_Fields | None], order: str) -> IntArray:
    """Return the times when the numbers of `fields` stand in `order`. Other `texts` are read as ISO dates."""
    dates = {}
    for index, field in enumerate(fields):
        if field:
            numbers = [f"{1 if field.day is None else field.day:02}", f"{field.month:02}", field.year]
            dates[index] = dict(zip(order, numbers, strict=True)) | {"clock": field.clock}
    years = _expand_years({date["y"] for date in dates.values() if len(date["y"]) == 2})
    iso_texts = list(texts)
    for index, date in dates.items():
        iso_texts[index] = f"{years.get(date['y'], date['y'])}-{date['m']}-{date['d']}{date['clock']}"
    return _parse_iso(iso_texts)


def _expand_years(texts: set[str]) -> dict[str, int]:
    """Map two-digit years to the shortest run of years that ends by 2044, independent of today's date."""
    if not texts:
        return {}
    numbers = np.sort([int(text) for text in texts])
    newest = int(numbers[np.diff(numbers, append=numbers[0] + 100).argmax()])
    last_year = _LAST_TWO_DIGIT_YEAR - (_LAST_TWO_DIGIT_YEAR - newest) % 100
    return {text: last_year - (last_year - int(text)) % 100 for text in texts}


def _parse_iso(texts: list[str]) -> IntArray:
    if any(text[-1:] in "mMCT" for text in texts):  # AM, PM, UTC or GMT
        texts = ["".join(_split_clock(text)) for text in texts]
    return _parse_with_format(texts, "ISO8601")


def _count_inversions(times: IntArray) -> int:
    """Return how many consecutive `times` go against the file's main direction."""
    differences = np.diff(times)
    return int(min((differences < 0).sum(), (differences > 0).sum()))


def _require_year(texts: list[str], fields: list[_Fields], times: IntArray) -> None:
    """Refuse dates such as "Jan 05" unless the number behaves as a year: it stays while the month changes."""
    if any(len(field.year) > 2 or not 1 <= int(field.year) <= 31 for field in fields):
        return
    year_changes = np.diff([int(field.year) for field in fields]) != 0
    is_ordered = _count_inversions(times) <= _MAX_UNORDERED_FRACTION * len(times)
    is_monthly = len({field.year for field in fields}) * 2 <= len(fields) + 1 and year_changes.sum() <= len(fields) / 2
    if not (is_ordered and is_monthly):
        raise DateError(
            0,
            f"{texts[0]!r} appears to be a month and a day without a year. Add the years, or take the rows in file "
            "order with task.date=none. If the number is the year, set task.date_format, such as '%b %y'.",
        )


def _is_year_first(texts: list[str], year_last: IntArray, year_first: IntArray) -> bool:
    """Return whether dates such as 24-03-01 start with the year, because only then are they valid and in order."""
    if not _are_valid(year_first).all() or np.array_equal(year_last, year_first):
        return False
    inversions = _count_inversions(year_first)
    if inversions > _MAX_UNORDERED_FRACTION * len(texts):
        return False
    if not _are_valid(year_last).all():
        return True
    if inversions != _count_inversions(year_last):
        return inversions < _count_inversions(year_last)
    if np.ptp(year_first) * 10 < np.ptp(year_last):
        raise DateError(
            0, f"in {texts[0]!r} the year may come first or last. Set task.date_format, such as %y-%m-%d or %d/%m/%y."
        )
    return False

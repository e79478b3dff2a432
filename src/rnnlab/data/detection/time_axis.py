"""Find a table's time axis, in its columns or in its header, and read it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnlab.data.column import Column
from rnnlab.data.detection.dates import DateError, ParsedDates, are_mostly_dates, parse_dates
from rnnlab.data.frequency import IntArray, TimeNotation
from rnnlab.data.series import SeriesSchema
from rnnlab.data.table import Table
from rnnlab.errors import InputError

_PART_NAMES = ("year|yr|年|年份", "month|月|月份", "day|日", "hour|hr|时|小时", "minute|分|分钟")
_QUARTER_NAME = "quarter|季度"
_WEEK_NAME = r"(iso[ _]?)?week([ _]?(no|num|number|of[ _]?year))?"
CALENDAR_NAME = "|".join(
    [*_PART_NAMES, _QUARTER_NAME, r"week|week_?day|(day|week)[ _]?of[ _]?(week|year|month)|dow|doy|second|星期"]
)
_DATE_NAME = r"(.*[ _])?(date|time|datetime|timestamp|period|ds|month|day|year)|日期|时间|年份?|月份"
_STEP_NAME = r"ds|t|d|time|period|(time[ _]?)?(step|idx|index)|cycle|(week|day|month)([ _]?(id|no|num|number))?"
_NUMERIC_DATE = r"(1[5-9]|2[01])\d\d([01]\d([0-3]\d(\d\d){0,3})?|[.,]\d\d?)?|1\d{9}|1\d{12}|[2-5]\d{4}"
_CLOCK = r"(?i)\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"
_NUMBERED_NAME = re.compile(r"(\D*)([0-9]{1,9})")
_MIN_HEADER_DATES = 3
_MIN_HEADER_STEPS = 16
_DATE_SAMPLE_SIZE = 200


@dataclass(frozen=True)
class TimeAxis:
    codes: NDArray[np.int32]  # each row's index into `times`
    times: IntArray  # distinct and ascending
    has_dates: bool
    day_first: bool | None = None
    notation: TimeNotation = field(default_factory=TimeNotation)


def find_named_columns(table: Table, pattern: str) -> list[Column]:
    """Return the columns whose whole name matches `pattern`, in any letter case."""
    compiled = re.compile(pattern, re.IGNORECASE)
    return [column for column in table.columns if column.is_named and compiled.fullmatch(column.name)]


def find_time_columns(table: Table) -> list[Column]:
    """Return a column of dates, perhaps with one of clock times; year, month and so on; or a column of steps."""
    if table.options.date:
        return [] if table.options.date.lower() == "none" else table.require_columns("task.date", table.options.date)
    candidates = [column for column in table.columns if column.type != "number" or _starts_with_month(column)]
    if dated := next(filter(_has_dates, candidates), None):
        clocks = [column for column in candidates if _matches_all(column, _CLOCK)]
        if not clocks and dated.has_repeated_values and not any(":" in text for text in _get_date_sample(dated)):
            clocks = find_named_columns(table, _PART_NAMES[3])
        return [dated, *clocks[:1]]
    parts: list[Column] = []
    for pattern in _PART_NAMES:
        if not (named := find_named_columns(table, pattern)):
            break
        parts.append(named[0])
    named = table.columns if table.options.date_format else find_named_columns(table, _DATE_NAME)
    numeric_dates = [column for column in named if _matches_all(column, _NUMERIC_DATE)]
    if parts and parts[0] in numeric_dates:
        periods = find_named_columns(table, _WEEK_NAME) or find_named_columns(table, _QUARTER_NAME)
        return parts if len(parts) > 1 else parts + periods[:1]
    steps = [column for column in find_named_columns(table, _STEP_NAME) if _counts_steps(table, column)]
    return (numeric_dates or steps)[:1]


def find_unreadable_times(table: Table) -> list[Column]:
    """Return the first column that labels the rows in an unknown notation. Ignoring it might reverse the series."""
    columns = (column for column in table.columns if column.type in ("date", "text"))
    return [
        column
        for column in columns
        if _matches_all(column, r"\D*\d.*") and (column.type == "date" or len(set(column.sample)) == len(column.sample))
    ][:1]


def _starts_with_month(column: Column) -> bool:
    """Return whether the first cell of a column of numbers might be a month, as 03.2024 is."""
    return bool(re.fullmatch(r"\d\d\.(19|20)\d\d", column.slice(0, 1).get_texts()[0]))


def _get_date_sample(column: Column) -> list[str]:
    texts = column.take_sample(_DATE_SAMPLE_SIZE).get_texts()
    return [text.removesuffix(" 00:00:00") for text in texts if text]


def _has_dates(column: Column) -> bool:
    return column.is_native_datetime or are_mostly_dates(_get_date_sample(column))


def _matches_all(column: Column, pattern: str) -> bool:
    return bool(column.sample) and all(re.fullmatch(pattern, text) for text in column.sample)


def _counts_steps(table: Table, column: Column) -> bool:
    """Return whether `column` has the step numbers of a long table. Those of one series are only row numbers."""
    if not _matches_all(column, r"-?[0-9]{1,15}"):
        return False
    if table.options.id or column.name.lower() == "ds":
        return True
    distinct_count = len(column.get_categories()[1])
    is_cyclic = bool(re.fullmatch(CALENDAR_NAME, column.name, re.IGNORECASE))
    return distinct_count < len(column) and (not is_cyclic or distinct_count > 53)


def read_time_axis(table: Table, columns: Sequence[Column], stored: SeriesSchema | None) -> TimeAxis:
    """Parse the time `columns`, each distinct value once."""
    codes, texts = _get_time_categories(table, columns)
    has_dates = stored.frequency.has_dates if stored and stored.frequency else None
    if all(re.fullmatch(r"-?[0-9]{1,15}", text) for text in texts) and not table.options.date_format:
        if has_dates is None:
            is_named_as_step = re.fullmatch(r"t|d|.*(step|idx|index|cycle)", columns[0].name, re.IGNORECASE)
            has_dates = not is_named_as_step and all(re.fullmatch(_NUMERIC_DATE, text) for text in texts)
        if not has_dates:
            return _create_axis(codes, ParsedDates(np.array(list(map(int, texts)), np.int64), None), has_dates=False)
    date_format = None if columns[0].is_native_datetime else table.options.date_format
    try:
        parsed = parse_dates(texts, table.options.day_first, date_format, stored.day_first if stored else None)
    except DateError as error:
        line = table.lines[np.argmax(codes == error.index)]
        raise InputError(f"{table.source}, line {line}: {error}") from error
    return _create_axis(codes, parsed._replace(notation=replace(parsed.notation, time_zone=columns[0].time_zone)))


def _create_axis(codes: NDArray[np.int32], parsed: ParsedDates, has_dates: bool = True) -> TimeAxis:
    distinct_times, ranks = np.unique(parsed.times, return_inverse=True)
    return TimeAxis(ranks.astype(np.int32)[codes], distinct_times, has_dates, parsed.day_first, parsed.notation)


def _get_time_categories(table: Table, columns: Sequence[Column]) -> tuple[NDArray[np.int32], list[str]]:
    """Return each row's index into the distinct texts of the joined `columns`, and those texts in file order."""
    categories = [column.get_categories() for column in columns]
    codes, first_rows = factorize_rows([column_codes for column_codes, _ in categories], len(table))
    cells = [[texts[code] for code in column_codes[first_rows].tolist()] for column_codes, texts in categories]
    if len(columns) == 1:
        return codes, cells[0]
    if columns[1] in find_named_columns(table, _WEEK_NAME):
        return codes, [f"{year}-W{week.lstrip('Ww'):0>2}" for year, week in zip(*cells[:2], strict=True)]
    is_quarter = columns[1] in find_named_columns(table, _QUARTER_NAME)
    return codes, [_join_parts(parts, is_quarter) for parts in zip(*cells, strict=True)]


def _join_parts(parts: Sequence[str], is_quarter: bool) -> str:
    """Join a date and a clock time or hour; a year and a quarter; or a year, a month and so on."""
    if not re.fullmatch(r"\d{4}", parts[0]):
        return f"{parts[0].removesuffix(' 00:00:00')} {parts[1]}{'' if ':' in parts[1] else ':00'}"
    if is_quarter:
        return f"{parts[0]}Q{parts[1][-1:]}"
    year, month, day, hour, minute = (*parts, *("1", "0", "0")[len(parts) - 2 :])[:5]
    separator = "-" if month.isdecimal() else " "
    return f"{year}{separator}{month:0>2}{separator}{day:0>2} {hour:0>2}:{minute:0>2}"


def factorize_rows(columns: Sequence[NDArray[np.int32]], row_count: int) -> tuple[NDArray[np.int32], IntArray]:
    """Number the distinct rows of the code `columns` in order of appearance. Also return each one's first row."""
    codes = np.zeros(row_count, np.int32)
    for index, column in enumerate(columns):
        keys = codes.astype(np.int64) * (int(column.max()) + 1) + column if index else column
        codes = pd.factorize(keys)[0].astype(np.int32)
    running_maximum = np.maximum.accumulate(codes)
    return codes, np.searchsorted(running_maximum, np.arange(running_maximum[-1] + 1, dtype=np.int32)).astype(np.int64)


def read_header_axis(table: Table, stored: SeriesSchema | None) -> tuple[list[Column], TimeAxis] | None:
    """Return the columns that are named by times, and their axis, if each row of `table` is a series."""
    columns = [column for column in table.columns if column.is_named and column.type in ("number", "empty")]
    dated = [
        column for column in columns if re.fullmatch(r"(19|20)\d\d", column.name) or are_mostly_dates([column.name])
    ]
    if len(dated) >= _MIN_HEADER_DATES and len(dated) > len(columns) / 2:
        options = table.options
        try:
            names = [column.name for column in dated]
            parsed = parse_dates(names, options.day_first, options.date_format, stored.day_first if stored else None)
        except DateError as error:
            raise InputError(f"{table.source}, header: {error}") from error
        return dated, _create_axis(np.arange(len(dated), dtype=np.int32), parsed)
    matches = {column: match for column in columns if (match := _NUMBERED_NAME.fullmatch(column.name))}
    steps = np.array([int(match[2]) for match in matches.values()], np.int64)
    is_numbered = len({match[1] for match in matches.values()}) == 1 and (np.diff(np.sort(steps)) == 1).all()
    has_ids = table.options.id or (table.columns[0].type == "text" and not table.columns[0].has_repeated_values)
    if is_numbered and has_ids and (len(steps) >= _MIN_HEADER_STEPS or (stored and stored.is_time_across)):
        return list(matches), _create_axis(
            np.arange(len(steps), dtype=np.int32), ParsedDates(steps, None), has_dates=False
        )
    return None

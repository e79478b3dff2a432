"""Dates in their usual notations."""

import datetime
import random
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from rnnlab import InputError
from rnnlab.data.detection.dates import are_mostly_dates, parse_dates
from rnnlab.data.series_splitting import split_series
from tests.helpers.datasets import generate_daily_series
from tests.helpers.series import get_next_times, read_frame, read_rows, read_source

DAYS = [(datetime.date.fromisoformat(day), 1000 + value) for day, value in generate_daily_series(60)]
DAY_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y年%m月%d日", "%Y%m%d", "%d %B %Y", "%d-%b-%y"),
    *('"%b %d, %Y"', "%Y-%m-%dT00:00:00Z", "%y-%m-%d", '"%A, %B %d, %Y"', "%d%b%Y", "%Y %b %d"),
]
CLOCK_FORMATS = [
    *("%Y-%m-%d %H:%M", "%m/%d/%Y %I:%M %p", "%Y-%m-%d %I:%M:%S %p", "%d.%m.%Y %H:%M:%S", "%Y%m%d%H", "%Y%m%d%H%M"),
    *("%a %b %d %H:%M:%S UTC %Y", "%d %b %Y %H:%M +0200", "%Y年%m月%d日%H时", "%Y-%m-%d %H:%M:%S UTC"),
]


def assert_is_days(table):
    assert table.values[:, 0].tolist() == pytest.approx([value for _, value in DAYS])
    assert get_next_times(table, 2) == ["2023-03-02", "2023-03-03"]
    assert table.target_count == 1


@pytest.mark.parametrize("date_format", DAY_FORMATS)
def test_date_notations_in_reverse_order(date_format):
    assert_is_days(read_rows([(day.strftime(date_format), value) for day, value in DAYS[::-1]]))


@pytest.mark.parametrize("date_format", CLOCK_FORMATS)
@pytest.mark.parametrize("seed", range(2))
def test_every_notation_gives_the_same_times(date_format, seed):
    start = pd.Timestamp("1975-01-01") + pd.Timedelta(days=random.Random(seed).randrange(20_000))
    times = pd.date_range(start, periods=200, freq="5h")
    parsed = parse_dates([time.strftime(date_format) for time in times])
    assert parsed.times.tolist() == times.as_unit("us").asi8.tolist()


@pytest.mark.parametrize(
    "format_number",
    [
        lambda value: f"{value:.2f}".replace(".", ","),
        lambda value: f"${value:,.2f}",
        lambda value: f"{value:_.2f} €".replace(".", ",").replace("_", "."),
        lambda value: f"{value:_.2f}".replace("_", "\u202f"),
    ],
)
def test_number_notations(format_number):
    assert_is_days(read_rows([(day, format_number(value)) for day, value in DAYS], separator=";"))


def test_row_numbers_calendar_parts_and_text_are_not_targets():
    rows = [(row, day.year, day.month, day.day, day.weekday(), "NW", value) for row, (day, value) in enumerate(DAYS, 1)]
    assert_is_days(read_rows(rows, ("No", "year", "month", "day", "weekday", "wind", "value")))


def test_rows_without_values_are_the_future():
    table = read_rows([*DAYS, ("2023-03-02", ""), ("2023-03-03", "")])
    assert table.lengths.tolist() == [60]
    assert get_next_times(table) == ["2023-03-02"]


def test_spreadsheet_dates():
    workbook = openpyxl.Workbook()
    for row in [("Sales report",), ("when", "sales"), *DAYS]:
        workbook.active.append(row)
    workbook.save("a.xlsx")
    assert_is_days(read_source(Path("a.xlsx")))


def test_two_digit_years_form_one_run():
    table = read_rows([(f"{month:%d-%b-%y}", 1.5) for month in pd.date_range("1930-01-01", "2024-12-01", freq="MS")])
    assert table.lengths.tolist() == [95 * 12]
    assert get_next_times(table) == ["2025-01-01"]


@pytest.mark.parametrize("date_format", ["%b %d", "%d-%b"])
def test_month_and_day_without_a_year_are_refused(date_format):
    rows = [(day.strftime(date_format), index * 1.5) for index, day in enumerate(pd.date_range("2024", periods=366))]
    with pytest.raises(InputError, match=r"without a year.*task\.date=none"):
        read_rows(rows)
    assert read_rows(rows, date="none").values[:, 0].tolist() == [value for _, value in rows]


def test_ambiguous_year_position_needs_a_format():
    rows = [(f"24-03-{day:02}", 1.5) for day in range(1, 29)]
    with pytest.raises(InputError, match=r"task\.date_format"):
        read_rows(rows)
    assert get_next_times(read_rows(rows, date_format="%y-%m-%d")) == ["2024-03-29"]


def test_ambiguous_day_order_and_decimal_separator_name_their_keys():
    rows = [(f"01/{month:02}/2024", "1.234") for month in range(1, 13)]
    with pytest.raises(InputError, match=r"task\.decimal"):
        read_rows(rows, separator=";", day_first=True)
    with pytest.raises(InputError, match=r"line 3.*task\.day_first"):
        read_rows(rows, separator=";", decimal="comma")
    table = read_rows(rows, separator=";", decimal="comma", day_first=True)
    assert table.values[0, 0] == 1234
    assert get_next_times(table) == ["2025-01-01"]


def test_the_training_file_decides_an_ambiguous_day_order():
    frame = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=40).strftime("%d/%m/%Y"), "value": 1.5})
    assert get_next_times(read_frame(frame[32:], read_frame(frame).schema)) == ["2024-02-10"]


def test_unknown_time_labels_are_refused():
    with pytest.raises(InputError, match=r"task\.date=none"):
        read_rows([(f"Woche {week}", week * week) for week in range(30, 0, -1)], ("Zeit", "Wert"))


def test_a_text_among_the_numbers_is_refused_by_line():
    with pytest.raises(InputError, match="line 62: 'about 9' is not a number"):
        read_rows([*DAYS, ("2023-03-02", "about 9")])


def test_mutated_dates_parse_or_are_refused():
    rng = random.Random(0)
    for _ in range(300):
        date_format = rng.choice(DAY_FORMATS + CLOCK_FORMATS)
        cells = [list(day.strftime(date_format)) for day, _ in DAYS[10:14]]
        cell = rng.choice(cells)
        cell[rng.randrange(len(cell))] = rng.choice(["", "99", "٣", "²", "-", ":", " ", "T", "0000"])
        texts = ["".join(cell) for cell in cells]
        assert isinstance(are_mostly_dates(texts), bool)
        try:
            assert parse_dates(texts).times.dtype == np.int64
        except InputError as error:
            assert "task.da" in str(error)


def create_zoned_frame(start, time_zone, step="h"):
    return pd.DataFrame({"time": pd.date_range(start, periods=96, freq=step, tz=time_zone), "load": np.arange(96) / 7})


@pytest.mark.parametrize("keys", [{}, {"date_format": "%Y-%m-%d %H:%M:%S%z"}])
@pytest.mark.parametrize(
    ("start", "time_zone", "step", "expected"),
    [
        ("2024-01-01", "UTC", "h", "2024-01-05 00:00:00+00:00"),
        ("2024-01-01", "America/St_Johns", "h", "2024-01-05 00:00:00-03:30"),
        ("2024-03-29", "Europe/Berlin", "h", "2024-04-02 01:00:00+02:00"),
        ("2024-10-25", "Europe/Berlin", "h", "2024-10-28 23:00:00+01:00"),
        ("2024-03-01", "Europe/Berlin", "D", "2024-06-05"),
    ],
)
def test_times_continue_at_the_newest_utc_offset(start, time_zone, step, expected, keys):
    table = read_frame(create_zoned_frame(start, time_zone, step)[::-1], **keys)
    assert table.lengths.tolist() == [96]
    assert get_next_times(table) == [expected]


def test_test_file_continues_across_a_change_of_utc_offset():
    frame = create_zoned_frame("2024-03-28", "Europe/Berlin")
    train = read_frame(frame[:60])
    test = split_series({"train": train, "test": read_frame(frame[60:], train.schema)}, horizon=4)["test"]
    assert (test.starts.tolist(), test.stops.tolist()) == ([60], [96])


def test_years_continue_as_years():
    assert get_next_times(read_rows([(year, year / 7) for year in range(1990, 2021)], ("year", "value"))) == [2021]

"""The frequency that is learned from a table's times."""

import numpy as np
import pandas as pd
import pytest

from rnnlab import InputError
from rnnlab.data.frequency import load_frequency
from tests.helpers.series import get_next_times, read_frame, read_rows

HOURS = pd.date_range("2024-01-01", periods=24 * 7 * 12, freq="h")
OPENING_HOURS = HOURS[(HOURS.day_of_week < 5) & (HOURS.hour >= 9) & (HOURS.hour < 17)]
CALENDARS = {
    "opening hours": OPENING_HOURS,
    "short Saturdays": OPENING_HOURS.union(HOURS[(HOURS.day_of_week == 5) & HOURS.hour.isin([10, 11, 12])]),
    "lunch break": OPENING_HOURS[OPENING_HOURS.hour != 12],
    "three readings a day": HOURS[HOURS.hour.isin([8, 12, 21])],
    "business days": pd.bdate_range("2024-01-01", periods=200),
    "the 30th": pd.DatetimeIndex([pd.Timestamp("2015-01-30") + pd.DateOffset(months=month) for month in range(80)]),
    "quarter ends": pd.date_range("1990-01-01", periods=80, freq=pd.offsets.QuarterEnd()),
    "business month ends": pd.date_range("2010-01-01", periods=80, freq=pd.offsets.BusinessMonthEnd()),
    "four weeks": pd.date_range("2020-01-06", periods=80, freq="28D"),
    "tenths of a second": pd.date_range("2024-01-01 12:00", periods=200, freq="100ms"),
}


def read_times(times, stored=None, **keys):
    return read_frame(pd.DataFrame({"date": times, "value": np.arange(len(times)) * 1.5}), stored, **keys)


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (["2023-11", "2023-12", "2024-01"], "2024-02-01"),
        (["2023-11-30", "2023-12-31", "2024-01-31"], "2024-02-29"),
        (["2023年11月", "2023年12月", "2024年1月"], "2024-02-01"),
        (["Nov-23", "Dec-23", "Jan-24"], "2024-02-01"),
        (["11.2023", "12.2023", "01.2024"], "2024-02-01"),
        (["2023.09", "2023.1", "2023.11"], "2023-12-01"),
        (["Nov-65", "Dec-65", "Jan-66"], "1966-02-01"),
        (["2023-W51", "2023-W52", "2024-W01"], "2024-01-08"),
        (["45292", "45293", "45294"], "2024-01-04"),
        (["1704067200", "1704153600", "1704240000"], "2024-01-04"),
        (["2024011021", "2024011022", "2024011023"], "2024-01-11 00:00:00"),
        ([f"2024-01-0{day}T00:00:00+08:00" for day in (1, 2, 3)], "2024-01-04"),
        (["2023Q2", "2023Q3", "2023Q4"], "2024-01-01"),
        (["1999", "2000", "2001"], 2002),
        (["2024-01-01 23:15", "2024-01-01 23:30", "2024-01-01 23:45"], "2024-01-02 00:00:00"),
        ([f"2024-01-{day:02}" for day in (1, 2, 3, 4, 5, 8, 9, 11, 12)], "2024-01-15"),
        ([f"2024-01-{day:02}" for day in (1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 13)], "2024-01-15"),
        ([f"2024-01-{day:02}" for day in (1, 3, 5, 8, 10, 12, 15, 17, 19)], "2024-01-22"),
        (["2024-01-01", "2024-01-15", "2024-02-01", "2024-02-15"], "2024-03-01"),
        (["2024-01-15", "2024-01-31", "2024-02-15", "2024-02-29"], "2024-03-15"),
        (["2024-01-01", "2024-01-15", "2024-01-29", "2024-02-12"], "2024-02-26"),
        (["2024-02-29", "2024-03-29", "2024-04-30", "2024-05-31"], "2024-06-28"),
    ],
)
def test_steps_from_minutes_to_years(dates, expected):
    assert get_next_times(read_rows([(date, 1.5) for date in dates])) == [expected]


@pytest.mark.parametrize("name", CALENDARS)
@pytest.mark.parametrize("seed", range(3))
def test_a_calendar_continues_itself_despite_absent_rows(name, seed):
    times, rng = CALENDARS[name], np.random.default_rng(seed)
    end = rng.integers(len(times) - 30, len(times) - 15)
    absent_rows = rng.choice(np.arange(1, end - 1), seed * end // 50, replace=False)
    table = read_times(times[:end].delete(absent_rows))
    assert np.flatnonzero(np.isnan(table.values)).tolist() == sorted(absent_rows)
    assert list(map(pd.Timestamp, get_next_times(table, 15))) == list(times[end : end + 15])
    assert load_frequency(table.frequency.to_dict()) == table.frequency


def test_random_gaps_are_no_closed_hours():
    times = HOURS[: 24 * 21]
    is_kept = np.random.default_rng(0).random(len(times)) > 0.3
    is_kept[[0, -1]] = True
    assert read_times(times[is_kept]).lengths.tolist() == [len(times)]


def test_one_exceptional_opening_is_reported_and_not_forecast(caplog):
    table = read_times(OPENING_HOURS.union([pd.Timestamp("2024-01-13 10:00")]))
    assert table.lengths.tolist() == [len(OPENING_HOURS)]
    assert get_next_times(table) == ["2024-03-25 09:00:00"]
    assert "line 82" in caplog.text


def test_a_short_file_follows_the_stored_calendar():
    stored = read_times(OPENING_HOURS).schema
    assert get_next_times(read_times(OPENING_HOURS[-3:], stored)) == ["2024-03-25 09:00:00"]


@pytest.mark.parametrize("frequency", ["h", "7D"])
def test_a_file_with_another_step_is_refused(frequency):
    stored = read_times(pd.date_range("2024-01-01", periods=30)).schema
    with pytest.raises(InputError, match=r"steps of 1 day"):
        read_times(pd.date_range("2024-01-01", periods=30, freq=frequency), stored)


def test_uneven_times_are_refused():
    seconds = np.sort(np.random.default_rng(0).choice(10**6, 200, replace=False))
    with pytest.raises(InputError, match="not evenly spaced"):
        read_times(pd.to_datetime(seconds + 1_700_000_000, unit="s"))


def test_more_days_than_a_nanosecond_interval_holds():
    days = np.datetime64("1700-01-01") + np.arange(110_000)
    assert get_next_times(read_times(days.astype(str))) == [str(days[-1] + 1)]

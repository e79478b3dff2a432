"""Headers, footers, types and numbers of a table."""

import datetime
import json
import math

import numpy as np
import pandas as pd
import pytest

from rnnlab.data.table import deduplicate_names
from tests.helpers.files import format_csv, get_error_message, load_examples, load_table, write_file, write_workbook

MONTHS = [(f"{2015 + n // 12}-{n % 12 + 1:02}", 100 + n * n % 17) for n in range(36)]
BODY = format_csv(MONTHS, None)
LAYOUTS = {
    "footer": "month,visitors\n" + BODY + "\nVisitors to a museum: monthly totals\n",
    "source note": "month,visitors\n" + BODY + "Source: a museum,\n",
    "total": "month,visitors\n" + BODY + f"Total,{sum(value for _, value in MONTHS)}\n",
    "sum by another name": "month,visitors\n" + BODY + f"All years,{sum(value for _, value in MONTHS)}\n",
    "quoted header line": '"month,""visitors"""\n' + BODY,
    "comments": "# A museum\n# Counts, by month\nmonth,visitors\n" + BODY,
    "header in a comment": "# A museum\n#\n# month visitors\n" + BODY.replace(",", "   "),
    "metadata": "Exported:,2024-01-05\nUnit:,people\n\nmonth,visitors\n" + BODY,
    "three header rows": "Price,visitors\nTicker,ZZZZ\nmonth,\n" + BODY,
    "units": "month,visitors\n,people\n" + BODY,
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_rows_around_the_data_are_skipped(name):
    table = load_table(write_file("a.txt", LAYOUTS[name]))
    assert table.names == ["month", "visitors"]
    assert list(zip(table.columns[0].get_texts(), table.get_numbers(table.columns[1]), strict=True)) == MONTHS


def test_rows_that_await_their_values_are_data():
    assert len(load_table(write_file("a.csv", "month,visitors\n" + BODY + "2018-01,\n2018-02,\n"))) == 38


def test_total_is_reported_and_is_no_example(caplog):
    rows = [(f"a fine room number {n}", 10.5 * n) for n in range(45)]
    assert (
        len(load_examples(write_file("a.csv", format_csv([*rows, ("Total", 1)], ("text", "price"))), "regress")) == 45
    )
    assert "Line 47 of a.csv is a footer or a total" in caplog.text


@pytest.mark.parametrize("header", [("month", "101", "102"), ("Region", "1980", "1981", "1982", "1983")])
def test_numbers_as_column_names(header):
    rows = [
        (month if header[0] == "month" else f"Region {month}", *[value] * (len(header) - 1)) for month, value in MONTHS
    ]
    assert load_table(write_file("a.csv", format_csv(rows, header))).names == list(header)


def test_short_legacy_header():
    assert load_table(write_file("a.csv", ("日期,销量\n" + BODY).encode("gbk"))).names == ["日期", "销量"]


def test_pandas_index_is_a_column_only_if_it_holds_dates(tmp_path):
    frame = pd.DataFrame({"sales": [1.5, 2.5, 3.5]}, index=[4, 9, 2])
    frame.to_parquet("a.parquet")
    assert load_table(tmp_path / "a.parquet").names == load_table(frame).names == ["sales"]
    frame.index = pd.date_range("2024-01-01", periods=3)
    assert load_table(frame).columns[0].get_datetimes().equals(frame.index)


def read_numbers(cells, separator=",", **options):
    rows = [(f"2024-01-{day:02}", cell) for day, cell in enumerate(cells, 1)]
    table = load_table(write_file("a.csv", format_csv(rows, ("date", "value"), delimiter=separator)), **options)
    return [None if math.isnan(number) else number for number in table.get_numbers(table.columns[1])]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "-2e3", "", "NA", "#N/A"], [1.5, -2000, None, None, None]),
        (["1,5", "1.234,5", "-"], [1.5, 1234.5, None]),
        (["$1,234.50", "(12.5)", "5%", "1 200"], [1234.5, -12.5, 5, 1200]),
        (["26.61M", "1.5K", "2B"], [26_610_000, 1500, 2e9]),
        (["20.1", "-9999", "21.3", "-9999.0"], [20.1, None, 21.3, None]),
        (["-500", "-999", "1200", "999"], [-500, -999, 1200, 999]),
    ],
)
def test_number_notations(cells, expected):
    assert read_numbers(cells) == expected


def test_na_values_replace_sentinel_detection():
    assert read_numbers(["20.1", "-9999", "0"], na_values="none") == [20.1, -9999, 0]
    assert read_numbers(["20.1", "-9999", "0", "void"], na_values="0,void") == [20.1, -9999, None, None]


def test_ambiguous_decimal_separator_is_refused():
    assert "line 2: '1.234' can be read with" in get_error_message(read_numbers, ["1.234", "2.345"], ";")
    assert read_numbers(["1.234", "2.345"], ";", decimal="comma") == [1234, 2345]


def test_invalid_number_is_refused_by_line():
    assert "line 3: 'many' is not a number" in get_error_message(read_numbers, ["1", "many", "3"])
    assert "line 2: inf" in get_error_message(read_numbers, ["inf", "3"])


def test_native_numbers_ignore_the_decimal_key():
    day = datetime.datetime(2024, 1, 1)
    sources = [
        write_workbook("a.xlsx", {"Data": [("date", "value"), (day, 1.125), (day, "2,5")]}),
        write_file("a.json", json.dumps([{"date": "", "value": 1.125}, {"value": "2,5"}])),
        pd.DataFrame({"date": day, "value": [1.125, 2.5]}),
    ]
    for source in sources:
        table = load_table(source, decimal="comma")
        assert table.get_numbers(table.columns[1]).tolist() == [1.125, 2.5]


def test_categories_of_a_long_table_follow_its_rows():
    names = np.random.default_rng(0).choice(["a", " a", "b", "c"], 260_000)
    table = load_table(write_file("a.csv", "name,value\n" + "".join(f"{name},1\n" for name in names)), header=True)
    codes, texts = table.columns[0].get_categories()
    assert np.array(texts)[codes].tolist() == [name.strip() for name in names]
    assert table.take(np.flatnonzero(names == "b")).columns[0].get_categories()[1] == ["b"]


def test_equal_column_names_get_suffixes():
    assert deduplicate_names(["a", "a", "a_2", "a"]) == ["a", "a_2", "a_2_2", "a_3"]
    assert len(set(deduplicate_names(["a"] * 100_000))) == 100_000


def test_unit_below_the_only_numeric_column_is_skipped():
    rows = [("", "$"), *((f"a fine room number {n}", 10.5 * n) for n in range(20))]
    assert len(load_examples(write_file("a.csv", format_csv(rows, ("text", "price"))), "regress")) == 20

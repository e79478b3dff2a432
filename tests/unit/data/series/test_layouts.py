"""Long and wide tables, and the roles of their columns."""

import numpy as np
import pandas as pd
import pytest

from rnnlab import InputError
from rnnlab.data.detection.seasons import find_season
from rnnlab.data.series import SeriesSlice
from rnnlab.data.series_splitting import split_series
from tests.helpers.series import generate_sales, get_next_times, read_frame, read_source

SALES = generate_sales()
UNITS = SALES.drop(columns="promotion")


def get_series(table):
    """Return the observed part of each series with the time that follows it, in a fixed order."""
    firsts, ends = table.observed_ranges
    series = []
    for group, target in np.argwhere(ends):
        (time,) = table.frequency.format_times(table.get_times(np.array([group]), ends[group, [target]]))
        values = table.values[table.offsets[group] :, target][firsts[group, target] : ends[group, target]]
        series.append((time, np.nan_to_num(values, nan=-1).tolist()))
    return sorted(series)


@pytest.mark.parametrize("seed", range(4))
def test_every_layout_gives_the_same_series(seed):
    rng = np.random.default_rng(seed)
    frame = generate_sales(2, 3, 40, seed).drop(columns="promotion")
    steps = frame.groupby(["store", "item"]).cumcount()
    is_kept = (steps >= np.repeat(rng.integers(10, size=6), 40)) & (steps < np.repeat(rng.integers(30, 41, 6), 40))
    frame = frame[is_kept & (rng.random(len(frame)) > 0.03)]
    named = pd.DataFrame(
        {"unique_id": frame.store + "_" + frame["item"].astype(str), "ds": frame.date, "y": frame.units}
    )
    layouts = [
        frame.sample(frac=1, random_state=seed)[["date", "units", "item", "store"]],
        named,
        named.pivot(index="ds", columns="unique_id", values="y").reset_index(),
        frame.pivot(index=["store", "item"], columns="date", values="units").reset_index(),
    ]
    expected = get_series(read_frame(frame))
    assert len(expected) == 6
    for layout in layouts:
        assert get_series(read_frame(layout)) == expected
    assert get_series(read_source(named.assign(ds=pd.to_datetime(named.ds)))) == expected


def test_integer_ids_are_told_from_integer_measurements():
    frame = SALES.assign(store=SALES.store.str[1:].astype(int), units=SALES.units.astype(int))
    table = read_frame(frame.rename(columns={"store": "outlet", "item": "article"}))
    assert table.schema.ids == ("outlet", "article")
    assert table.ids[:2] == [(0, 101), (0, 102)]


def test_integer_steps_continue_each_series():
    frame = pd.DataFrame({"unique_id": ["a"] * 30 + ["b"] * 20, "ds": [*range(1, 31), *range(11, 31)], "y": 1.5})
    table = read_frame(frame[:-5])
    assert [get_next_times(table, group=group) for group in range(2)] == [[31], [26]]


def test_years_in_the_header_are_steps():
    frame = pd.DataFrame(np.arange(200).reshape(5, 40) * 1.5, columns=range(1980, 2020))
    frame.insert(0, "Indicator", "Rainfall")
    frame.insert(0, "Region", list("abcde"))
    table = read_frame(frame)
    assert table.lengths.tolist() == [40] * 5
    assert get_next_times(table) == [2020]


def test_repeated_dates_without_an_id_are_refused():
    with pytest.raises(InputError, match=r"occurs a second time.*task\.id="):
        read_frame(UNITS[["date", "units"]].astype({"units": int}))


def test_conflicting_rows_in_one_series_do_not_stop_the_others(caplog):
    table = read_frame(pd.concat([UNITS, UNITS[5:6].assign(units=1.5)]))
    assert np.flatnonzero(np.isnan(table.values)).tolist() == [5]
    assert "disagree" in caplog.text


@pytest.mark.parametrize("keys", [{}, {"target": "units"}])
@pytest.mark.parametrize("frame", [SALES, SALES[:84].drop(columns=["store", "item"])], ids=["long", "single"])
def test_filled_columns_beside_an_empty_target_are_future_covariates(frame, keys):
    table = read_frame(frame.assign(units=frame.units.where(frame.date < "2024-03-20")), **keys)
    assert (table.schema.targets, table.schema.future_covariates) == (("units",), ("promotion",))
    assert get_next_times(table) == ["2024-03-20"]


def test_columns_that_are_constant_for_a_series_are_static():
    frame = UNITS.assign(series=UNITS.store + UNITS["item"].astype(str), area=UNITS.store.map({"s0": 1.5, "s1": 2.5}))
    schema = read_frame(frame[["series", "date", "area", "store", "units"]]).schema
    assert (schema.ids, schema.targets, schema.static_covariates) == (("series",), ("units",), ("area", "store"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"static_covariates": "promotion"}, "promotion changes within a series"),
        ({"target": "units", "past_covariates": "units"}, r"both task\.target and task\.past_covariates"),
        ({"future_covariates": "price"}, r"task\.future_covariates=price.*no such column"),
    ],
)
def test_invalid_roles_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        read_frame(SALES, **keys)


def test_a_later_file_is_read_by_name():
    stored = read_frame(SALES, past_covariates="promotion").schema
    assert read_frame(SALES[SALES.columns[::-1]], stored).values.tolist() == SALES[["units"]].to_numpy().tolist()
    with pytest.raises(InputError, match="no column promotion"):
        read_frame(UNITS, stored)


def test_counts_with_absent_rows_and_no_zeros_need_task_missing():
    frame = UNITS.assign(units=np.random.default_rng(0).poisson(1, len(UNITS)))
    frame.loc[frame.date == "2024-01-01", "units"] = 1
    sparse = frame[frame.units > 0]
    with pytest.raises(InputError, match=r"task\.missing=zero.*task\.missing=unknown"):
        read_frame(sparse)
    assert read_frame(sparse, missing="zero").values[:, 0].tolist() == frame.units.tolist()
    assert np.nanmin(read_frame(sparse, missing="unknown").values) == 1


def test_test_file_continues_a_series_that_opens_with_absent_zeros():
    frame = SALES.copy()
    frame.loc[(frame.item == 101) & frame.date.between("2024-03-01", "2024-03-03"), "units"] = 0
    sparse = frame[frame.units > 0]
    keys = {"missing": "zero", "target": "units", "past_covariates": "promotion"}
    train = read_frame(sparse[sparse.date < "2024-03-01"], **keys)
    test = read_frame(sparse[sparse.date >= "2024-03-01"], train.schema, **keys)
    test_split = split_series({"train": train, "test": test}, horizon=7)["test"]
    assert test_split.table.values[:, 0].tolist() == frame.units.tolist()
    assert test_split.starts.tolist() == train.lengths.tolist()


def test_absent_future_row_is_not_a_zero():
    frame = SALES.assign(units=SALES.units.where(SALES.date < "2024-03-20"))
    table = read_frame(frame[frame.date != "2024-03-22"], missing="zero")
    assert get_next_times(table) == ["2024-03-20"]


@pytest.mark.parametrize("has_zero_rows", [False, True])
def test_future_covariate_that_reveals_zeros_is_read_as_past(has_zero_rows, caplog):
    rng = np.random.default_rng(0)
    is_sale = rng.random(len(UNITS)) < 0.5
    prices = rng.uniform(1, 2, len(UNITS)).round(2)
    frame = UNITS.assign(units=UNITS.units * is_sale, price=prices, season=(UNITS.date > "2024-02").astype(float))
    keys = {"missing": "zero", "future_covariates": "price,season"}
    blank_at_random = frame.assign(price=frame.price.where(rng.random(len(frame)) < 0.5))
    assert read_frame(blank_at_random, **keys).schema.future_covariates == ("price", "season")

    frame.loc[~is_sale, ["price", "season"]] = np.nan
    frame = frame if has_zero_rows else frame[is_sale]
    schema = read_frame(frame, **keys).schema
    assert (schema.future_covariates, schema.past_covariates) == (("season",), ("price",))
    assert "only past values of price" in caplog.text
    assert read_frame(frame, schema, **keys).schema == schema


@pytest.mark.parametrize("season", [1, 5, 12, 24])
def test_the_season_is_found_without_dates(season):
    rng = np.random.default_rng(season)
    values = np.tile(rng.normal(size=season), 600)[:600] + rng.normal(0.05, 0.1, 600).cumsum()
    assert find_season(SeriesSlice.from_table(read_frame(pd.DataFrame({"value": values}))), ()) == season


def test_one_shared_event_a_year_apart_is_no_season():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(80, 20))
    values[[5, 57]] += 4
    assert find_season(SeriesSlice.from_table(read_frame(pd.DataFrame(values).add_prefix("store "))), (52,)) == 1


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%m/%d/%y", "%d %b %Y"])
def test_dates_above_numbers_are_a_header(date_format):
    long = UNITS[UNITS["item"] == 101].drop(columns="item")
    wide = long.pivot(index="store", columns="date", values="units")
    wide.columns = pd.to_datetime(wide.columns).strftime(date_format)
    assert get_series(read_frame(wide.reset_index())) == get_series(read_frame(long))


def test_numbered_steps_in_a_header_may_be_sorted_as_text():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 20))).add_prefix("d_").assign(a_id=list("abc"))
    ordered = wide[["a_id", *wide.columns[:-1]]]
    assert get_series(read_frame(wide.sort_index(axis="columns"))) == get_series(read_frame(ordered))


@pytest.mark.parametrize("order", [["store", "item", "date"], ["date", "store", "item"]])
def test_series_without_times_are_not_concatenated(order):
    frame = UNITS.assign(item="i" + UNITS["item"].astype(str)).sort_values(order).drop(columns="date")
    table = read_frame(frame)
    assert table.schema.ids == ("store", "item")
    assert table.lengths.tolist() == [84] * 12


@pytest.mark.parametrize(("values", "expected"), [([1] * 20 + [2] * 20, ("product",)), ([1, 2, 2, 3] * 10, ())])
def test_numeric_id_without_times_fills_consecutive_rows(values, expected):
    assert read_frame(pd.DataFrame({"product": values, "units": np.arange(40) / 7})).schema.ids == expected


def test_column_that_differs_in_every_row_is_no_series_id():
    frame = UNITS.copy()
    frame.insert(0, "record", [f"r{index}" for index in range(len(frame))])
    assert read_frame(frame).schema.ids == ("store", "item")


def test_year_and_week_columns_are_iso_weeks():
    dates = pd.date_range("2019-10-07", periods=64, freq="7D")
    frame = dates.isocalendar()[["year", "week"]].assign(units=np.arange(64) / 7)
    assert get_next_times(read_frame(frame), 2) == ["2020-12-28", "2021-01-04"]


def test_other_spellings_of_an_id_are_one_series(caplog):
    frame = UNITS.copy()
    frame.loc[[0, 100, 400], "store"] = ["S0", "S0", "S1"]
    table = read_frame(frame)
    assert (table.ids, get_series(table)) == (read_frame(UNITS).ids, get_series(read_frame(UNITS)))
    assert "'S0' as 's0'" in caplog.text


def test_ids_that_differ_in_case_and_share_times_are_separate_series():
    assert get_series(read_frame(UNITS.replace({"store": {"s1": "S0"}}))) == get_series(read_frame(UNITS))


@pytest.mark.parametrize("name", ["item", "version"])
def test_ids_may_be_decimal_numbers(name):
    frame = UNITS.assign(item=UNITS["item"].map({101: "1.1", 102: "1.10", 103: "1.2", 104: "2.0"}))
    assert read_frame(frame.rename(columns={"item": name})).ids[:2] == [("s0", "1.1"), ("s0", "1.10")]


@pytest.mark.parametrize("keys", [{}, {"id": "store,item"}])
def test_ids_may_be_on_the_first_row_only(keys):
    ids = UNITS[["store", "item"]].astype(str)
    table = read_frame(UNITS.assign(**ids.where(ids != ids.shift())), **keys)
    assert (table.ids, get_series(table)) == (read_frame(UNITS).ids, get_series(read_frame(UNITS)))


def test_blank_id_that_shares_times_is_a_series():
    frame = UNITS[UNITS["item"] == 101].drop(columns="item").sort_values(["date", "store"])
    assert read_frame(frame.replace({"store": {"s1": ""}})).ids == [("s0",), ("",), ("s2",)]

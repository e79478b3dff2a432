"""Forecasting a long table of series with covariates."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import rnnlab
from tests.helpers.datasets import TINY
from tests.helpers.series import generate_sales, write_frame

HORIZON = 7
FIRST_FUTURE_DAY = "2024-03-18"
ACTUAL = generate_sales()
ACTUAL["weather"] = np.random.default_rng(0).choice(["sun", "rain", "snow"], len(ACTUAL))
ACTUAL["visitors"] = (ACTUAL.units * 3).round()
IS_FUTURE = ACTUAL.date >= FIRST_FUTURE_DAY
SALES = ACTUAL.assign(units=ACTUAL.units.mask(IS_FUTURE))


@pytest.fixture(scope="module")
def run(tmp_path_factory, isolated_environment):
    directory = tmp_path_factory.mktemp("sales")
    return rnnlab.train(
        "task=forecast",
        f"task.path={write_frame(SALES, directory / 'sales.csv')}",
        f"task.horizon={HORIZON}",
        "task.future_covariates=promotion,weather",
        "task.past_covariates=visitors",
        "task.static_covariates=store",
        "model.hidden=16",
        "trainer.epochs=25",
        f"out={directory / 'run'}",
    )


@pytest.fixture(scope="module")
def model(run):
    return rnnlab.load(run.folder)


def test_rows_are_grouped_by_series_id(run, cli):
    cli("predict", f"ckpt={run.folder}", "out=next.csv")
    predicted = pd.read_csv("next.csv")
    assert list(predicted) == ["store", "item", "date", "units", "units_low", "units_high"]
    assert predicted.iloc[:, :3].to_numpy().tolist() == ACTUAL[IS_FUTURE].iloc[:, :3].to_numpy().tolist()


def test_a_future_covariate_is_learned(run, model):
    assert run.result["test"]["mase"] < run.result["baseline"]["mase"] / 2
    assert np.mean(abs(model.predict(SALES).units / ACTUAL.units[IS_FUTURE].to_numpy() - 1)) < 0.15


def test_unseen_series_are_forecast(model):
    frame = SALES.assign(store="new " + SALES.store, units=SALES.units * 1000)
    predicted = model.predict(frame)
    assert predicted.date.dtype.kind == "M"
    assert np.mean(abs(predicted.units / 1000 / ACTUAL.units[IS_FUTURE].to_numpy() - 1)) < 0.2


def test_a_past_covariate_is_not_read_after_the_origin(model):
    expected = model.predict(SALES)
    assert model.predict(SALES.assign(visitors=SALES.visitors.mask(IS_FUTURE, 1e6))).equals(expected)
    assert not model.predict(SALES.assign(visitors=SALES.visitors.mask(SALES.date == "2024-03-17", 0))).equals(expected)


def test_a_past_covariate_equal_to_the_target_does_not_leak():
    noise = np.random.default_rng(0).normal(size=600).round(3)
    path = write_frame(pd.DataFrame({"value": noise, "copy": noise}))
    overrides = ["task=forecast", f"task.path={path}", "task.target=value", "model.hidden=8", "trainer.epochs=15"]
    assert rnnlab.train(*overrides, "task.past_covariates=copy").result["test"]["scaled_mse"] > 0.7
    assert rnnlab.train(*overrides, "task.future_covariates=copy").result["test"]["scaled_mse"] < 0.3


@pytest.mark.parametrize(
    "frame",
    [
        SALES[~IS_FUTURE],
        SALES.assign(promotion=SALES.promotion.mask(SALES.index == 83)),
        SALES.drop(columns="promotion"),
    ],
    ids=["rows", "cell", "column"],
)
def test_a_missing_future_covariate_is_refused_by_name(model, frame):
    with pytest.raises(rnnlab.InputError, match="promotion"):
        model.predict(frame)


def test_a_series_that_ended_without_future_covariates_is_skipped(model, caplog):
    assert len(model.predict(SALES.drop(index=range(60, 84)))) == 11 * HORIZON
    assert "s0, 101" in caplog.text


def test_the_report_shows_series_horizon_and_covariates(model):
    figures = {figure.title.split(" (")[0]: figure for figure in model.evaluate().exhibits}
    assert {"Best series", "Typical series", "Worst series", "Error by horizon"} <= figures.keys()
    increases = {name: increase for name, _, increase in figures["What the covariates add"].rows}
    assert increases["promotion"] > 5 * abs(increases["weather"])


def test_inspect_names_the_patches(model):
    assert any("2024-03-24" in str(figure.to_dict()) for figure in model.inspect(SALES)[1:])


def test_the_onnx_model_gives_the_same_forecast(model):
    model.export("model.onnx")
    frame = SALES[:84]
    encoder = model.task.preprocessor.encoder
    weather = frame.weather.map(encoder.future_covariates[1].categories.index)
    inputs = {
        "values": frame[["units"]][:77],
        "future_covariates": np.column_stack([frame.promotion, weather]),
        "past_covariates": frame[["visitors"]][:77],
        "static_covariates": [encoder.static_covariates[0].categories.index("s0")],
    }
    inputs = {name: np.array(value, np.float32)[None] for name, value in inputs.items()}
    inputs["lengths"] = np.array([77], np.int64)
    inputs["times"] = frame.date[77:].to_numpy().astype("M8[s]").astype(np.int64)[None]
    outputs = onnxruntime.InferenceSession("model.onnx").run(["prediction", "low", "high"], inputs)
    assert np.concatenate(outputs, 2)[0] == pytest.approx(model.predict(frame).iloc[:, 3:].to_numpy(), rel=1e-3)


def test_degenerate_series_do_not_stop_the_others(cli):
    rng = np.random.default_rng(0)
    regular = 50 + 10 * np.sin(np.arange(120)) + rng.normal(size=120)
    series = {
        **{f"regular {index}": (0, regular * (index + 1)) for index in range(4)},
        "late": (100, regular[:20]),
        "early": (0, regular[:50]),
        "gaps": (0, np.where(np.arange(120) % 9 == 4, np.nan, regular)),
        "constant": (0, np.full(120, 7.0)),
        "zero": (0, np.zeros(120)),
        "intermittent": (0, rng.poisson(0.2, 120)),
        "one value": (119, [3.0]),
        "huge": (0, regular * 1e18),
        "empty": (0, np.full(120, np.nan)),
    }
    frame = pd.concat(
        pd.DataFrame({"unique_id": name, "ds": start + np.arange(len(values)), "y": values})
        for name, (start, values) in series.items()
    )
    result = cli.run_json("train", "task=forecast", f"task.path={write_frame(frame)}", "task.horizon=3", *TINY)
    assert np.isfinite(list(result["test"].values())).all()
    assert any("empty" in warning for warning in result["warnings"])
    predicted = pd.DataFrame(cli.run_json("predict")[0]["prediction"]).set_index("unique_id")
    assert predicted.groupby(level=0).ds.min().to_dict() == {
        name: start + len(values) for name, (start, values) in series.items() if name != "empty"
    }
    assert ((predicted.y_low >= 0) & (predicted.y_low <= predicted.y) & (predicted.y <= predicted.y_high)).all()
    assert predicted.y["constant"].tolist() == pytest.approx([7] * 3)
    assert predicted.y["zero"].tolist() == [0] * 3


def test_mase_and_the_baseline_follow_their_definitions():
    steps = np.arange(60)
    values = {"trend": 3.0 * steps, "season": 1000.0 * (steps % 4 == 1) + steps % 3}
    frame = pd.concat(pd.DataFrame({"unique_id": name, "ds": steps, "y": y}) for name, y in values.items())
    paths = [
        f"task.path={write_frame(frame[frame.ds < 56])}",
        f"task.test_path={write_frame(frame[frame.ds >= 56], 'b.csv')}",
    ]
    result = rnnlab.train("task=forecast", *paths, "task.horizon=4", "task.season=4", *TINY).result
    differences = abs(values["season"][4:] - values["season"][:-4])
    assert result["baseline"]["name"] == "best naive method of each series"
    assert result["baseline"]["mase"] == pytest.approx((0 + differences[-4:].mean() / differences[:-4].mean()) / 2)

"""Forecasting one series, or a few side by side."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import rnnlab
from tests.helpers.assertions import have_equal_weights
from tests.helpers.datasets import TINY, generate_daily_series, write_rows


def train(rows, *overrides, header=None):
    return rnnlab.train("task=forecast", f"task.path={write_rows(Path('a.csv'), rows, header)}", *overrides)


@pytest.mark.parametrize("seed", range(3))
def test_a_hundred_rows_with_a_trend_beat_the_baseline(seed, cli):
    path = write_rows(Path("a.csv"), generate_daily_series(100, seed), ("day", "sales"))
    result = cli.run_json("train", "task=forecast", f"task.path={path}", "task.horizon=7", "trainer.epochs=8")
    assert result["test"]["mse"] < result["baseline"]["mse"]
    rows = cli.run_json("predict")[0]["prediction"]
    expected = generate_daily_series(107)[100:]
    assert [row["day"] for row in rows] == [day for day, _ in expected]
    assert [row["sales"] for row in rows] == pytest.approx([value for _, value in expected], abs=8)
    assert all(row["sales_low"] < row["sales"] < row["sales_high"] for row in rows)


def test_three_years_of_months_keep_their_season():
    year = np.random.default_rng(0).uniform(100, 200, 12)
    rows = [(f"{2020 + month // 12}-{month % 12 + 1:02}", round(year[month % 12] + month, 2)) for month in range(36)]
    result = train(rows, "task.horizon=12", *TINY).result
    assert result["baseline"]["name"] == "seasonal naive, 12 steps"
    assert result["test"]["mse"] < result["baseline"]["mse"] / 10


def test_a_noisy_column_does_not_affect_another():
    noise = np.random.default_rng(0).normal(size=200).round(3)
    rows = [(step, round(np.sin(step), 4), noise[step]) for step in range(200)]
    model = rnnlab.load(train(rows, "task.horizon=5", *TINY, header=("n", "wave", "noise")).folder)
    for source in ("a.csv", pd.read_csv("a.csv")[["noise", "wave"]]):
        forecast = [row["wave"] for row in model.predict([source])[0]["prediction"]]
        assert forecast == pytest.approx(np.sin(np.arange(200, 205)), abs=0.01)


def test_columns_without_validation_rows_are_calibrated_on_the_others():
    steps = np.arange(414)
    cycle = 100 + 10 * np.sin(2 * np.pi * steps / 7)
    noisy = cycle[:400, None] + np.random.default_rng(0).normal(0, 3, (400, 3))
    frame = pd.DataFrame(noisy, pd.date_range("2020-01-01", periods=400, name="date"), ["whole", "early", "late"])
    frame.iloc[250:, 1] = frame.iloc[:360, 2] = np.nan
    frame.to_csv("a.csv")
    run = rnnlab.train("task=forecast", "task.path=a.csv", "task.horizon=14", "model.hidden=4", "trainer.max_steps=5")
    forecast = rnnlab.load(run.folder).predict(frame.reset_index())
    for name, origin in (("early", 250), ("late", 400)):
        assert np.abs(forecast[name].dropna() - cycle[origin : origin + 14]).mean() < 2


def test_gaps_are_reported_and_not_scored(cli):
    values = np.array([value for _, value in generate_daily_series()])
    days = [day for day, _ in generate_daily_series()]
    rows = [(days[row], "NA" if row == 190 else values[row]) for row in range(200) if row not in (50, 51)]
    path = write_rows(Path("a.csv"), rows)
    log = cli("train", "task=forecast", f"task.path={path}", *TINY, "out=run").err
    assert "2 step(s) of time have no row" in log
    assert "excluded from scores: 3" in log
    values[[50, 51, 190]] = np.nan
    model = rnnlab.load("run/last.safetensors")  # without the refit, so that predict and evaluate share weights
    ends = [end for end in range(170, 200) if end != 191]  # a forecast starts after the last observation
    frames = [pd.DataFrame({"1": days[: end + 1], "2": [*values[:end], np.nan]}) for end in ends]
    forecasts = [prediction["prediction"][0]["2"] for prediction in model.predict(frames)]
    test = model.task.preprocessor.transform(model.task.loader.load_splits().test)
    with torch.no_grad():
        scored = model.task.forecast(model.model, test.windows)[0, :, 0]
    assert np.delete(scored, 21) == pytest.approx(forecasts, rel=1e-4)
    assert model.evaluate().metrics["mse"] == pytest.approx(np.nanmean((scored - values[170:]) ** 2), rel=1e-3)


def test_consecutive_files_are_scored_in_full_and_columns_keep_their_scale(cli):
    rows = [(day, value, value / 7) for day, value in generate_daily_series(260)]
    parts = {"path": rows[:200], "val_path": rows[200:230], "test_path": rows[230:]}
    paths = [f"task.{key}={write_rows(Path(f'{key}.csv'), part)}" for key, part in parts.items()]
    result = cli.run_json("train", "task=forecast", *paths, "task.target=3,2", "task.window=48", *TINY)
    assert result["val"]["examples"] == result["test"]["examples"] == cli.run_json("eval")["examples"] == 30
    (row,) = cli.run_json("predict", f"path={write_rows(Path('all.csv'), rows)}")[0]["prediction"]
    assert row["2_high"] - row["2_low"] == pytest.approx(7 * (row["3_high"] - row["3_low"]), rel=0.05)


def test_the_test_period_affects_only_the_refit():
    runs = []
    for offset in (0, 1e4):
        series = enumerate(generate_daily_series())
        rows = [(day, "" if 160 <= row < 170 else value + offset * (row >= 170)) for row, (day, value) in series]
        runs.append(train(rows, "task.horizon=5", *TINY))
    assert have_equal_weights(runs[0].folder, runs[1].folder)
    assert have_equal_weights(runs[0].folder, runs[1].folder, "best")
    first, second = (rnnlab.load(run.folder) for run in runs)
    assert first.predict(["a.csv"]) != second.predict(["a.csv"])
    assert second.evaluate().metrics == pytest.approx(runs[1].result["test"])


@pytest.mark.parametrize("interval", [0.9, 0.6])
def test_prediction_interval_coverage(interval):
    pairs = zip(generate_daily_series(2500), generate_daily_series(2500, 1), strict=True)
    rows = [(*row, -3 * other[1]) for row, other in pairs]
    overrides = ["task.horizon=7", f"task.interval={interval}", "trainer.max_steps=10", "model.hidden=12"]
    assert train(rows, *overrides).result["test"]["coverage"] == pytest.approx(interval, abs=0.05)


def test_only_the_target_is_predicted():
    rows = [(day, value, -value) for day, value in generate_daily_series(60)]
    run = train(rows, "task.target=b", *TINY, header=("day", "a", "b"))
    (row,) = rnnlab.load(run.folder).predict(["a.csv"])[0]["prediction"]
    assert list(row) == ["day", "b", "b_low", "b_high"]
    assert row["b_high"] < 0


def test_forecast_origin_is_last_value_per_column():
    rows = [(day, value, "" if row >= 57 else -value) for row, (day, value) in enumerate(generate_daily_series(60))]
    run = train(rows, "task.horizon=2", *TINY, header=("day", "a", "b"))
    predicted = rnnlab.load(run.folder).predict(["a.csv"])[0]["prediction"]
    assert [row["day"] for row in predicted if row["a"] is not None] == ["2023-03-02", "2023-03-03"]
    assert [row["day"] for row in predicted if row["b"] is not None] == ["2023-02-27", "2023-02-28"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["task.horizon=1000000000", "task.split_at=30,40,60"], "task.horizon"),
        (["task.horizon=50"], "Too few rows"),
        (["task.split_at=30,40,61"], "past the table's 60 steps"),
        (["task.window=50"], "task.window=50 is too long"),
    ],
)
def test_sizes_beyond_the_data_are_refused(overrides, message):
    with pytest.raises(rnnlab.InputError, match=message):
        train(generate_daily_series(60), *overrides)


@pytest.mark.parametrize("override", ["task.window=38", "task.season=37"])
def test_size_beyond_a_fold_is_refused_before_training(override):
    with pytest.raises(rnnlab.InputError, match=f"Fold 1 of task.folds=3: {override} is too long"):
        train(generate_daily_series(60), "task.horizon=2", "task.folds=3", "out=run", override)
    assert not Path("run").exists()


def test_folds_are_backtests_that_never_train_on_their_future():
    rows = generate_daily_series(200)
    changed_rows = [(day, value + 1000 * (row >= 180)) for row, (day, value) in enumerate(rows)]
    overrides = ["task.horizon=5", "task.folds=3", "model.hidden=4", "trainer.epochs=1"]
    result, changed = (train(series, *overrides).result for series in (rows, changed_rows))
    assert [fold["test"]["examples"] for fold in result["folds"]] == [16] * 3
    assert result["test"]["mase"] == pytest.approx(np.mean([fold["test"]["mase"] for fold in result["folds"]]))
    assert [fold == other for fold, other in zip(result["folds"], changed["folds"], strict=True)] == [True, True, False]


def test_window_is_inferred_per_backtest():
    overrides = ["task.horizon=30", "task.folds=4", "model.hidden=4", "trainer.max_steps=2"]
    run = train(generate_daily_series(200), *overrides)
    assert run.config["task"]["window"] > 200 - 4 * 32 - 30  # the first fold's training rows
    assert len(run.result["folds"]) == 4


def test_eval_does_not_score_the_rows_of_a_file_that_the_run_saw(caplog):
    rows = generate_daily_series(230)
    model = rnnlab.load(train(rows[:200], *TINY).folder)
    assert model.evaluate(path=write_rows(Path("b.csv"), rows[20:])).metrics["examples"] == 60
    assert "150 step(s)" in caplog.text
    other_rows = [(day, value + 1) for day, value in rows]
    assert (
        model.evaluate(path=write_rows(Path("c.csv"), other_rows)).metrics["examples"] == 230 - model.config.task.window
    )

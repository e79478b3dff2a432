"""DataFrames go through the same code as files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnnlab
from tests.helpers.datasets import TINY, generate_reviews

REVIEWS = pd.DataFrame(generate_reviews(), columns=["text", "label"], index=range(500, 380, -1))


def test_frame_trains_as_its_file_does():
    REVIEWS.to_csv("a.csv", index=False)
    run = rnnlab.train("task=classify", *TINY, data=REVIEWS)
    assert run.result["test"] == rnnlab.train("task=classify", "task.path=a.csv", *TINY).result["test"]
    model = rnnlab.load(run.folder)
    assert model.evaluate().metrics == pytest.approx(run.result["test"])

    frame = REVIEWS.assign(prediction="mine")[["prediction", "text"]]
    predictions = model.predict(frame)
    assert list(predictions) == ["prediction", "text", "prediction_2", "probability", "probabilities"]
    assert predictions[list(frame)].equals(frame)
    assert predictions["prediction_2"].tolist() == [row["prediction"] for row in model.predict(frame["text"])]
    assert model.predict(frame[:0]).empty
    with pytest.raises(rnnlab.InputError, match="text, missing from the DataFrame"):
        model.predict(REVIEWS.rename(columns={"text": "remark"}))


def test_long_frame_gives_a_row_for_each_sequence():
    units = np.repeat(np.arange(20), 5)
    frame = pd.DataFrame({"unit": units, "signal": np.random.default_rng(0).normal(size=100), "label": units % 2})
    run = rnnlab.train("task=classify", "task.id=unit", "trainer.max_steps=1", data=frame)
    assert rnnlab.load(run.folder).predict(frame)["unit"].tolist() == list(range(20))


def test_frame_with_a_date_index_is_forecast():
    frame = pd.DataFrame({"sales": np.arange(120.0) % 7}, index=pd.date_range("2024-01-01", periods=120))
    run = rnnlab.train("task=forecast", "task.horizon=3", "trainer.max_steps=1", data=frame)
    assert rnnlab.load(run.folder).predict(frame).iloc[0, 0] == pd.Timestamp("2024-04-30")


@pytest.mark.parametrize("step", ["h", "D"])
def test_forecast_keeps_the_time_zone_of_the_frame(step):
    times = pd.date_range(
        end="2024-04-01" if step == "D" else "2024-03-31 04:00", periods=123, freq=step, tz="Europe/Berlin"
    )
    frame = pd.DataFrame({"time": times[:-3], "sales": np.arange(120.0) % 7})
    run = rnnlab.train("task=forecast", "task.horizon=3", "trainer.max_steps=1", data=frame)
    assert rnnlab.load(run.folder).predict(frame)["time"].map(str).tolist() == list(map(str, times[-3:]))


def test_refused_frame_leaves_no_copy():
    with pytest.raises(rnnlab.InputError, match="Too few rows"):
        rnnlab.train("task=classify", "out=run", data=REVIEWS[:6])
    assert not Path("run").exists()
    with pytest.raises(rnnlab.InputError, match="takes the place of"):
        rnnlab.train("task=classify", "task.path=a.csv", data=REVIEWS)


@pytest.mark.parametrize("labels", [(0, 10), (False, True), ("0", "10"), ([1], [1, 2])], ids=str)
def test_predictions_have_the_type_of_the_labels(labels):
    frame = REVIEWS.assign(label=list(labels) * 60)
    model = rnnlab.load(rnnlab.train("task=classify", "trainer.max_steps=1", data=frame).folder)
    for columns in (["text"], ["text", "label"]):
        assert list(map(repr, model.predict(frame[columns])["prediction"][:2].tolist())) == list(map(repr, labels))


@pytest.mark.parametrize(
    ("function", "overrides"),
    [(rnnlab.sweep, ["model.hidden=4,6"]), (rnnlab.tune, ["model.hidden=4,6", "search.trials=2"])],
)
def test_sweep_and_search_read_a_frame(function, overrides):
    directory = function("task=classify", "trainer.max_steps=1", *overrides, data=REVIEWS).folder
    assert rnnlab.load(directory).evaluate().metrics["examples"] == 12
    with pytest.raises(rnnlab.InputError, match="no such column"):
        function("task=classify", "task.target=absent", "out=refused", *overrides, data=REVIEWS)
    assert not Path("refused").exists()

"""Runs stored by commit 1038bcd, in format 1, load, predict, export and resume as they did then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rnnlab
from tests.helpers.assertions import assert_nested_close

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
NAMES = sorted(path.stem for path in FIXTURES.glob("*.json"))


@pytest.fixture(autouse=True)
def stored_runs(tmp_path):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)


def read_expected(name):
    return json.loads((FIXTURES / f"{name}.json").read_text("utf-8"))


def assert_predictions_close(checkpoint, expected, expected_predictions, tolerance):
    """Compare the fields that format 1's release returned; a later release may add others."""
    inputs = [item if isinstance(item, str) else np.array(item) for item in expected["inputs"]]
    predictions = rnnlab.load(checkpoint, *expected["overrides"]).predict(inputs)
    for prediction, expected_prediction in zip(predictions, expected_predictions, strict=True):
        assert_nested_close({key: prediction[key] for key in expected_prediction}, expected_prediction, tolerance)


@pytest.mark.parametrize("name", NAMES)
def test_predictions_are_unchanged_without_the_data(name):
    for path in Path("data").iterdir():
        if path.suffix != ".py" and path.is_file():
            path.unlink()
    expected = read_expected(name)
    assert_predictions_close(name, expected, expected["predictions"], 1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_test_scores_are_unchanged(name):
    expected = read_expected(name)
    metrics = rnnlab.load(name, *expected["overrides"]).evaluate().metrics
    assert_nested_close({key: metrics[key] for key in expected["test"]}, expected["test"])


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"transduce"}))
def test_export_passes_its_check(name):
    rnnlab.load(name, *read_expected(name)["overrides"]).export("model.onnx")
    assert Path("model.onnx").stat().st_size > 0


@pytest.mark.parametrize("name", NAMES)
def test_resuming_reaches_the_same_model(name, cli):
    expected = read_expected(name)
    cli("train", f"resume={name}", "trainer.epochs=3", *expected["overrides"])
    for checkpoint, predictions in expected["resumed"].items():
        assert_predictions_close(checkpoint, expected, predictions, 1e-3)


def test_run_directories_are_listed(cli):
    statuses = [row["status"] for row in cli.run_json("runs", ".")]
    assert sorted(statuses) == ["finished"] * len(NAMES) + ["interrupted"]

"""What a run directory and its checkpoints hold, and what `latest` means."""

import shutil
from pathlib import Path

import pytest

import rnnlab
from tests.helpers.datasets import TINY, create_task_case

CELL = """
import torch
from rnnlab.cells import cell

@cell(gates=1, states=1)
def step(x, h, state):
    return (torch.tanh(x[0] + h[0]),)
"""


@pytest.fixture
def overrides(tmp_path):
    return [*create_task_case("classify", tmp_path).overrides, *TINY]


def test_checkpoints_hold_no_absolute_path(trained_run):
    directory = trained_run.run.folder
    for name in ("best", "last"):
        assert directory.parent.name.encode() not in (directory / f"{name}.safetensors").read_bytes()
    assert directory.parent.name in (directory / "config.yaml").read_text("utf-8")


def test_checkpoint_takes_no_path_from_another_run(overrides, tmp_path):
    rnnlab.train(*overrides, "out=first")
    rnnlab.train(*create_task_case("regress", tmp_path).overrides, *TINY, "out=second")
    shutil.copy("first/best.safetensors", "second/copy.safetensors")
    assert Path(rnnlab.load("second/copy.safetensors").config.task.path).name == "reviews.csv"


def test_checkpoint_loads_beside_corrupt_config(overrides):
    run = rnnlab.train(*overrides, "out=run")
    expected = rnnlab.load("run").predict(["great film"])
    (run.folder / "config.yaml").write_text("task: [")
    assert rnnlab.load("run").predict(["great film"]) == expected


def test_edited_cell_is_refused(overrides, cli):
    Path("original.py").write_text(CELL)
    Path("renamed.py").write_text(CELL + "\n# A comment changes nothing.\n")
    Path("edited.py").write_text(CELL.replace("tanh", "sigmoid"))
    cli("train", *overrides, "model.cell=original.py:step", "out=run")
    cli("eval", "ckpt=run", "model.cell=renamed.py:step")
    assert "has changed" in cli.run_expecting_error("eval", "ckpt=run", "model.cell=edited.py:step")
    assert "has changed" in cli.run_expecting_error("train", "resume=run", "model.cell=edited.py:step")
    assert "name it again" in cli.run_expecting_error("train", "--config-path", "run")


def test_result_separates_inferred_values(overrides):
    rnnlab.train(*overrides, "out=run")
    assert rnnlab.train("resume=run", "trainer.epochs=3").result["inferred"] == {
        "task.tokens": "word",
        "trainer.batch_size": 16,
    }


def test_warnings_reach_result(overrides):
    run = rnnlab.train(*overrides, "model.ngrams=0", "task.test_path=reviews.csv")
    assert any("also in the training data" in warning for warning in run.result["warnings"])


def test_log_escapes_control_characters(overrides):
    path = Path("reviews.csv")
    path.write_text(path.read_text("utf-8").replace("good", "good\x1b[2J").replace("bad", "bad\x1b[2J"), "utf-8")
    log_text = (rnnlab.train(*overrides).folder / "train.log").read_text("utf-8")
    assert "[2J" in log_text
    assert "\x1b" not in log_text


@pytest.mark.parametrize("mistake", ["model.hiden=1", "task.path=absent.csv"])
def test_latest_is_not_previous_run_after_input_error(mistake, overrides, cli):
    cli("train", *overrides, "out=first")
    cli.run_expecting_error("train", *overrides, mistake)
    assert "first" in cli.run_expecting_error("eval", "ckpt=latest")
    assert "has no run" in cli.run_expecting_error("train", "resume=latest")


def test_latest_follows_resumed_run(overrides):
    rnnlab.train(*overrides, "out=first")
    rnnlab.train(*overrides, "out=second")
    assert rnnlab.load().path.parent.name == "second"
    rnnlab.train("resume=first", "trainer.epochs=3")
    assert rnnlab.load().path.parent.name == "first"

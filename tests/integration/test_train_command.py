"""`rnnlab train` and `rnnlab.train`, with default and common settings."""

import re
import sys
from pathlib import Path

import pytest
import torch

import rnnlab
from rnnlab.config import presets
from tests.helpers.datasets import KINDS, TINY, create_task_case, generate_reviews, write_rows


@pytest.fixture
def classify_overrides(tmp_path):
    return create_task_case("classify", tmp_path).overrides


def test_default_run_counts_and_generates(cli):
    result = cli.run_json("train")
    assert result["test"]["counts_to"] >= 20
    assert result["test"]["examples"] == 1000
    assert cli("generate", "ckpt=latest", "prompt=0000001", "temperature=0").out == "0000001111112\n"
    assert cli.run_json("generate", "prompt=0001", "temperature=0", "length=1") == {"text": "00011"}
    assert "0, 1, 2, 3" in cli.run_expecting_error("generate", "prompt=abc")
    assert re.search(r"3 +\d{7} +0001112 +0", cli("eval").out)
    assert cli.run_json("eval", "task.test_max=7")["examples"] == 7


def test_finished_run_is_not_overwritten(cli):
    cli("train", "trainer=quick", "task.test_max=5", "out=结果 ${x},a=b")
    assert "already holds a run" in cli.run_expecting_error("train", "out=结果 ${x},a=b")
    assert cli.run_json("eval", "ckpt=latest")["examples"] == 5


@pytest.mark.parametrize("kind", KINDS)
def test_every_model_preset_trains(kind, cli, tmp_path):
    overrides = create_task_case(kind, tmp_path).overrides
    for preset in presets.list_presets("model"):
        argv = ["train", *overrides, f"model={preset}", "model.hidden=5", "trainer.max_steps=2", "trainer.epochs=1"]
        if preset.startswith("bi") and kind in ("language", "counting"):
            assert "bidirectional" in cli.run_expecting_error(*argv)
        else:
            assert cli.run_json(*argv)["engine"] == ("loop" if preset == "rnn-cell" else "fused")


def test_early_stopping(classify_overrides):
    run = rnnlab.train(*classify_overrides, "trainer.lr=1e-30", "trainer.epochs=20", "trainer.patience=2")
    assert len(run.history) == 3
    assert run.result["best_epoch"] == 1


def test_max_steps_limits_epochs(classify_overrides):
    assert len(rnnlab.train(*classify_overrides, "trainer.batch_size=48", "trainer.max_steps=5").history) == 3


def test_eval_detects_changed_data(cli, classify_overrides):
    cli("train", *classify_overrides, *TINY)
    write_rows(Path("reviews.csv"), generate_reviews(seed=5), ("text", "label"))
    assert "has changed" in cli.run_expecting_error("eval")


def test_python_interface_preserves_global_state(classify_overrides):
    rng_state = torch.get_rng_state()
    thread_count = torch.get_num_threads()
    working_directory = Path.cwd()
    with torch.no_grad():
        run = rnnlab.train(*classify_overrides, *TINY, "trainer.threads=3")
    assert rnnlab.load(run.folder).evaluate().metrics["accuracy"] == run.result["test"]["accuracy"]
    assert torch.get_rng_state().equal(rng_state)
    assert torch.get_num_threads() == thread_count
    assert Path.cwd() == working_directory


def test_tensorboard_logs_each_epoch(cli):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    cli("train", "task=char-transduce", *TINY, "trainer.tensorboard=true", "out=run")
    assert [event.step for event in EventAccumulator("run/tensorboard").Reload().Tensors("val/accuracy")] == [1, 2]


def test_missing_tensorboard_names_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    assert "[tensorboard]" in cli.run_expecting_error("train", "trainer.tensorboard=true")

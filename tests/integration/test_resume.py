"""Resuming after signals, kills and failed writes, and extending a finished run."""

import errno
import itertools
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import safetensors.torch

import rnnlab
from rnnlab.checkpoint.io import load_checkpoint
from rnnlab.runs.directory import Run, lock_directory
from tests.helpers.assertions import have_equal_weights
from tests.helpers.callbacks import InterruptAtStep
from tests.helpers.commands import RNNLAB_COMMAND
from tests.helpers.datasets import TINY, create_task_case, generate_reviews, write_rows

RUN = Run(Path("run"))
LAST_CHECKPOINT = Path("run/last.safetensors")
BEST_CHECKPOINT = Path("run/best.safetensors")


@pytest.fixture
def overrides(tmp_path):
    return [*create_task_case("classify", tmp_path).overrides, *TINY, "trainer.schedule=constant"]


def wait_until(condition, process):
    deadline = time.monotonic() + 90
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.0005)


def get_checkpoint_time():
    return LAST_CHECKPOINT.exists() and LAST_CHECKPOINT.stat().st_mtime_ns


def has_partial_file():
    return any(RUN.folder.glob(".*.partial"))


def read_history_without_times(run):
    return [record | {"seconds": 0} for record in run.history]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_run_survives_signals_and_kills(tmp_path):
    overrides = [*create_task_case("language", tmp_path).overrides, "model.hidden=24", "model.layers=2"]
    overrides.append("trainer.epochs=12")
    expected_run = rnnlab.train(*overrides)
    rng = random.Random(0)
    argv = [*overrides, "trainer.checkpoint_seconds=0", "out=run"]
    stops = [(signal.SIGKILL, True), (signal.SIGINT, False), (signal.SIGKILL, False), (signal.SIGTERM, False)]
    for signal_number, during_write in stops:
        process = subprocess.Popen([*RNNLAB_COMMAND, "train", *argv], stderr=subprocess.PIPE, text=True)
        for _ in range(rng.randint(2, 70)):
            previous_time = get_checkpoint_time()
            wait_until(lambda previous_time=previous_time: get_checkpoint_time() != previous_time, process)
        if during_write:
            wait_until(has_partial_file, process)
        process.send_signal(signal_number)
        _, stderr = process.communicate()
        if signal_number != signal.SIGKILL:
            assert process.returncode == 130
            assert "resume=run" in stderr
        assert RUN.result["status"] == "interrupted"
        argv = ["resume=run"]

    rnnlab.train("resume=run")
    assert have_equal_weights("run", expected_run.folder)
    assert have_equal_weights("run", expected_run.folder, "best")
    assert read_history_without_times(RUN) == read_history_without_times(expected_run)
    assert RUN.result["test"] == expected_run.result["test"]
    logged_epochs = re.findall(r" epoch (\d+)/", Path("run/train.log").read_text("utf-8"))
    assert logged_epochs == [str(epoch) for epoch in range(1, 13)]
    assert not has_partial_file()


@pytest.mark.parametrize("save_count", [0, 1, 2])
def test_resume_after_full_disk(save_count, overrides, cli, monkeypatch):
    real_save = safetensors.torch.save
    save_indices = itertools.count()

    def save_or_fail(tensors, metadata):
        if next(save_indices) >= save_count:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_save(tensors, metadata)

    with monkeypatch.context() as patch:
        patch.setattr(safetensors.torch, "save", save_or_fail)
        assert "No space left" in cli("train", *overrides, "out=run", status=1).err
    cli("train", "resume=latest")
    assert have_equal_weights("run", rnnlab.train(*overrides).folder)


def test_more_epochs_match_longer_run(overrides, cli):
    cli("train", *overrides, "out=run")
    cli("train", "resume=run", "trainer.epochs=4")
    assert have_equal_weights("run", rnnlab.train(*overrides, "trainer.epochs=4").folder)


@pytest.mark.parametrize("max_steps", [3, 6, 20])
def test_more_steps_are_all_taken(max_steps, overrides, cli):
    cli("train", *overrides, "trainer.max_steps=2", "out=run")
    cli("train", "resume=run", f"trainer.max_steps={max_steps}")
    assert load_checkpoint(LAST_CHECKPOINT).training.state.step == max_steps


def test_more_epochs_continue_run_that_stopped_early(overrides):
    rnnlab.train(*overrides, "trainer.lr=1e-30", "trainer.epochs=9", "trainer.patience=1", "out=run")
    assert len(RUN.history) == 2
    assert len(rnnlab.train("resume=run", "trainer.epochs=10").history) == 3


def test_invalid_changes_are_refused_and_keep_result(overrides, cli):
    result = rnnlab.train(*overrides, "trainer.max_steps=8", "out=run").result
    assert "model.hidden=12" in cli.run_expecting_error("train", "resume=run", "model.hidden=13")
    assert "keeps its model" in cli.run_expecting_error("train", "resume=run", "model=gru")
    assert "resuming writes to run" in cli.run_expecting_error("train", "resume=run", "out=copy")
    assert "Give 2 or more" in cli.run_expecting_error("train", "resume=run", "trainer.epochs=1")
    assert "adds none" in cli.run_expecting_error("train", "resume=run", "trainer.epochs=2", "trainer.max_steps=99")
    with lock_directory(RUN.folder):
        assert "Another process" in cli.run_expecting_error("train", "resume=run")
    assert RUN.result == result


def test_moved_data_is_accepted_and_changed_data_refused(overrides, cli):
    cli("train", *overrides, "out=run")
    Path("reviews.csv").rename("moved.csv")
    assert cli.run_json("train", "resume=run", "task.path=moved.csv")["status"] == "finished"
    assert cli.run_json("eval", "ckpt=run")["accuracy"] == RUN.result["test"]["accuracy"]
    write_rows(Path("moved.csv"), generate_reviews(121), ("text", "label"))
    assert "moved.csv has changed" in cli.run_expecting_error("train", "resume=run", "trainer.epochs=5")
    assert RUN.result["status"] == "finished"


def test_resume_does_not_refit_preprocessor(overrides, monkeypatch):
    preprocessor_class = type(rnnlab.load(rnnlab.train(*overrides, "out=run").folder).task.preprocessor)
    monkeypatch.setattr(preprocessor_class, "fit_transform", None)
    assert len(rnnlab.train("resume=run", "trainer.epochs=3").history) == 3


def test_interrupted_extension_keeps_scores(overrides):
    scores = rnnlab.train(*overrides, "out=run").result["test"]
    with pytest.raises(KeyboardInterrupt):
        rnnlab.train("resume=run", "trainer.epochs=4", callbacks=[InterruptAtStep(13)])
    assert (RUN.result["status"], RUN.result["test"]) == ("interrupted", scores)


def test_corrupt_best_checkpoint_is_refused_and_keeps_result(overrides, cli):
    result = rnnlab.train(*overrides, "trainer.lr=1e-30", "out=run").result
    assert result["best_epoch"] == 1
    BEST_CHECKPOINT.write_bytes(b"corrupt")
    assert "missing or corrupt" in cli.run_expecting_error("train", "resume=run")
    assert RUN.result == result


def test_corrupt_best_checkpoint_is_restored_from_equal_last(overrides):
    scores = rnnlab.train(*overrides, "trainer.epochs=1", "out=run").result["test"]
    BEST_CHECKPOINT.write_bytes(b"corrupt")
    assert rnnlab.train("resume=run").result["test"] == scores

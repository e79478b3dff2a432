"""A user's cell, through the command line."""

import os
from pathlib import Path

import pytest

from tests.helpers.assertions import assert_nested_close
from tests.helpers.datasets import TINY

CELL_SOURCE = """
import torch
from rnnlab.cells import cell

@cell(gates=2)
def ugrnn(x, h, state):
    update_gate = torch.sigmoid(x[0] + h[0])
    return [update_gate * state[0] + (1 - update_gate) * torch.tanh(x[1] + h[1])]

@cell(gates=1)
def cumulative(x, h, state):
    return [(x[0] + h[0]).cumsum(1).tanh()]

open("imported", "w").close()
"""


@pytest.fixture(autouse=True)
def cell_file(empty_working_directory):
    Path("mine.py").write_text(CELL_SOURCE)


def test_user_cell_is_fused_and_runs_only_when_named(cli):
    result = cli.run_json("train", "task=char-transduce", "model.cell=mine.py:ugrnn", *TINY, "out=run")
    assert result["engine"] == "fused"
    assert result["test"]["accuracy"] > 0.9
    Path("imported").unlink()
    os.utime("mine.py", (0, 0))
    assert "model.cell=mine.py:ugrnn" in cli.run_expecting_error("eval", "ckpt=run")
    assert "model.cell=mine.py:ugrnn" in cli.run_expecting_error("train", "resume=run", "trainer.epochs=3")
    assert not Path("imported").exists()
    assert_nested_close(
        cli.run_json("eval", "ckpt=run", "model.cell=mine.py:ugrnn", "model.engine=loop"), result["test"]
    )


def test_untraceable_cell_runs_on_the_loop_engine_and_says_why(cli):
    argv = ["train", "task=char-transduce", "model.cell=mine.py:cumulative", "trainer=quick"]
    assert "Using the loop engine, because the cell can't be traced (it uses cumsum)" in cli(*argv).err
    assert "can't be used" in cli.run_expecting_error(*argv, "model.engine=fused")


def test_missing_cell_is_refused(cli):
    assert "Can't load the cell" in cli.run_expecting_error("train", "model.cell=mine.py:absent")

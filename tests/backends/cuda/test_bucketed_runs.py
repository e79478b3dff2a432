"""Whole runs on the bucketed step: padding must not change a task that declares `supports_graph_capture`."""

import subprocess
import sys
from pathlib import Path

import pytest

import rnnlab
from rnnlab.runs.directory import Run
from tests.backends.cuda.bucketed_training import replace_loop_engine
from tests.helpers.cuda import HAS_GPU, requires_triton
from tests.helpers.datasets import KINDS, create_task_case

pytestmark = requires_triton

DETERMINISTIC = [
    "model.hidden=6",
    "model.dropout=0",
    "model.input_dropout=0",
    "trainer.batch_size=7",
    "trainer.epochs=1",
    "trainer.max_steps=4",
]
REFERENCE = ["trainer.device=cpu", "model.engine=loop"]
VARIANTS = [
    *((kind, []) for kind in KINDS),
    ("classify", ["model.layers=2", "model.residual=true", "model.pooling=last", "model.recurrent_dropout=0.3"]),
    ("language", ["task.sampling=sequential"]),
]


class BucketRecorder(rnnlab.Callback):
    has_buckets = False

    def on_step_end(self, trainer):
        self.has_buckets = bool(getattr(trainer.train_step, "buckets", None))


def assert_same_training(actual, expected):
    for name in ("train", "val"):
        assert actual.history[0][name]["loss"] == pytest.approx(expected.history[0][name]["loss"], rel=2e-3)
    assert actual.history[0]["grad_norm"] == pytest.approx(expected.history[0]["grad_norm"], rel=2e-3)


@pytest.mark.parametrize(("kind", "options"), VARIANTS)
def test_padding_does_not_change_training(kind, options, tmp_path, monkeypatch):
    overrides = [*create_task_case(kind, tmp_path).overrides, *DETERMINISTIC, *options]
    expected = rnnlab.train(*overrides, *REFERENCE)
    replace_loop_engine(monkeypatch.setattr)
    recorder = BucketRecorder()
    assert_same_training(rnnlab.train(*overrides, *REFERENCE, callbacks=[recorder]), expected)
    assert recorder.has_buckets == (kind != "transduce")


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux")
def test_two_ranks_match_one_process(tmp_path):
    overrides = [*create_task_case("tag", tmp_path).overrides, *DETERMINISTIC]
    engine = ["trainer.device=cuda:0", "model.engine=fused"] if HAS_GPU else REFERENCE
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    program = ["-m", "tests.backends.cuda.bucketed_training", "train", *overrides, *engine, f"out={tmp_path / 'run'}"]
    process = subprocess.run(
        [sys.executable, *torchrun, *program],
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert process.returncode == 0, process.stderr
    assert_same_training(Run(tmp_path / "run"), rnnlab.train(*overrides, *REFERENCE))

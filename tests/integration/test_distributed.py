"""Training in two processes."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch

import rnnlab
from rnnlab.models import embeddings
from rnnlab.runs.directory import Run
from tests.helpers.assertions import load_weights
from tests.helpers.datasets import create_task_case

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the rendezvous needs libuv")

MAX_DENSE_TABLE_SIZE = 8000  # lowered, so that a small embedding has sparse gradients
RANK_SCRIPT = f"""
import json, os, sys
from rnnlab.cli.main import run_command
from rnnlab.models import embeddings

embeddings._MAX_DENSE_TABLE_SIZE = {MAX_DENSE_TABLE_SIZE}
for port, argv in json.loads(sys.argv[1]):
    os.environ["MASTER_PORT"] = str(port)
    assert run_command(argv) == 0
"""
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--standalone",
    "--local-addr=127.0.0.1",
]
ONE_THREAD = {"OMP_NUM_THREADS": "1"}  # as torchrun sets it
DETERMINISTIC = [
    "model.dropout=0",
    "model.input_dropout=0",
    "model.head=linear",  # a ReLU's kink magnifies rounding errors
    "model.hidden=4",
    "trainer=sgd",
    "trainer.device=cpu",
]
# The batches don't divide evenly, and the classifier's embedding is large enough for sparse gradients.
KIND_OVERRIDES = {"classify": ["trainer.batch_size=19", "model.embedding=1000"], "language": ["trainer.batch_size=7"]}


def find_free_ports(port_count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(port_count)]
        return [server.getsockname()[1] for server in servers]


def run_on_two_ranks(commands, directory):
    """Run all `commands` in one pair of processes, as starting a pair takes longer than the training."""
    argv = [
        sys.executable,
        "-c",
        RANK_SCRIPT,
        json.dumps([*zip(find_free_ports(len(commands)), commands, strict=True)]),
    ]
    with ExitStack() as stack:
        processes = []
        for rank in "01":
            variables = {"MASTER_ADDR": "127.0.0.1", "WORLD_SIZE": "2", "RANK": rank, "LOCAL_RANK": rank}
            processes.append(subprocess.Popen(argv, cwd=directory, env=os.environ | variables | ONE_THREAD))
            stack.callback(processes[-1].kill)
        assert [process.wait(timeout=200) for process in processes] == [0, 0]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("distributed")


@pytest.fixture(scope="module")
def overrides(directory):
    """The overrides of each kind."""
    return {
        kind: [*create_task_case(kind, directory).overrides, *DETERMINISTIC, *kind_overrides]
        for kind, kind_overrides in KIND_OVERRIDES.items()
    }


@pytest.fixture(scope="module")
def resumed_runs(directory, overrides):
    """A run of each kind, which two processes trained for one epoch and resumed for a second."""
    commands = []
    for kind in overrides:
        commands.append(["train", *overrides[kind], "trainer.epochs=1", f"out={kind}"])
        commands.append(["train", f"resume={kind}", "trainer.epochs=2"])
    run_on_two_ranks(commands, directory)
    return {kind: Run(directory / kind) for kind in overrides}


def list_training_losses(run):
    return [record["train"]["loss"] for record in run.history]


def assert_same_training(actual, expected):
    assert actual.result["test"]["examples"] == expected.result["test"]["examples"]
    assert list_training_losses(actual) == pytest.approx(list_training_losses(expected), rel=1e-4)
    torch.testing.assert_close(load_weights(actual.folder), load_weights(expected.folder), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", KIND_OVERRIDES)
def test_two_processes_match_one_and_resume(kind, resumed_runs, overrides, monkeypatch):
    monkeypatch.setattr(embeddings, "_MAX_DENSE_TABLE_SIZE", MAX_DENSE_TABLE_SIZE)
    assert_same_training(resumed_runs[kind], rnnlab.train(*overrides[kind], "trainer.epochs=2"))
    modules = rnnlab.load(resumed_runs[kind].folder).model.modules()
    assert any(getattr(module, "sparse", False) for module in modules) == (kind == "classify")


def test_torchrun_resumes_and_prints_one_result(resumed_runs, overrides):
    shutil.copytree(resumed_runs["language"].folder, "run")
    argv = [*TORCHRUN, "-m", "rnnlab", "train", "resume=run", "trainer.epochs=3", "--json"]
    process = subprocess.run(argv, capture_output=True, text=True, timeout=200)
    assert process.returncode == 0, process.stderr
    run = Run(Path("run"))
    assert json.loads(process.stdout)["test"] == run.result["test"]
    assert_same_training(run, rnnlab.train(*overrides["language"], "trainer.epochs=3"))

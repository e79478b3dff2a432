import functools
import gc
import os
import sys
from dataclasses import dataclass

import pytest

os.environ["OMP_WAIT_POLICY"] = "passive"  # test workers run in parallel, and spinning threads would starve each other
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each worker and subprocess compiles the source again
sys.dont_write_bytecode = False
gc.set_threshold(100_000)  # as `rnnlab.cli.main` does
pytest.register_assert_rewrite("tests.helpers")

import torch  # noqa: E402

import rnnlab  # noqa: E402
from tests.helpers.commands import CommandRunner  # noqa: E402
from tests.helpers.datasets import KINDS, TINY, create_task_case  # noqa: E402

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import


def pytest_collection_finish():
    gc.freeze()  # later collections skip the imported modules


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory, worker_id):
    """Use no named data, and a new cache directory. The workers share it, so that a kernel is compiled once."""
    base_directory = tmp_path_factory.getbasetemp()
    session_directory = base_directory if worker_id == "master" else base_directory.parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RNNLAB_CACHE", str(session_directory / "cache"))
        patch.delenv("RNNLAB_DATA", raising=False)
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="session", autouse=True)
def hidden_gpu():
    """Make `trainer.device=auto` select the CPU; only the tests that name the GPU use it."""
    if torch.cuda.is_available():
        torch.cuda.init()  # before it is hidden
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.setattr(torch.cuda, "is_available", lambda: False)
        yield


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    return CommandRunner(capsys)


@dataclass
class TrainedRun:
    kind: str
    overrides: list
    inputs: list
    run: object


@pytest.fixture(scope="session")
def get_trained_run(tmp_path_factory, isolated_environment, hidden_gpu):
    """Return a function that trains a kind once. A parametrized fixture alone would train it again for every file."""

    @functools.cache
    def train_kind(kind):
        directory = tmp_path_factory.mktemp(kind)
        case = create_task_case(kind, directory)
        overrides = [*case.overrides, *TINY]
        return TrainedRun(kind, overrides, case.inputs, rnnlab.train(*overrides, f"out={directory / 'run'}"))

    return train_kind


@pytest.fixture(scope="module", params=KINDS)
def trained_run(request, get_trained_run):
    """A finished run of each kind. Tests must not change it."""
    return get_trained_run(request.param)

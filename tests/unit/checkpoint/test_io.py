"""The checkpoint file, and its migration from format 1."""

import json
import sys
from pathlib import Path

import pytest
import safetensors
import safetensors.torch
import torch

import rnnlab
from rnnlab.checkpoint.io import load_checkpoint, save_checkpoint
from rnnlab.checkpoint.schema import Checkpoint, TrainerState, TrainingSnapshot
from rnnlab.errors import InputError

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format_1"
PATH = Path("last.safetensors")


@pytest.fixture
def checkpoint():
    state = TrainerState(7, 1, [{"epoch": 1}], 1, 2, batch_index=3, target_count=4, grad_norm_sum=0.5, seconds=6.0)
    rank_states = [{"loss_sum": torch.tensor(float(rank))} for rank in range(11)]
    training = TrainingSnapshot(state, {"exp_avg/w": torch.zeros(2)}, rank_states, thread_count=2)
    checkpoint = Checkpoint({"seed": 1}, {"labels": ["é"]}, {"train": "a"}, {"w": torch.ones(2)}, "f", {}, training)
    save_checkpoint(checkpoint, PATH)
    return checkpoint


def test_round_trip(checkpoint):
    assert repr(load_checkpoint(PATH)) == repr(checkpoint)


def test_stored_keys_of_format_2(checkpoint):
    with safetensors.safe_open(PATH, "pt") as file:
        metadata = file.metadata()
        assert {"model/w", "training/optimizer/exp_avg/w", "training/0/loss_sum"} <= set(file.keys())
    document = json.loads(metadata["rnnlab"])
    assert metadata["format_version"] == "2"
    assert list(document) == ["config", "preprocessor", "fingerprints", "cell_fingerprint", "training"]


def test_corruption_is_detected(checkpoint):
    PATH.write_bytes(PATH.read_bytes()[:-1] + b"\x01")
    with pytest.raises(InputError, match="checksum mismatch"):
        load_checkpoint(PATH)


def test_newer_format_is_refused():
    safetensors.torch.save_file({}, PATH, {"format_version": "99", "rnnlab": "{}"})
    with pytest.raises(InputError, match="Upgrade rnnlab"):
        load_checkpoint(PATH)


@pytest.mark.parametrize("name", ["ensemble", "arrays", "language", "transduce"])
def test_format_1_optimizer_state_is_named(name):
    path = FIXTURES / name / "last.safetensors"
    optimizer_state = load_checkpoint(path).training.optimizer
    names = [name for name, _ in rnnlab.load(path).model.named_parameters()]
    flat_state = torch.cat([optimizer_state[f"exp_avg_sq/{name}"].flatten() for name in names])
    assert flat_state.equal(safetensors.torch.load_file(path)["training/moments"][1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_loaded_checkpoint_keeps_no_mapping(checkpoint):
    """Windows can't replace a file that is mapped."""
    loaded = load_checkpoint(PATH)
    assert str(PATH.absolute()) not in Path("/proc/self/maps").read_text()
    assert loaded.weights["w"].equal(checkpoint.weights["w"])

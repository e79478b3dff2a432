"""The engines that `auto` selects on an accelerator keep each tensor on the right device, here a simulated one."""

import numpy as np
import pytest
import torch

import rnnlab
from rnnlab.experiments import setup
from rnnlab.inference import predictor
from tests.helpers.datasets import KINDS, create_task_case
from tests.helpers.simulated_device import DEVICE, SimulatedDevice
from tests.helpers.text_cases import TEXT_CASE_FACTORIES
from tests.integration.test_sequences import CASES, LONG_TABLE, generate_long_table

SHORT = ["model.hidden=6", "trainer.epochs=1", "trainer.max_steps=2"]
KIND_OPTIONS = {
    "classify": ["task.balance=true", "model.layers=2", "model.residual=true", "model.pooling=last"],
    "counting": ["task.test_max=20", "model.cell=mgu", "model.recurrent_dropout=0.3"],
    "language": ["task.sampling=sequential", "model.tie_embeddings=true", "model.embedding=4"],
}


@pytest.fixture(autouse=True)
def simulated_device(monkeypatch):
    for module in (setup, predictor):
        monkeypatch.setattr(module, "select_device", lambda config: DEVICE)
    with SimulatedDevice():
        yield


def assert_runs_on_device(overrides, inputs):
    """Train, test, predict and inspect. `SimulatedDevice` raises if a tensor is on the wrong device."""
    run = rnnlab.train(*overrides, *SHORT)
    assert run.result["device"] == str(DEVICE)
    loaded = rnnlab.load(run.folder)
    assert {parameter.device for parameter in loaded.model.parameters()} == {DEVICE}
    assert len(loaded.predict(inputs)) == len(inputs)
    assert loaded.inspect(inputs[0])


def test_simulated_device_rejects_host_operands_and_numpy():
    tensor = torch.ones(3).to(DEVICE) * 2
    with pytest.raises(RuntimeError, match="one device"):
        tensor + torch.ones(3)
    with pytest.raises(TypeError, match="NumPy"):
        tensor.numpy()
    assert tensor.cpu().numpy().tolist() == [2, 2, 2]


@pytest.mark.parametrize("kind", KINDS)
def test_kind_runs_on_device(kind, tmp_path):
    case = create_task_case(kind, tmp_path)
    assert_runs_on_device([*case.overrides, *KIND_OPTIONS.get(kind, [])], case.inputs)


@pytest.mark.parametrize("name", TEXT_CASE_FACTORIES)
def test_text_variant_runs_on_device(name, tmp_path):
    assert_runs_on_device(*TEXT_CASE_FACTORIES[name](tmp_path))


@pytest.mark.parametrize("name", ["vector", "step values", "step tags"])
def test_convolutional_model_runs_on_device(name):
    generate_long_table(sequence_count=20).to_csv("data.csv", index=False)
    assert_runs_on_device([*CASES[name], "task.path=data.csv", *LONG_TABLE], [np.ones((30, 2)), np.ones((9, 2))])

"""`rnnlab inspect`."""

from pathlib import Path

import numpy as np
import pytest
import torch

import rnnlab
from rnnlab.backends.packing import PackedLayout
from rnnlab.config.schema import ModelConfig
from rnnlab.inference.activations import record_activations
from rnnlab.models.recurrent import RecurrentLayers


def create_layers(**values):
    torch.manual_seed(0)
    return RecurrentLayers(ModelConfig(hidden=5, layers=2, **values), input_size=3).eval()


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory, isolated_environment):
    overrides = ["task=news-sample", "model=lstm", "model.layers=2", "model.hidden=40", "trainer.max_steps=1"]
    return rnnlab.train(*overrides, f"out={tmp_path_factory.mktemp('inspect') / 'run'}").folder


def test_recorded_hidden_state_is_top_layer_output():
    layers = create_layers(cell="gru", bidirectional=True)
    x = torch.randn(7, 3)
    expected = layers(x, PackedLayout.dense(7, 1))[0].detach()
    np.testing.assert_allclose(record_activations(layers, x).states[0], expected, atol=1e-6)


def test_recorded_gates_satisfy_lstm_equations():
    (hidden_state, cell_state), gates = record_activations(create_layers(cell="lstm"), torch.randn(7, 3))
    assert list(gates) == ["input_gate", "forget_gate", "output_gate"]
    np.testing.assert_allclose(hidden_state, gates["output_gate"] * np.tanh(cell_state), atol=1e-6)


def test_gate_of_custom_cell_is_found_by_its_sigmoid():
    Path("cell.py").write_text(
        "from rnnlab.cells import cell\n"
        "@cell(gates=2)\n"
        "def step(x, h, state):\n"
        "    keep = (x[0] + h[0]).sigmoid()\n"
        "    candidate = (x[1] + h[1]).tanh()\n"
        "    return [keep * state[0] + (1 - keep) * candidate]\n"
    )
    assert list(record_activations(create_layers(cell="cell.py:step"), torch.randn(4, 3)).gates) == ["keep"]


def test_heatmaps_name_layer_units_and_scale(cli, run_directory):
    figures = {figure["title"]: figure for figure in cli.run_json("inspect", f"ckpt={run_directory}", "text=abc")}
    heatmap = figures["forget_gate by token: layer 2 of 2, the 32 of 40 units that vary most"]
    assert heatmap["value_range"] == [0, 1]
    assert np.shape(heatmap["values"]) == (32, 3)
    assert 'class="scale"' in (run_directory / "inspect.html").read_text("utf-8")


def test_json_keys(cli, run_directory):
    assert {tuple(figure) for figure in cli.run_json("inspect", f"ckpt={run_directory}", "text=abc")} == {
        ("title", "columns", "rows"),
        ("title", "x_label", "lines", "levels", "band", "x_names", "logarithmic"),
        ("title", "rows", "columns", "values", "texts", "value_range"),
    }


def test_python_interface_checks_suffix(run_directory):
    with pytest.raises(rnnlab.InputError, match=r"must end in \.html"):
        rnnlab.load(run_directory).inspect("abc", out=run_directory / "best.safetensors")

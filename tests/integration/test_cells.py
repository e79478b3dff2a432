"""The built-in cells and the model keys around them, through training and the stored run."""

from pathlib import Path

import pytest

import rnnlab
from tests.helpers.assertions import assert_nested_close
from tests.helpers.datasets import create_task_case

SHORT = ["trainer.max_steps=3", "trainer.epochs=1"]
LANGUAGE_MODEL = ["model.layers=2", "model.residual=true", "model.recurrent_dropout=0.2", "model.tie_embeddings=true"]


@pytest.mark.parametrize(
    ("kind", "overrides"),
    [
        ("classify", ["model.cell=indrnn", "model.layers=2", "model.residual=true", "model.pooling=last"]),
        ("regress", ["model.cell=peephole_lstm"]),
        ("tag", ["model.cell=ln_lstm"]),
        ("forecast", ["model.cell=mgu"]),
        ("counting", ["model.cell=slstm"]),
        ("transduce", ["model.cell=slstm", "model.tie_embeddings=true", "model.embedding=8"]),
        ("language", ["model.cell=min_gru", "model.embedding=12", *LANGUAGE_MODEL]),
    ],
)
def test_stored_model_predictions_match_on_the_loop_engine(kind, overrides, tmp_path):
    case = create_task_case(kind, tmp_path)
    run = rnnlab.train(*case.overrides, *SHORT, "model.hidden=12", *overrides)
    actual, expected = (rnnlab.load(run.folder, f"model.engine={engine}") for engine in ("auto", "loop"))
    assert_nested_close(actual.evaluate().metrics, run.result["test"])
    assert_nested_close(actual.evaluate().metrics, expected.evaluate().metrics, tolerance=1e-3)


@pytest.mark.parametrize(
    ("kind", "overrides"),
    [
        ("regress", ["model.cell=min_gru", "model.embedding=4"]),
        ("transduce", ["model.cell=lstm", "model.embedding=4"]),
        ("language", ["model.cell=mgu", "model.embedding=2", *LANGUAGE_MODEL]),
    ],
)
def test_parameter_budget_picks_the_largest_hidden_size_within_it(kind, overrides, tmp_path):
    overrides = [*create_task_case(kind, tmp_path).overrides, *SHORT, *overrides]
    run = rnnlab.train(*overrides, "model.parameter_budget=9000")
    wider_run = rnnlab.train(*overrides, f"model.hidden={run.config['model']['hidden'] + 1}")
    assert run.result["parameters"] <= 9000 < wider_run.result["parameters"]
    assert_nested_close(rnnlab.load(run.folder).evaluate().metrics, run.result["test"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.parameter_budget=3", "model.parameter_budget (3) must be at least"),
        ("model.parameter_budget=500 model.head=none", "Remove model.parameter_budget"),
        ("task=adding model.tie_embeddings=true", "model.tie_embeddings"),
        ("task=counting model.tie_embeddings=true model.embedding=0", "needs an embedding"),
        ("model.cell=slstm model.engine=native", "only tanh, relu, gru, lstm"),
    ],
)
def test_contradictory_keys_are_refused(cli, overrides, message):
    assert message in cli.run_expecting_error("train", *overrides.split())


def test_cell_may_hold_a_tensor_of_the_hidden_size(cli):
    Path("leaky.py").write_text(
        "import torch\nfrom rnnlab.cells import cell\nRATES = torch.linspace(0.1, 0.9, 8)\n@cell(gates=1)\n"
        "def step(x, h, state): return [torch.lerp(state[0], (x[0] + h[0]).tanh(), RATES)]"
    )
    train = ["train", "task=char-transduce", "task.examples=40", "model.cell=leaky.py:step", "trainer.max_steps=1"]
    cli(*train, "model.hidden=8")
    assert len(cli.run_json("predict", "model.cell=leaky.py:step", "text=abc")[0]["tags"]) == 3
    assert "a hidden size of 6" in cli.run_expecting_error(*train, "model.hidden=6")

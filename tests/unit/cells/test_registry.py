"""Declaring, loading and validating a user's cell."""

import pickle
from pathlib import Path

import pytest

from rnnlab import InputError, cells
from rnnlab.cells.registry import load_cell
from tests.helpers.recurrent import two_product_cell


def load_source(declaration, body, arguments=""):
    Path("mine.py").write_text(
        "import torch\n"
        "from rnnlab.cells import cell\n"
        "gain = torch.nn.Parameter(torch.ones(()))\n"
        f"@cell({declaration})\n"
        f"def mine(x, h, state, {arguments}):\n"
        f"    return {body}\n"
    )
    return load_cell("mine.py:mine", hidden_size=3)


@pytest.mark.parametrize(
    ("declaration", "arguments", "body", "message"),
    [
        ("gates=1", "", "[gain * x[0]]", "neither trained nor saved"),
        ("gates=1", "", "[state[0].add_(x[0])]", "modifies an argument in place"),
        ("gates=1", "", "[x[1]]", "fails with gates=1"),
        ("gates=1, recurrent_gates=0", "", "[h[0]]", "recurrent_gates=0"),
        ("gates=1, states=2", "", "[x[0]]", "states=2"),
        ("gates=1", "", "[x[0].mean(-1, keepdim=True)]", r"\(batch, hidden\)"),
        ("gates=2, products=1", "project", "[project(project(x[0]))]", "exactly products=1 times; it has 2 calls"),
        ("gates=1, parameters={'scale': 1.0}", "", "[x[0]]", "scale"),
        ("gates=0", "", "[state[0]]", r"gates \(0\) must be an integer of at least 1"),
        ("gates=1, initial_state=(1, 2)", "", "[x[0]]", "must have states=1 values"),
        ("gates=2, gate_biases=(1,)", "", "[x[0]]", "must have gates=2 values"),
        ("gates=1, parameters={'a': 0}, gate_parameters={'a': 0}", "a", "[x[0]]", "must be unique"),
    ],
)
def test_invalid_cell_is_refused_with_its_cause(declaration, arguments, body, message):
    with pytest.raises(InputError, match=message):
        load_source(declaration, body, arguments)


def test_function_without_the_decorator_is_refused():
    with pytest.raises(InputError, match="is not a cell"):
        load_cell("math:sin", hidden_size=3)


def test_cells_pickle_by_name():
    for cell in (cells.slstm, two_product_cell, load_source("gates=1", "[x[0]]")):
        assert pickle.loads(pickle.dumps(cell)) is cell

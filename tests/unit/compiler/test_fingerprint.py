"""A fingerprint changes with a cell's equations, and with nothing else."""

from pathlib import Path

import pytest

from rnnlab import cells
from rnnlab.cells.registry import load_cell
from rnnlab.compiler.fingerprint import compute_fingerprint
from tests.helpers.recurrent import CUSTOM_CELLS

SOURCE = """
import torch
from rnnlab.cells import cell

SCALE = 2.0

def activate(value):
    return torch.tanh(value * SCALE)

@cell(gates=2)
def mine(x, h, state):
    gate = torch.sigmoid(x[0] + h[0])
    candidate = activate(x[1] + h[1])
    return [gate * state[0] + candidate]
"""
UNTRACEABLE_SOURCE = SOURCE.replace("+ candidate]", "+ candidate.cumsum(1)]")


def compute_fingerprints(*sources):
    for index, source in enumerate(sources):
        Path(f"cell_{index}.py").write_text(source)
    return [compute_fingerprint(load_cell(f"cell_{index}.py:mine", hidden_size=3)) for index in range(len(sources))]


@pytest.mark.parametrize("source", [SOURCE, UNTRACEABLE_SOURCE], ids=["traceable", "untraceable"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("sigmoid", "relu"),
        ("2.0", "2.001"),
        ("torch.tanh", "torch.exp"),
        ("h[1]", "h[0]"),
        ("=2)", "=2, initial_state=[1])"),
    ],
)
def test_edited_equations_change_the_fingerprint(source, old, new):
    original, edited = compute_fingerprints(source, source.replace(old, new))
    assert original != edited


@pytest.mark.parametrize("source", [SOURCE, UNTRACEABLE_SOURCE], ids=["traceable", "untraceable"])
def test_comments_and_other_definitions_do_not(source):
    commented = source.replace("    gate =", '    """A docstring."""\n    # A comment.\n    gate =')
    original, edited = compute_fingerprints(source, commented + "\ndef other(): ...\n")
    assert original == edited


def test_local_names_and_statement_order_do_not():
    *header, gate, candidate, result = SOURCE.replace("gate ", "keep ").splitlines()
    original, edited = compute_fingerprints(SOURCE, "\n".join([*header, candidate, gate, result]))
    assert original == edited


def test_stored_fingerprints_stay_valid():
    """If this fails, checkpoints of users' cells no longer load: the lowering of some function has changed."""
    actual = [compute_fingerprint(cell)[:8] for cell in (cells.gru, cells.slstm, *CUSTOM_CELLS)]
    assert actual == ["7f4dc239", "243ec1b2", "bfbf66fc", "3536b1ff", "c56a7b72", "80ee4082"]

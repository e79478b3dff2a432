"""The generated kernels at small sizes. Without a GPU they run in Triton's interpreter."""

import pytest
import torch

from rnnlab import cells
from rnnlab.backends.cuda import backend
from rnnlab.backends.cuda.precision import disable_tf32
from rnnlab.backends.packing import PackedLayout, TokenLookup
from rnnlab.backends.reference import run_stack
from rnnlab.cells.dropout import add_dropout_mask
from rnnlab.nn.stack import StackedCells
from tests.helpers.cuda import (
    DEVICE,
    HAS_GPU,
    CheckingPool,
    ScheduledBackend,
    create_layout,
    every_operation,
    measure_error,
    requires_triton,
)
from tests.helpers.recurrent import (
    check_random_stack,
    pointwise_cell,
    product_only_cell,
    reduction_cell,
    two_product_cell,
)

pytestmark = requires_triton

TOLERANCE = 2e-5


@pytest.fixture(autouse=True)
def float32_products():
    with disable_tf32():
        yield


@pytest.mark.parametrize("cell", [*cells.BUILT_IN.values(), every_operation], ids=lambda cell: cell.name)
def test_resident_schedule_matches_reference(cell):
    assert measure_error(ScheduledBackend(), cell, 11, create_layout(3, 3)) < TOLERANCE


@pytest.mark.parametrize("cell", [cells.gru, cells.mgu, every_operation], ids=lambda cell: cell.name)
def test_stepwise_schedule_matches_reference(cell):
    error = measure_error(ScheduledBackend("stepwise"), cell, 11, create_layout(2, 3, seed=2), bidirectional=True)
    assert error < TOLERANCE


@pytest.mark.parametrize("layout", [create_layout(3, 3), PackedLayout.dense(2, 2)], ids=["ragged", "dense"])
def test_stacked_bidirectional_layers_without_bias_match_reference(layout):
    error = measure_error(ScheduledBackend(), cells.tanh, 20, layout, num_layers=2, bidirectional=True, bias=False)
    assert error < TOLERANCE


@pytest.mark.parametrize(
    ("cell", "kind", "input_kind", "seed"),  # the seeds draw cases that the interpreter runs in about a second
    [
        (pointwise_cell, "stepwise", "features", 3),
        (reduction_cell, "resident", "table", 20),
        (two_product_cell, "resident", "one-hot", 14),
        (product_only_cell, "stepwise", "features", 9),
        (add_dropout_mask(cells.gru), "resident", "one-hot", 8),
    ],
)
def test_backend_conformance(cell, kind, input_kind, seed):
    check_random_stack(ScheduledBackend(kind), cell, seed, DEVICE, input_kind, small=True)


@pytest.mark.parametrize(
    ("token_count", "state_shape", "name"), [(5, (1, 1, 2, 4), "inputs"), (4, (1, 1, 3, 4), "initial_state")]
)
def test_wrong_shape_is_rejected_before_launch(token_count, state_shape, name):
    stack = StackedCells(cells.gru, 3, 4, device=DEVICE).get_stack()
    inputs = torch.zeros(token_count, 3, device=DEVICE)
    with pytest.raises(RuntimeError, match=f"{name}: expected float32 of shape"):
        ScheduledBackend().run_recurrent(stack, inputs, PackedLayout.dense(2, 2), inputs.new_zeros(state_shape))


def test_stepper_matches_the_whole_sequence(monkeypatch):
    if not HAS_GPU:
        monkeypatch.setattr(backend, "GraphPool", CheckingPool)
    stack = StackedCells(cells.gru, 4, 5, device=DEVICE).get_stack()
    with torch.inference_mode():
        lookup = TokenLookup(torch.tensor([3, 0, 2], device=DEVICE), 4)
        state = torch.randn(1, 1, 1, 5, device=DEVICE)
        expected, _ = run_stack(stack, lookup, PackedLayout.dense(3, 1), state)
        step = ScheduledBackend().create_stepper(stack, lookup, state)
        torch.testing.assert_close(torch.cat([step(token) for token in lookup.ids.tolist()]), expected)

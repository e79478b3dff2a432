import pytest
import torch

from rnnlab import cells
from rnnlab.backends.cuda.backend import CudaBackend
from rnnlab.backends.cuda.self_check import check_kernels
from rnnlab.backends.packing import PackedLayout
from rnnlab.backends.reference import run_stack
from rnnlab.errors import RunError
from rnnlab.nn.stack import StackedCells
from tests.helpers.cuda import DEVICE, ScheduledBackend, requires_triton
from tests.helpers.recurrent import CUSTOM_CELLS

pytestmark = requires_triton


@pytest.mark.parametrize("hidden_size", [1, 2, 100])
@pytest.mark.parametrize("cell", [*cells.BUILT_IN.values(), *CUSTOM_CELLS], ids=lambda cell: cell.name)
def test_float32_rounding_passes(cell, hidden_size):
    torch.manual_seed(0)
    stack = StackedCells(cell, 3, hidden_size, bidirectional=True, device=DEVICE).get_stack()
    rng_state = torch.get_rng_state()
    check_kernels(run_stack, stack)
    assert torch.get_rng_state().equal(rng_state)


@pytest.mark.parametrize("factor", [1.1, torch.nan])
def test_wrong_gradient_stops_the_first_call_even_in_inference(factor, monkeypatch):
    from rnnlab.backends.cuda.recurrence import Recurrence

    compute_gradient = Recurrence._compute_weight_gradient
    monkeypatch.setattr(Recurrence, "_compute_weight_gradient", lambda *args: factor * compute_gradient(*args))
    stack = StackedCells(cells.tanh, 3, 4, device=DEVICE).get_stack()
    arguments = (stack, torch.zeros(1, 3, device=DEVICE), PackedLayout.dense(1, 1))
    with torch.inference_mode(), pytest.raises(RunError, match="the kernels of tanh"):
        CudaBackend.run_recurrent(ScheduledBackend(), *arguments)


def test_correct_kernels_are_checked_once(monkeypatch):
    backend = ScheduledBackend()
    token_counts = []
    run_kernels = backend.run_kernels

    def record_call(stack, inputs, layout, state):
        token_counts.append(layout.token_count)
        return run_kernels(stack, inputs, layout, state)

    monkeypatch.setattr(backend, "run_kernels", record_call)
    stack = StackedCells(cells.tanh, 3, 4, device=DEVICE).get_stack()
    for _ in range(2):
        CudaBackend.run_recurrent(backend, stack, torch.zeros(1, 3, device=DEVICE), PackedLayout.dense(1, 1))
    assert token_counts == [6, 1, 1]

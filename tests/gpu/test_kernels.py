"""The schedules that the backend selects on a GPU, at sizes that fill it."""

import pytest
import torch

from rnnlab import cells
from rnnlab.backends.cuda import graphs
from rnnlab.backends.cuda.backend import CudaBackend
from rnnlab.backends.cuda.graphs import GraphPool
from rnnlab.backends.cuda.precision import disable_tf32
from rnnlab.backends.packing import PackedLayout
from rnnlab.cells.dropout import add_dropout_mask
from rnnlab.nn.stack import StackedCells
from tests.helpers.cuda import DEVICE, create_layout, every_operation, measure_error
from tests.helpers.recurrent import CUSTOM_CELLS, check_random_stack

pytestmark = pytest.mark.gpu

TOLERANCE = 1e-4


@pytest.mark.parametrize("hidden_size", [100, 300])
@pytest.mark.parametrize("cell", [*cells.BUILT_IN.values(), every_operation], ids=lambda cell: cell.name)
def test_every_cell_matches_reference(cell, hidden_size):
    with disable_tf32():
        assert measure_error(CudaBackend(), cell, hidden_size, create_layout(19, 12), bidirectional=True) < TOLERANCE


@pytest.mark.parametrize(
    ("hidden_size", "batch_size", "length"),
    [(1, 1, 1), (8, 3000, 3), (32, 7, 400), (64, 300, 9), (128, 200, 9), (256, 70, 60), (256, 500, 5), (512, 9, 30)],
)
@pytest.mark.parametrize("cell", [cells.gru, cells.lstm], ids=lambda cell: cell.name)
def test_dense_batches_match_reference(cell, hidden_size, batch_size, length):
    with disable_tf32():
        error = measure_error(CudaBackend(), cell, hidden_size, PackedLayout.dense(length, batch_size), num_layers=2)
    assert error < TOLERANCE


@pytest.mark.parametrize("cell", [*CUSTOM_CELLS, add_dropout_mask(cells.lstm)], ids=lambda cell: cell.name)
@pytest.mark.parametrize("seed", range(4))
def test_backend_conformance(cell, seed):
    with disable_tf32():
        check_random_stack(CudaBackend(), cell, seed, DEVICE)


def test_tf32_follows_cudnn_and_leaves_the_global_setting():
    layout = create_layout(64, 20)
    before = torch.backends.cuda.matmul.fp32_precision
    assert 1e-5 < measure_error(CudaBackend(), cells.lstm, 128, layout) < 3e-3
    assert torch.backends.cuda.matmul.fp32_precision == before


@pytest.mark.parametrize("hidden_size", [128, 256])
def test_gradient_is_deterministic(hidden_size):
    stack = StackedCells(cells.lstm, 8, hidden_size, device=DEVICE).get_stack()
    layout = create_layout(70, 300)
    inputs = torch.randn(layout.token_count, 8, device=DEVICE, requires_grad=True)
    backend = CudaBackend()

    def compute_gradient():
        return torch.autograd.grad(backend.run_recurrent(stack, inputs, layout)[0].square().sum(), inputs)[0]

    expected = compute_gradient()
    assert all(compute_gradient().equal(expected) for _ in range(30))


def test_graph_draws_the_same_random_numbers_as_eager_calls():
    def draw_mask():
        return torch.nn.functional.dropout(torch.ones(1000, device=DEVICE), 0.5)

    torch.manual_seed(0)
    expected = [draw_mask() for _ in range(3)]
    torch.manual_seed(0)
    replay = GraphPool(DEVICE).capture(draw_mask)
    assert replay is not draw_mask
    torch.testing.assert_close([replay().clone() for _ in range(3)], expected)


def test_function_above_the_memory_limit_is_not_captured(monkeypatch):
    def allocate_tensor():
        return torch.zeros(2**24, device=DEVICE)

    monkeypatch.setattr(graphs, "_MEMORY_FRACTION", 1e-5)
    assert GraphPool(DEVICE).capture(allocate_tensor) is allocate_tensor

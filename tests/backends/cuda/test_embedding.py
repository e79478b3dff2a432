import pytest
import torch

from rnnlab.backends.cuda.embedding import look_up_rows
from tests.helpers.cuda import DEVICE


def compute_gradient(ids, grad_rows):
    table = torch.zeros(7, grad_rows.shape[-1], device=DEVICE, requires_grad=True)
    return torch.autograd.grad(look_up_rows(table, ids.to(DEVICE)), table, grad_rows.to(DEVICE))[0].cpu()


@pytest.mark.parametrize("scale", [0, 1e-20, 1, 1e30])
def test_gradient_matches_float64_sum(scale):
    torch.manual_seed(0)
    ids = torch.randint(6, (500, 2))
    grad_rows = torch.randn(500, 2, 3) * scale
    expected = torch.zeros(7, 3).double().index_add(0, ids.flatten(), grad_rows.flatten(0, 1).double())
    torch.testing.assert_close(compute_gradient(ids, grad_rows).double(), expected, rtol=0, atol=1e-5 * scale)


def test_sum_of_equal_maxima_does_not_overflow():
    gradient = compute_gradient(torch.zeros(4095, dtype=torch.int64), torch.ones(4095, 1))
    assert gradient[0] == 4095


def test_gradient_does_not_depend_on_token_order():
    torch.manual_seed(0)
    ids = torch.randint(7, (1000,))
    grad_rows = torch.randn(1000, 3)
    order = torch.randperm(1000)
    assert compute_gradient(ids, grad_rows).equal(compute_gradient(ids[order], grad_rows[order]))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_non_finite_gradient_is_propagated(value):
    assert not compute_gradient(torch.tensor([0, 1]), torch.tensor([[1.0], [value]])).isfinite().all()

"""The traced graph and its derivative, interpreted with torch, against the cell's own code and autograd."""

import pytest
import torch
from torch.nn import functional

from rnnlab import cells
from rnnlab.compiler.ir import Op, UntraceableError, find_dependencies
from rnnlab.compiler.tracer import trace_cell
from rnnlab.compiler.verification import interpret_graph
from tests.helpers.recurrent import CUSTOM_CELLS

SHAPE = (4, 6)

FUNCTIONS = {
    "arithmetic": lambda a, b: (1 - a) * b / (2 + b * b) - 3 / (1 + abs(a)) + -a,
    "powers": lambda a, b: a**3 + (1 + b.square()) ** -1.5 + (1 + a * a).rsqrt() + (2 + b.tanh()).reciprocal(),
    "log": lambda a, b: torch.log(a.exp() + b.sigmoid()),
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "clamp": lambda a, b: a.clamp(-0.5, 1) * b.clamp(min=0.1),
    "softplus": lambda a, b: functional.softplus(30 * a) * functional.softplus(b, beta=2),
    "logsigmoid": lambda a, b: functional.logsigmoid(30 * a) + functional.logsigmoid(b),
    "gelu": lambda a, b: functional.gelu(a) * functional.gelu(b, approximate="tanh"),
    "where": lambda a, b: torch.where(a > b, a, 2 * b) + torch.where(a <= 0, 1.5, b) + a.where(b < 0, b * b),
    "mask": lambda a, b: (a >= b).float() * a + torch.zeros_like(a) + torch.ones_like(a),
    "logic": lambda a, b: torch.where((a > 0) & ~(b > 0) | (a < -1), a, torch.full_like(a, 2)),
    "scalar tensors": lambda a, b: torch.maximum(torch.tensor(0.5), a) * (torch.tensor(2.0) - b),
    "mean": lambda a, b: a * b.mean(-1, keepdim=True) + torch.sum(a * b, dim=1, keepdim=True).tanh(),
    "variance": lambda a, b: a * b.var(-1, keepdim=True) + b / a.std(dim=-1, keepdim=True, unbiased=False),
    "size": lambda a, b: a * b / a.shape[-1] ** 0.5,
    "layer_norm": lambda a, b: functional.layer_norm(a, a.shape[1:]) * cells.layer_norm([a, b])[1],
    "rms_norm": lambda a, b: functional.rms_norm(a, a.shape[-1:], eps=1e-3) * cells.rms_norm(b),
}
CELLS = {cell.name: cell for cell in [*cells.BUILT_IN.values(), *CUSTOM_CELLS]}


def create_cell(function):
    return cells.cell(gates=1)(lambda x, h, state: [function(x[0], h[0])])


def check_trace(cell):
    torch.manual_seed(0)
    traced = trace_cell(cell)
    groups = (traced.x, traced.h, traced.state, traced.parameters)
    inputs = {index: torch.randn(SHAPE, dtype=torch.float64) for group in groups for index in group}
    for tensor in inputs.values():
        tensor[0, :2] = torch.tensor([0, 0.25])  # ties
        tensor.requires_grad_()
    seeds = {index: torch.randn(SHAPE, dtype=torch.float64) for index in traced.grad_new_state}
    blocks = [torch.randn(SHAPE[1], SHAPE[1], dtype=torch.float64, requires_grad=True) for _ in range(cell.products)]

    x, h, state, parameters = ([inputs[index] for index in group] for group in groups)
    remaining_blocks = iter(blocks)
    new_state = cell.step(x, h, state, **cell.bind_arguments(parameters, lambda v: v @ next(remaining_blocks).t()))
    gradients = torch.autograd.grad(new_state, [*inputs.values(), *blocks], [*seeds.values()], materialize_grads=True)

    forward = interpret_graph(traced.nodes, inputs, blocks)
    torch.testing.assert_close([*map(forward, traced.new_state)], list(new_state))
    stored = {index: forward(index) for index in (*traced.saved, *traced.parameters)}
    backward = interpret_graph(traced.nodes, stored | seeds, blocks)
    actual = [*map(backward, (*traced.grad_x, *traced.grad_h, *traced.grad_state, *traced.grad_parameters))]
    actual += [backward(product.grad_result).t() @ backward(product.operand) for product in traced.products]
    torch.testing.assert_close(actual, list(gradients))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_and_its_derivative_match_torch(name):
    check_trace(create_cell(FUNCTIONS[name]))


@pytest.mark.parametrize("name", CELLS)
def test_cell_and_its_derivative_match_autograd(name):
    check_trace(CELLS[name])


@pytest.mark.parametrize("name", CELLS)
def test_backward_pass_repeats_no_product(name):
    traced = trace_cell(CELLS[name])
    gradients = (*traced.grad_x, *traced.grad_h, *traced.grad_state, *traced.grad_parameters)
    computed = find_dependencies(traced.nodes, gradients, traced.saved) - set(traced.saved)
    assert all(traced.nodes[index].op is not Op.PRODUCT for index in computed)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, b: a.cumsum(1), "it uses cumsum"),
        (lambda a, b: a if a > b else b, "it branches on a tensor"),
        (lambda a, b: a * torch.ones(6), "it uses a Tensor"),
        (lambda a, b: a * ((a > 0) + (b > 0)), "two boolean tensors"),
        (lambda a, b: a - a.mean(), "without dim=-1"),
        (lambda a, b: a - a.mean(0, keepdim=True), "without dim=-1"),
        (lambda a, b: a / a.shape[0], "NoneType"),
        (lambda a, b: a**0.3, "exponent"),
        (lambda a, b: functional.relu(a, inplace=True), "inplace"),
        (lambda a, b: torch.add(a, b, alpha=2), "alpha"),
        (lambda a, b: a[:, :1] * b, "real tensors"),
        (lambda a, b: a * torch.no_grad()(torch.tanh)(b), "another gradient"),
        (lambda a, b: torch.lerp(a, b, torch.rand(())), "another state"),
        (lambda a, b: a if isinstance(a, torch.Tensor) else b, "another state"),
        (lambda a, b: a * b.mean(-1, keepdim=True).sum(-1, keepdim=True), "another state"),
    ],
)
def test_untraceable_code_is_reported_with_its_cause(function, message):
    torch.manual_seed(0)
    with pytest.raises(UntraceableError, match=message):
        trace_cell(create_cell(function))


def test_parameter_has_the_shape_of_a_vector():
    @cells.cell(gates=1, parameters={"gain": 1.0})
    def normalized(x, h, state, gain):
        return [functional.layer_norm(x[0], gain.shape, gain)]

    assert any(node.op is Op.MEAN for node in trace_cell(normalized).nodes)


@pytest.mark.parametrize("context", [torch.inference_mode(), torch.autocast("cpu"), torch.device("meta")])
def test_cell_is_traceable_in_any_context(context):
    cell = cells.cell(gates=1, products=1)(lambda x, h, state, project: [x[0] + project(state[0]).log()])
    with context:
        assert len(trace_cell(cell).products) == 1

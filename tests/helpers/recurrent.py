"""Cells that use every feature, and random cases that compare a backend with the reference."""

import random

import numpy as np
import torch
from torch.nn import functional

from rnnlab.backends.base import LayerWeights, RecurrentStack
from rnnlab.backends.packing import PackedLayout, TokenLookup
from rnnlab.backends.reference import ReferenceBackend
from rnnlab.cells import cell, rms_norm


@cell(gates=3, states=2)
def pointwise_cell(x, h, state):
    a = functional.silu(x[0]) - h[0].abs()
    b = torch.exp(-(x[1] ** 2)) / torch.sqrt(1 + h[1].square())
    c = torch.lerp(state[1], functional.leaky_relu(a, 0.2).clamp(-0.5, 0.7), b.sigmoid())
    return [functional.softsign(c) + 0.1 * state[0] * functional.relu(x[2]), c]


@cell(gates=2, recurrent_gates=1, states=2, parameters={"gain": 1.0, "unused": 0.0})
def reduction_cell(x, h, state, gain, unused):
    a = gain * functional.layer_norm(x[0] + h[0], x[0].shape[1:], eps=0.1)
    b = torch.where(x[1] > 0, functional.gelu(x[1]), torch.log(1 + functional.softplus(x[1])))
    c = torch.minimum(b, torch.maximum(state[1], functional.logsigmoid(a)))
    return [rms_norm(a + c, eps=0.1).tanh(), c + 0.01 * c.tanh().sum(-1, keepdim=True)]


@cell(gates=3, products=2, gate_parameters={"scale": 1.0})
def two_product_cell(x, h, state, scale, project):
    reset_gate = torch.sigmoid(scale[0] * x[0] + h[0])
    first = torch.tanh(scale[1] * x[1] + project(reset_gate * state[0]))
    second = torch.tanh(scale[2] * x[2] + project(rms_norm(first, eps=0.1) + h[0]))
    return [torch.lerp(state[0], second * first, reset_gate)]


@cell(gates=1, recurrent_gates=0, products=1)
def product_only_cell(x, h, state, project):
    return [torch.tanh(project(x[0].sigmoid() * state[0]) + x[0])]


CUSTOM_CELLS = [pointwise_cell, reduction_cell, two_product_cell, product_only_cell]


def create_stack(cell, input_size, hidden_size, layer_count=1, direction_count=1, bias=True):
    """Return a stack with random weights that require gradients."""

    def create_weight(*shape, std=0.3, mean=0.0):
        return (mean + std * torch.randn(shape)).requires_grad_() if shape[0] else None

    gate_size = cell.gates * hidden_size
    recurrent_size = cell.recurrent_blocks * hidden_size
    weights = []
    for index in range(layer_count * direction_count):
        layer_input_size = input_size if index < direction_count else direction_count * hidden_size
        layer_weights = LayerWeights(
            weight_ih=create_weight(gate_size, layer_input_size, std=0.7 * layer_input_size**-0.5),
            weight_hh=create_weight(recurrent_size, hidden_size, std=0.5 * hidden_size**-0.5),
            bias_ih=create_weight(gate_size) if bias else None,
            bias_hh=create_weight(recurrent_size) if bias else None,
            cell_parameters=create_weight(cell.parameter_rows, hidden_size, std=0.15, mean=0.4),
        )
        weights.append(layer_weights)
    return RecurrentStack(cell, weights, direction_count)


def create_layout(lengths):
    """Return the layout of sequences of `lengths`, in any order."""
    return PackedLayout.from_lengths(np.array(sorted(lengths, reverse=True), np.int64))


def assert_relative_close(actual, expected, tolerance=1e-4):
    """Assert that each tensor of `actual` is within `tolerance` of `expected`, relative to the whole tensor's norm."""
    for index, (actual_tensor, expected_tensor) in enumerate(zip(actual, expected, strict=True)):
        assert actual_tensor.shape == expected_tensor.shape, index
        error = (actual_tensor.to_dense().cpu() - expected_tensor).norm()
        assert error <= tolerance * expected_tensor.norm() + tolerance / 10, index


def compute_results(outputs, leaves):
    """Return `outputs`, and the gradient of a fixed random function of them for each of `leaves`."""
    generator = torch.Generator().manual_seed(0)
    loss = sum((output * torch.randn(output.shape, generator=generator).to(output)).sum() for output in outputs)
    return [*outputs, *torch.autograd.grad(loss, leaves, materialize_grads=True)]


def check_random_stack(backend, cell, seed, device="cpu", input_kind=None, small=False, tolerance=2e-4):
    """Compare outputs, final states and every gradient with the reference in float64, on a case drawn from `seed`."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    hidden_size = rng.choice([5, 16, 19] if small else [5, 8, 16, 19, 33, 70])
    input_size = rng.choice([2, 6, 31] if small else [2, 6, 31, 200])
    batch_size, max_length = rng.choice([(1, 1), (3, 1), (1, 6), (4, 7), *([] if small else [(13, 9), (110, 6)])])
    is_ragged = rng.random() < 0.7
    layout = create_layout([rng.randint(1, max_length) if is_ragged else max_length for _ in range(batch_size)])
    input_kind = input_kind or rng.choice(["features", "features", "table", "one-hot"])
    bias = input_kind != "features" or rng.random() < 0.8
    stack = create_stack(cell, input_size, hidden_size, rng.choice([1, 2]), rng.choice([1, 2]), bias)
    values = torch.randn(layout.token_count if input_kind == "features" else 11, input_size)
    ids = torch.randint(11 if input_kind == "table" else input_size, (layout.token_count,))
    state = torch.rand(len(stack.weights), cell.states, batch_size, hidden_size) if rng.random() < 0.6 else None

    def run(backend, device, dtype):
        leaves = []

        def convert_tensor(tensor):
            if tensor is None:
                return None
            leaves.append(tensor.detach().to(device, dtype).requires_grad_())
            return leaves[-1]

        weights = [LayerWeights(*map(convert_tensor, layer)) for layer in stack.weights]
        if input_kind == "one-hot":
            inputs = TokenLookup(ids.to(device), input_size)
        else:
            inputs = (
                convert_tensor(values)
                if input_kind == "features"
                else TokenLookup(ids.to(device), 11, convert_tensor(values))
            )
        if dtype is torch.float64 and input_kind != "features":
            inputs = inputs.to_dense().double()
        converted = RecurrentStack(cell, weights, stack.direction_count)
        return compute_results(backend.run_recurrent(converted, inputs, layout, convert_tensor(state)), leaves)

    assert_relative_close(run(backend, device, torch.float32), run(ReferenceBackend(), "cpu", torch.float64), tolerance)

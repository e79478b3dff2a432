"""Random cases on which the kernels must agree with the reference backend. Subprocesses import them too."""

import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import torch
from torch.nn import functional

from rnnlab import cells
from rnnlab.backends.base import LayerWeights, RecurrentStack
from rnnlab.backends.packing import PackedLayout, TokenLookup, to_dense
from rnnlab.backends.registry import get_backend

FUSED = get_backend("fused")
REFERENCE = get_backend("loop")


def start_python(code, **environment):
    """Start an interpreter that runs `code` with this module's names imported."""
    environment = os.environ | environment | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen([sys.executable, "-c", f"from {__name__} import *\n{code}"], env=environment)


@contextmanager
def use_threads(count):
    """Set PyTorch's thread count."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def create_layout(rng, batch_size, max_length):
    """Return a ragged layout."""
    return PackedLayout.from_lengths(np.sort(rng.integers(1, max_length + 1, batch_size))[::-1].copy())


def create_stack(cell, input_size, hidden_size, layer_count=2, direction_count=2):
    """Return layers of `cell` with random weights that require gradients."""
    weights = []
    for index in range(layer_count * direction_count):
        layer_input_size = input_size if index < direction_count else direction_count * hidden_size
        gate_size = cell.gates * hidden_size
        shapes = [(gate_size, layer_input_size), (gate_size, hidden_size), (gate_size,), (gate_size,)]
        weights.append(LayerWeights(*((torch.randn(shape) * hidden_size**-0.5).requires_grad_() for shape in shapes)))
    return RecurrentStack(cell, weights, direction_count)


def assert_relatively_close(actual, expected, tolerance=1e-4):
    """Compare two lists of tensors by the norm of each difference."""
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        assert actual_tensor.shape == expected_tensor.shape
        assert (actual_tensor.to_dense() - expected_tensor).norm() <= tolerance * expected_tensor.norm()


def check_recurrent(cell, source, layout, input_size, hidden_size, direction_count=2, backend=FUSED, tolerance=1e-4):
    """Compare outputs, final state and all gradients. `source` is `features`, `table` or `one-hot`."""
    stack = create_stack(cell, input_size, hidden_size, direction_count=direction_count)
    state = torch.randn(len(stack.weights), cell.states, layout.batch_size, hidden_size).mul(0.3).requires_grad_()
    leaves = [state, *(tensor for weights in stack.weights for tensor in weights[:4])]
    if source == "one-hot":
        inputs = TokenLookup(torch.randint(input_size, (layout.token_count,)), input_size)
    else:
        leaves.append(torch.randn(layout.token_count, input_size).mul(0.3).requires_grad_())
        ids = torch.randint(layout.token_count, (layout.token_count,))
        inputs = leaves[-1] if source == "features" else TokenLookup(ids, layout.token_count, leaves[-1])
    results = []
    for outputs, final_state in (
        backend.run_recurrent(stack, inputs, layout, state),
        REFERENCE.run_recurrent(stack, to_dense(inputs), layout, state),
    ):
        grads = torch.autograd.grad(outputs.sin().sum() + final_state.cos().sum(), leaves)
        results.append([outputs, final_state, *grads])
    assert_relatively_close(*results, tolerance)


def check_random_recurrent(seed, backend=FUSED, tolerance=1e-4):
    """Run `check_recurrent` on a cell and sizes that `seed` selects. The largest share each step's columns."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    cell = (cells.lstm, cells.gru, cells.tanh)[seed % 3]
    source = ("features", "table", "one-hot")[seed // 3 % 3]
    input_size, hidden_size = np.exp(rng.uniform(0, np.log(150), 2)).astype(int).tolist()
    if seed % 6 == 0:
        hidden_size = 217
    layout = create_layout(rng, int(np.exp(rng.uniform(0, np.log(90)))), max_length=19)
    check_recurrent(cell, source, layout, input_size, hidden_size, 1 + seed % 2, backend, tolerance)


def check_surrounding_operations(seed):
    """Compare an embedding, a linear map and pooling in sequence, with their gradients."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    layout = create_layout(rng, 30, max_length=39)
    input_size, output_size = rng.integers(30, 300, 2).tolist()
    shapes = ((900, input_size), (output_size, input_size), (output_size,))
    table, weight, bias = leaves = [torch.randn(shape, requires_grad=True) for shape in shapes]
    ids = torch.randint(900, (layout.token_count, 3))
    mode = ("mean_max", "sum", "max", "mean")[seed % 4]
    actual = FUSED.pool(FUSED.linear(FUSED.embed(table, ids, sparse=seed % 3 == 0), weight, bias), layout, mode)
    expected = REFERENCE.pool(functional.linear(table[ids].sum(1), weight, bias), layout, mode)
    results = [[pooled, *torch.autograd.grad(pooled.square().mean(), leaves)] for pooled in (actual, expected)]
    assert_relatively_close(*results)

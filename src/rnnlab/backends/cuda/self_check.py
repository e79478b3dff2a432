"""Compare the compiled kernels and the first graph with plain torch, on the user's own GPU, before relying on them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rnnlab.backends.base import LayerWeights, RecurrentStack
from rnnlab.backends.cuda.precision import disable_tf32
from rnnlab.backends.packing import PackedLayout
from rnnlab.backends.reference import run_stack
from rnnlab.errors import RunError

StackFunction = Callable[[RecurrentStack, Tensor, PackedLayout, Tensor], tuple[Tensor, Tensor]]

_TOLERANCE = 1e-2  # relative to a tensor's norm; rounding stays far below it
_ABSOLUTE_TOLERANCE = 1e-4
_LENGTHS = (3, 2, 1)
_INPUT_SIZE = 4


def require_close(subject: str, actual: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    """Raise `RunError` unless each tensor of `actual` matches its counterpart wherever that is finite."""
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        is_finite = expected_tensor.isfinite()
        error = float((actual_tensor - expected_tensor).where(is_finite, 0).double().norm())
        bound = _TOLERANCE * float(expected_tensor.where(is_finite, 0).double().norm()) + _ABSOLUTE_TOLERANCE
        if not error <= bound:
            raise RunError(
                f"model.engine=fused failed its self-check on {actual_tensor.device}: the error of {subject} "
                f"({error:.2g}) must be at most {bound:.2g}. Use model.engine=auto."
            )


def check_kernels(run_kernels: StackFunction, stack: RecurrentStack) -> None:
    """Compare `run_kernels` with the float64 reference, forward and backward, on a random layer shaped as `stack`'s."""
    cell = stack.cell
    hidden_size = stack.hidden_size
    first_weights = stack.weights[0]
    layout = PackedLayout.from_lengths(np.array(_LENGTHS, np.int64))

    def compute_results(run: StackFunction, dtype: torch.dtype) -> list[Tensor]:
        generator = torch.Generator().manual_seed(0)  # leaves the run's random state untouched
        leaves: list[Tensor] = []

        def draw_values(*shape: int) -> Tensor:
            return torch.rand(shape, generator=generator).to(first_weights.weight_ih.device, dtype)

        def add_leaf(values: Tensor) -> Tensor:
            leaves.append(values.detach().to(dtype, copy=True).requires_grad_())
            return leaves[-1]

        def draw_matrix(block_count: int, column_count: int) -> Tensor:
            return add_leaf((draw_values(block_count * hidden_size, column_count) - 0.5) * 2 * column_count**-0.5)

        weights = [
            LayerWeights(
                draw_matrix(cell.gates, _INPUT_SIZE),
                draw_matrix(cell.recurrent_blocks, hidden_size) if cell.recurrent_blocks else None,
                *(None if vector is None else add_leaf(vector) for vector in first_weights[2:]),
            )
            for _ in range(stack.direction_count)
        ]
        inputs = add_leaf(draw_values(layout.token_count, _INPUT_SIZE))
        state = add_leaf(draw_values(stack.direction_count, cell.states, layout.batch_size, hidden_size))
        results = run(replace(stack, weights=weights, dropout=0), inputs, layout, state)
        grad_results = [draw_values(*result.shape) for result in results]
        grads = torch.autograd.grad(results, leaves, grad_results, allow_unused=True, materialize_grads=True)
        return [tensor.detach() for tensor in (*results, *grads)]

    with torch.inference_mode(False), torch.enable_grad(), disable_tf32():
        actual = compute_results(run_kernels, torch.float32)
        require_close(f"the kernels of {cell.name}", actual, compute_results(run_stack, torch.float64))

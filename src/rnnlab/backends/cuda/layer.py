"""One recurrent layer, both directions at once, as autograd functions."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx, once_differentiable

from rnnlab.backends.base import RecurrentStack
from rnnlab.backends.cuda.embedding import look_up_rows
from rnnlab.backends.cuda.precision import use_cudnn_precision
from rnnlab.backends.cuda.recurrence import Recurrence
from rnnlab.backends.packing import PackedLayout, TokenLookup, to_dense


class _Context(FunctionCtx):
    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]
    recurrence: Recurrence


class _InputProjection(torch.autograd.Function):
    """`inputs @ weight.T`, at cuDNN's precision in both passes."""

    @staticmethod
    def forward(ctx: _Context, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        with use_cudnn_precision():
            return inputs @ weight.T

    @staticmethod
    @once_differentiable
    def backward(ctx: _Context, grad_x: Tensor) -> tuple[Tensor | None, Tensor]:
        inputs, weight = ctx.saved_tensors
        with use_cudnn_precision():
            return grad_x @ weight if ctx.needs_input_grad[0] else None, grad_x.T @ inputs


class _RecurrenceFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: _Context,
        x: Tensor,
        weight: Tensor | None,
        parameters: Tensor,
        initial_state: Tensor | None,
        recurrence: Recurrence,
        saves: bool,
    ) -> tuple[Tensor, Tensor]:
        output, final_state, saved = recurrence.run_forward(x, weight, parameters, initial_state, saves)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(saved, weight, parameters)  # type: ignore[arg-type]  # None is allowed
        ctx.recurrence = recurrence
        return output, final_state

    @staticmethod
    @once_differentiable
    def backward(
        ctx: _Context, grad_output: Tensor | None, grad_final_state: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        saved, weight, parameters = ctx.saved_tensors
        grads = ctx.recurrence.run_backward(saved, weight, parameters, grad_output, grad_final_state)
        grad_initial_state = grads.initial_state if ctx.needs_input_grad[3] else None
        return grads.x, grads.weight, grads.parameters, grad_initial_state, None, None


def run_layer(
    recurrence: Recurrence,
    layer: RecurrentStack,
    inputs: Tensor | TokenLookup,
    layout: PackedLayout,
    initial_state: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Return the outputs and the final state of `layer`. The kernels trust their sizes, so this checks them."""
    cell = layer.cell
    hidden_size = layer.hidden_size
    weight_ih = _concatenate_directions([weights.weight_ih for weights in layer.weights])
    if isinstance(inputs, TokenLookup) and inputs.table is None:  # a one-hot vector selects a column
        x = look_up_rows(weight_ih.T, inputs.ids)
    else:
        x = _InputProjection.apply(to_dense(inputs).float(), weight_ih)
    _check_tensor("the projected inputs", x, (layout.token_count, layer.direction_count * cell.gates * hidden_size))

    weight_hh = None
    if cell.recurrent_blocks:
        blocks = [weights.weight_hh for weights in layer.weights if weights.weight_hh is not None]
        weight_hh = _concatenate_directions(blocks).unflatten(0, (layer.direction_count, -1))
        _check_tensor("weight_hh", weight_hh, (layer.direction_count, cell.recurrent_blocks * hidden_size, hidden_size))
    if initial_state is not None:
        initial_state = initial_state.float()
        _check_tensor("initial_state", initial_state, recurrence.state_shape)
    results: tuple[Tensor, Tensor] = _RecurrenceFunction.apply(
        x.contiguous(), weight_hh, _gather_parameters(layer), initial_state, recurrence, torch.is_grad_enabled()
    )
    return results


def _gather_parameters(layer: RecurrentStack) -> Tensor:
    """Return (directions, vectors, hidden): `bias_ih`, `bias_hh` and the cell's parameters. A missing bias is zero."""
    row_counts = (layer.cell.gates, layer.cell.recurrent_blocks, layer.cell.parameter_rows)
    create_zeros = layer.weights[0].weight_ih.new_zeros
    pieces = []
    for weights in layer.weights:
        tensors = (weights.bias_ih, weights.bias_hh, weights.cell_parameters)
        for tensor, row_count in zip(tensors, row_counts, strict=True):
            if row_count:
                shape = (row_count, layer.hidden_size)
                pieces.append(create_zeros(shape) if tensor is None else tensor.reshape(shape))
    return torch.cat(pieces).float().view(layer.direction_count, -1, layer.hidden_size)


def _concatenate_directions(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat(list(tensors)) if len(tensors) > 1 else tensors[0]


def _check_tensor(name: str, tensor: Tensor, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape or tensor.dtype != torch.float32:
        raise RuntimeError(f"{name}: expected float32 of shape {shape}, got {tensor.dtype} of {tuple(tensor.shape)}")

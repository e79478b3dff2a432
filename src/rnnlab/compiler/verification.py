"""Compare a traced cell with its own code.

A proxy can't observe everything: `torch.no_grad()`, an `isinstance` test or a random number leaves no trace in the
graph. Running both on the same random tensors detects such a difference.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from rnnlab.cells import Cell
from rnnlab.compiler.ir import Node, Op, UntraceableError, evaluate_nodes

if TYPE_CHECKING:
    from rnnlab.compiler.tracer import TracedCell

_SHAPE = (4, 6)  # (batch, hidden)
_TOLERANCE = 1e-2  # far above float32's rounding, which the graph's other order of operations changes


def interpret_graph(
    nodes: Sequence[Node], known: Mapping[int, Tensor], blocks: Sequence[Tensor]
) -> Callable[[int], Tensor]:
    """Return a function from a node's index to its value. `known` are (batch, hidden); `blocks` are the products'."""
    template = next(iter(known.values()))

    def emit(node: Node, operands: list[Tensor]) -> Tensor:
        match node.op:
            case Op.CONSTANT:
                return torch.ones_like(template) * node.value
            case Op.HIDDEN_SIZE:
                return torch.full_like(template, template.shape[1])
            case Op.SELECT_LE:
                return torch.where(operands[0] <= operands[1], operands[2], operands[3])
            case Op.SOFTPLUS:
                return functional.softplus(operands[0], threshold=80)
            case Op.MEAN:
                return operands[0].mean(1, keepdim=True).expand_as(template)
            case Op.PRODUCT:
                return operands[0] @ blocks[int(node.value)].t()
            case Op.PRODUCT_TRANSPOSED:
                return operands[0] @ blocks[int(node.value)]
        result: Tensor = getattr(torch, node.op.value)(*operands)
        return result

    return evaluate_nodes(nodes, known, emit)


def verify_trace(cell: Cell, traced: TracedCell) -> None:
    """Raise `UntraceableError` unless the new state and the gradients in `traced` are those of `cell.step`."""
    generator = torch.Generator().manual_seed(0)

    def create_inputs(count: int, shape: Sequence[int] = _SHAPE) -> list[Tensor]:
        return [torch.randn(shape, generator=generator, device="cpu", requires_grad=True) for _ in range(count)]

    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        x = create_inputs(cell.gates)
        h = create_inputs(cell.recurrent_gates)
        state = create_inputs(cell.states)
        parameters = create_inputs(cell.parameter_rows, _SHAPE[1:])
        blocks = [block / _SHAPE[1] for block in create_inputs(cell.products, (_SHAPE[1], _SHAPE[1]))]
        grad_new_state = create_inputs(cell.states)
        inputs = [*x, *h, *state, *parameters]

        remaining_blocks = iter(blocks)
        arguments = cell.bind_arguments(parameters, lambda operand: operand @ next(remaining_blocks).t())
        with torch.random.fork_rng(devices=[]):
            new_state = cell.step(x, h, state, **arguments)
        loss = torch.stack([value * grad for value, grad in zip(new_state, grad_new_state, strict=True)]).sum()
        gradients = torch.autograd.grad(loss, inputs, materialize_grads=True)

        indices = (*traced.x, *traced.h, *traced.state, *traced.parameters, *traced.grad_new_state)
        known = {index: value.expand(_SHAPE) for index, value in zip(indices, inputs + grad_new_state, strict=True)}
        get_value = interpret_graph(traced.nodes, known, blocks)
        if not all(map(_is_close, map(get_value, traced.new_state), new_state)):
            raise UntraceableError("its graph computes another state than its code, as when it draws a random number")
        gradient_indices = (*traced.grad_x, *traced.grad_h, *traced.grad_state, *traced.grad_parameters)
        if not all(map(_is_close, map(get_value, gradient_indices), gradients)):
            raise UntraceableError("its graph has another gradient than its code, as when it uses torch.no_grad")


def _is_close(actual: Tensor, expected: Tensor) -> bool:
    """Compare `actual`, summed to the shape of `expected`, where both are finite: inputs may be out of domain."""
    actual = actual.sum_to_size(expected.shape)
    is_finite = actual.isfinite() & expected.isfinite()
    return torch.allclose(actual[is_finite], expected[is_finite], rtol=_TOLERANCE, atol=_TOLERANCE)

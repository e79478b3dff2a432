"""Elementwise functions, and concatenation."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rnnlab.backends.cpu.kernels.pointwise import PointwiseArgs, create_pointwise_kernel
from rnnlab.backends.cpu.operations.base import Context, Gradient, Operation, get_work, record_copy
from rnnlab.backends.cpu.runtime.buffers import Buffer
from rnnlab.backends.cpu.runtime.plan import Plan
from rnnlab.compiler.autodiff import compute_gradients
from rnnlab.compiler.ir import Graph, Node, Op, UntraceableError
from rnnlab.compiler.proxy import Proxy, create_inputs

MAX_OPERAND_COUNT = len(PointwiseArgs._fields) - 1  # the backward pass also reads the output's gradient


@dataclass(frozen=True)
class Pointwise(Operation):
    """(*operands, all of one shape) → an elementwise function of them. Node 0 is the output's gradient."""

    nodes: tuple[Node, ...]
    output: int
    grad_operands: tuple[int | None, ...]

    @staticmethod
    def from_function(function: Callable[..., Proxy], operand_count: int) -> "Pointwise":
        """Trace and differentiate `function`."""
        graph = Graph()
        grad_output, *operands = create_inputs(graph, 1 + operand_count)
        output = function(*operands)
        if operand_count > MAX_OPERAND_COUNT or any(node.op in (Op.MEAN, Op.HIDDEN_SIZE) for node in graph.nodes):
            raise UntraceableError(f"it isn't an elementwise function of at most {MAX_OPERAND_COUNT} tensors")
        gradients = compute_gradients([output], [grad_output])
        grads = [gradients[operand.index].index if operand.index in gradients else None for operand in operands]
        return Pointwise(tuple(graph.nodes), output.index, tuple(grads))

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        return [self._add_call(ctx.plan, self.output, [None, *ctx.inputs])]

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        grads: list[Gradient] = []
        for node, is_needed in zip(self.grad_operands, ctx.needs_grad, strict=True):
            if node is None or not is_needed:
                grads.append(None)
            else:
                grads.append(self._add_call(ctx.plan, node, [*grad_outputs, *ctx.inputs]) if node else grad_outputs[0])
        return grads

    def _add_call(self, plan: Plan, output: int, inputs: Sequence[Buffer | None]) -> Buffer:
        buffers = {node: buffer for node, buffer in enumerate(inputs) if buffer is not None}
        out = plan.allocate(*buffers[1].shape)
        plan.add_call(
            create_pointwise_kernel(self.nodes, tuple(buffers), output),
            get_work(out),
            arrays=dict.fromkeys(PointwiseArgs._fields)
            | dict(zip(PointwiseArgs._fields, buffers.values(), strict=False)),
            out=out,
            row_count=out.rows,
            column_count=out.columns,
        )
        return out


@functools.cache
def _get_addition() -> Pointwise:
    return Pointwise.from_function(lambda a, b: a + b, 2)


def record_addition(plan: Plan, a: Buffer, b: Buffer) -> Buffer:
    """Add a call that computes `a + b`, and return the result."""
    return _get_addition().forward(Context(plan, [a, b], [False, False]))[0]


@dataclass(frozen=True)
class Concatenation(Operation):
    """(*matrices with one row count) → the matrices side by side."""

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        sources = [ctx.get_input(index) for index in range(len(ctx.inputs))]
        out = ctx.plan.allocate(sources[0].rows, sum(source.columns for source in sources))
        for source, columns in zip(sources, self._split_columns(ctx, out), strict=True):
            record_copy(ctx.plan, columns, source)
        return [out]

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        assert grad_outputs[0] is not None
        return [
            record_copy(ctx.plan, ctx.plan.allocate(*columns.shape), columns) if is_needed else None
            for columns, is_needed in zip(self._split_columns(ctx, grad_outputs[0]), ctx.needs_grad, strict=True)
        ]

    def _split_columns(self, ctx: Context, matrix: Buffer) -> list[Buffer]:
        counts = [ctx.get_input(index).columns for index in range(len(ctx.inputs))]
        return [matrix.select_columns(sum(counts[:index]), count) for index, count in enumerate(counts)]

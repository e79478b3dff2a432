"""Linear maps, of vectors and of one-hot vectors."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rnnlab.backends.cpu.kernels.arrays import sum_rows, transpose_matrix
from rnnlab.backends.cpu.kernels.linear import MAX_UNPACKED_ROWS, linear_backward, linear_forward
from rnnlab.backends.cpu.kernels.panels import get_packed_size
from rnnlab.backends.cpu.kernels.weight_gradient import get_sums_size
from rnnlab.backends.cpu.operations.base import Context, Gradient, Operation, check_shape, get_work
from rnnlab.backends.cpu.runtime.buffers import Buffer, get_capacity
from rnnlab.backends.cpu.runtime.plan import Argument, Plan

MAX_CACHED_WEIGHTS = 160_000  # floats that one core's level-2 cache holds beside the activations


def describe_linear(weight: Buffer, bias: Buffer | None, panels: Buffer | None) -> dict[str, Argument]:
    """Return the fields of `LinearArgs`."""
    return {"weight": weight, "bias": bias, "input_size": weight.columns, "output_size": weight.rows, "panels": panels}


def allocate_like(plan: Plan, buffer: Buffer | None) -> Buffer | None:
    """Return an uninitialized buffer of the same shape, or None for None."""
    return None if buffer is None else plan.allocate(*buffer.shape)


def record_row_sum(plan: Plan, source: Buffer, out: Buffer) -> Buffer:
    """Add a call that sets `out` to the sum of the rows of `source`, and return `out`."""
    plan.add_call(
        sum_rows, get_work(source), out=out, source=source, row_count=source.rows, column_count=source.columns
    )
    return out


@dataclass(frozen=True)
class Linear(Operation):
    """(inputs, weight, bias or None) → `inputs @ weight.T + bias`, for (rows, input_size) inputs."""

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        plan = ctx.plan
        inputs = ctx.get_input(0)
        weight = ctx.get_input(1)
        check_shape("weight", weight, weight.rows, inputs.columns)
        check_shape("bias", ctx.inputs[2], weight.rows)
        row_count = get_capacity(inputs.rows)
        outputs = plan.allocate(inputs.rows, weight.rows)
        is_packed = row_count > MAX_UNPACKED_ROWS
        panels = plan.allocate_scratch(get_packed_size(weight.columns, int(weight.rows))) if is_packed else None
        plan.add_call(
            linear_forward,
            row_count * weight.capacity,
            linear=describe_linear(weight, ctx.inputs[2], panels),
            inputs=inputs,
            outputs=outputs,
            row_count=inputs.rows,
        )
        return [outputs]

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        plan = ctx.plan
        inputs = ctx.get_input(0)
        weight = ctx.get_input(1)
        grad_inputs = allocate_like(plan, inputs) if ctx.needs_grad[0] else None
        grad_weight = allocate_like(plan, weight)
        grad_bias = allocate_like(plan, ctx.inputs[2])
        panels = plan.allocate_scratch(get_packed_size(int(weight.rows), weight.columns))
        work = get_capacity(inputs.rows) * weight.capacity
        splits_rows = weight.capacity <= MAX_CACHED_WEIGHTS and get_capacity(inputs.rows) >= int(weight.rows)
        copy_count = plan.get_partition_count(work) if splits_rows else 1
        sums = plan.allocate_scratch(copy_count, get_sums_size(weight.columns, int(weight.rows)))
        plan.add_call(
            linear_backward,
            work,
            splits_rows=splits_rows,
            linear=describe_linear(weight, None, panels),
            grads={"weight": grad_weight, "bias": grad_bias, "sums": sums},
            inputs=inputs,
            grad_inputs=grad_inputs,
            grad_outputs=grad_outputs[0],
            row_count=inputs.rows,
        )
        return grad_inputs, grad_weight, grad_bias

    def run_reference(self, inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
        features, weight, bias = inputs
        assert features is not None and weight is not None
        return [torch.nn.functional.linear(features, weight, bias)]


@dataclass(frozen=True)
class OneHotProjection(Operation):
    """(weight, bias or None) → `weight.T + bias`: the result of a linear map for each one-hot vector."""

    def get_variable_inputs(self) -> Container[int]:
        return ()

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        check_shape("bias", ctx.inputs[1], ctx.get_input(0).rows)
        return [_record_transpose(ctx.plan, ctx.get_input(0), ctx.inputs[1])]

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        (grad_table,) = grad_outputs
        assert grad_table is not None
        grad_bias = allocate_like(ctx.plan, ctx.inputs[1])
        if grad_bias is not None:
            record_row_sum(ctx.plan, grad_table, grad_bias)
        return _record_transpose(ctx.plan, grad_table, None), grad_bias


def _record_transpose(plan: Plan, source: Buffer, bias: Buffer | None) -> Buffer:
    out = plan.allocate(source.columns, source.rows)
    plan.add_call(
        transpose_matrix,
        get_work(source),
        out=out,
        source=source,
        row_count=source.rows,
        column_count=source.columns,
        bias=bias,
    )
    return out

"""A linear map and its gradients: the projections of a recurrent layer, and a model's head."""

from typing import NamedTuple

from rnnlab.backends.cpu.codegen.builder import KernelBuilder
from rnnlab.backends.cpu.codegen.functions import subroutine
from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.threads import Partition, Span, ThreadGroup
from rnnlab.backends.cpu.codegen.values import Floats, Int, Value
from rnnlab.backends.cpu.kernels.matmul import TILE_ROWS, Prefetch, ProductArgs, multiply
from rnnlab.backends.cpu.kernels.panels import pack_panels, pack_transposed_panels
from rnnlab.backends.cpu.kernels.weight_gradient import (
    GradientSums,
    LinearGradients,
    accumulate_gradient,
    finish_gradient,
)
from rnnlab.backends.cpu.runtime.kernel import Kernel

MAX_UNPACKED_ROWS = 3  # up to this many rows, packing the weight costs more than it saves
_UNPACKED_COLUMNS = 4  # dot products that run together, which hides the latency of their multiply-adds


class LinearArgs(NamedTuple):
    """The map `inputs @ weight.T + bias`."""

    weight: Floats  # (output_size, input_size)
    bias: Floats  # may be null
    input_size: Int
    output_size: Int
    panels: Floats  # scratch for the packed weight; null to use the weight unpacked

    @property
    def weight_matrix(self) -> Matrix:
        """Return `weight` with its stride."""
        return Matrix(self.weight, self.input_size)


class Block(NamedTuple):
    """The rows and columns of a product's result that one thread computes, and what it prefetches meanwhile."""

    rows: Span
    columns: Span
    workspace: Floats
    prefetch: Prefetch
    is_descending: Int  # an unpacked weight's order. If repeated products alternate it, each starts on cached rows.

    @staticmethod
    def split(partition: Partition, row_count: Value, column_count: Value) -> "Block":
        """Return this partition's block: some rows if there are more of them than of columns, or else some columns."""
        builder = row_count.builder
        splits_rows = (row_count >= partition.total * (4 * TILE_ROWS)) & (row_count * 4 >= column_count)
        rows = Span.select(splits_rows, partition.split(row_count), Span.up_to(row_count))
        columns = Span.select(splits_rows, Span.up_to(column_count), partition.split(column_count, builder.lanes))
        zero = builder.constant(0)
        return Block(rows, columns, partition.workspace, Prefetch(partition.workspace, zero), is_descending=zero)

    def multiply(self, out: Matrix, addend: Matrix, left: Matrix, panels: Floats, depth: Value) -> None:
        """Set this block of `out` to `addend + left @ panels`."""
        top = self.rows.start
        product = ProductArgs(out.offset(top), addend.offset(top), self.rows.size, panels, self.columns, self.prefetch)
        multiply(depth.builder, product, left.offset(top), depth, self.workspace)


def pack_for_forward(builder: KernelBuilder, partition: Partition, linear: LinearArgs) -> None:
    """Pack this partition's columns of `weight.T`, if there are panels."""
    with builder.if_then(linear.panels.exists):
        columns = partition.split(linear.output_size, builder.lanes)
        pack_transposed_panels(builder, linear.panels, linear.weight_matrix, linear.input_size, columns)


def pack_for_backward(builder: KernelBuilder, partition: Partition, linear: LinearArgs) -> None:
    """Pack this partition's columns of `weight`."""
    columns = partition.split(linear.input_size, builder.lanes)
    pack_panels(builder, linear.panels, linear.weight_matrix, linear.output_size, columns)


@subroutine
def project(builder: KernelBuilder, block: Block, linear: LinearArgs, outputs: Matrix, inputs: Matrix) -> None:
    """Set `block` of `outputs` to `linear(inputs)`."""
    for is_packed in builder.branch(linear.panels.exists):
        if is_packed:
            block.multiply(outputs, Matrix.repeat_row(linear.bias), inputs, linear.panels, linear.input_size)
        else:
            _project_unpacked(builder, block, linear, outputs, inputs)


def _project_unpacked(
    builder: KernelBuilder, block: Block, linear: LinearArgs, outputs: Matrix, inputs: Matrix
) -> None:
    start, stop = block.columns
    with (
        builder.loop_blocks(0, block.columns.size, _UNPACKED_COLUMNS) as (offset, size),
        builder.loop(*block.rows) as row,
    ):
        first_column = builder.select(block.is_descending > 0, stop - offset - size, start + offset)
        columns = [first_column + (size - 1).minimum(index) for index in range(_UNPACKED_COLUMNS)]
        weight_rows = [linear.weight_matrix.at(column) for column in columns]
        input_row = inputs.at(row)
        sums = [builder.variable(builder.zeros) for _ in columns]
        for k, count in builder.loop_vectors(0, linear.input_size):
            values = (input_row + k).load(count)
            for products, weight_row in zip(sums, weight_rows, strict=True):
                products.value += values * (weight_row + k).load(count)
        for products, column in zip(sums, columns, strict=True):
            total = builder.variable(products.value.sum())
            with builder.if_then(linear.bias.exists):
                total.value += linear.bias[column]
            outputs.at(row, column)[0] = total.value


def backpropagate(
    block: Block, linear: LinearArgs, grad_inputs: Matrix, grad_outputs: Matrix, accumulates: Value
) -> None:
    """Set `block` of `grad_inputs` to `grad_outputs @ weight`, or add that if the condition `accumulates` holds."""
    block.multiply(grad_inputs, grad_inputs.keep_if(accumulates), grad_outputs, linear.panels, linear.output_size)


@Kernel
def linear_forward(group: ThreadGroup, linear: LinearArgs, inputs: Matrix, outputs: Matrix, row_count: Int) -> None:
    """Set `outputs` to `linear(inputs)`."""
    with group.parallel_region() as partition:
        pack_for_forward(group.builder, partition, linear)
    with group.parallel_region() as partition:
        project(group.builder, Block.split(partition, row_count, linear.output_size), linear, outputs, inputs)


@Kernel
def linear_backward(
    group: ThreadGroup,
    linear: LinearArgs,
    grads: LinearGradients,
    splits_rows: Int,  # if set, each partition has its own `grads.sums` for its rows
    inputs: Matrix,
    grad_inputs: Matrix,
    grad_outputs: Matrix,
    row_count: Int,
) -> None:
    """Set `grads` and, unless it is absent, `grad_inputs`."""
    builder = group.builder
    zero = builder.constant(0)
    sums = GradientSums(grads.sums, linear.input_size, linear.output_size)
    with group.parallel_region() as partition:
        rows = Span.select(splits_rows > 0, partition.split(row_count), Span.up_to(row_count))
        partition_columns = partition.split(linear.output_size, builder.lanes)
        columns = Span.select(splits_rows > 0, Span.up_to(linear.output_size), partition_columns)
        local_sums = sums.get_copy(builder.select(splits_rows > 0, partition.number, 0))
        local_sums.clear(columns)
        operands = (grad_outputs.offset(rows.start), inputs.offset(rows.start))
        accumulate_gradient(builder, local_sums, columns, *operands, rows.size, partition.workspace)
        with builder.if_then(grad_inputs.exists):
            pack_for_backward(builder, partition, linear)
    with group.parallel_region() as partition:
        copy_count = builder.select(splits_rows > 0, partition.total, 1)
        finish_gradient(builder, partition, grads.weight, grads.bias, sums, copy_count)
        with builder.if_then(grad_inputs.exists):
            backpropagate(
                Block.split(partition, row_count, linear.input_size), linear, grad_inputs, grad_outputs, zero > 0
            )

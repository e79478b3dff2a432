"""Filling, copying, transposing and summing matrices."""

from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.threads import ThreadGroup
from rnnlab.backends.cpu.codegen.values import Float, Floats, Int
from rnnlab.backends.cpu.kernels.panels import transpose_tile
from rnnlab.backends.cpu.runtime.kernel import Kernel, link_kernels


@Kernel
def fill_array(group: ThreadGroup, out: Floats, row_count: Int, column_count: Int, value: Float) -> None:
    """Set every element of `out` to `value`."""
    builder = group.builder
    with group.parallel_region() as partition:
        for index, count in builder.loop_vectors(*partition.split(row_count * column_count, builder.lanes)):
            (out + index).store(value.broadcast(), count)


@Kernel
def copy_matrix(group: ThreadGroup, out: Matrix, source: Matrix, row_count: Int, column_count: Int) -> None:
    """Copy `source` to `out`."""
    builder = group.builder
    with group.parallel_region() as partition, builder.loop(*partition.split(row_count)) as row:
        for column, count in builder.loop_vectors(0, column_count):
            out.at(row, column).store(source.at(row, column).load(count), count)


@Kernel
def transpose_matrix(
    group: ThreadGroup, out: Matrix, source: Matrix, row_count: Int, column_count: Int, bias: Floats
) -> None:
    """Set `out` to `source.T + bias`, for a (row_count, column_count) `source`. `bias` may be null."""
    builder = group.builder
    lanes = builder.lanes
    with (
        group.parallel_region() as partition,
        builder.loop_blocks(*partition.split(row_count, lanes), lanes) as (top, height),
    ):
        with builder.loop_blocks(0, column_count, lanes) as (left, width):
            tile = transpose_tile(
                [source.at(top + (height - 1).minimum(row), left).load(width) for row in range(lanes)]
            )
            for row, vector in enumerate(tile):
                with builder.if_then(width > row):
                    total = builder.variable(vector)
                    with builder.if_then(bias.exists):
                        total.value += (bias + top).load(height)
                    out.at(left + row, top).store(total.value, height)


@Kernel
def sum_rows(group: ThreadGroup, out: Floats, source: Matrix, row_count: Int, column_count: Int) -> None:
    """Set `out`, (column_count,), to the sum of the rows of `source`."""
    builder = group.builder
    with group.parallel_region() as partition:
        columns = partition.split(column_count, builder.lanes)
        for column, count in builder.loop_vectors(*columns):
            (out + column).store(builder.zeros, count)
        with builder.loop(0, row_count) as row:
            for column, count in builder.loop_vectors(*columns):
                (out + column).accumulate(source.at(row, column).load(count), count)


link_kernels(fill_array, copy_matrix, sum_rows)

"""The gradient of a linear map's weight and bias.

It is summed as `inputs.T @ grad_outputs` in packed panels, with the bias as one more row, and transposed once at the
end. In that form the tiles are full however few inputs there are, and the sums are read and written in order.
"""

from typing import NamedTuple

from rnnlab.backends.cpu.codegen.builder import KernelBuilder
from rnnlab.backends.cpu.codegen.functions import subroutine
from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.threads import Partition, Span
from rnnlab.backends.cpu.codegen.values import Floats, Int, Pointer, Value
from rnnlab.backends.cpu.kernels.matmul import Prefetch, ProductArgs, multiply_transposed
from rnnlab.backends.cpu.kernels.panels import (
    MAX_PANEL_WIDTH,
    SizeT,
    count_words,
    get_packed_size,
    get_panel_width,
    load_column_words,
    locate_in_panels,
    loop_panels,
    transpose_tile,
)
from rnnlab.backends.cpu.runtime.allocator import CACHE_LINE_FLOATS

_BLOCK_ROWS = 128
_BLOCK_INPUTS = 384


def get_sums_size(input_size: SizeT, output_size: SizeT) -> SizeT:
    """Return the number of floats in one copy of a map's `GradientSums`."""
    return get_packed_size(input_size + 1, output_size)


class LinearGradients(NamedTuple):
    """Where the gradients of a linear map are written."""

    weight: Floats
    bias: Floats  # may be null
    sums: Floats  # scratch for the copies of its `GradientSums`


class GradientSums(NamedTuple):
    """The panels of an (input_size + 1, output_size) matrix, and of further copies after it."""

    panels: Floats
    input_size: Int
    output_size: Int

    def get_copy(self, index: Value) -> "GradientSums":
        """Return copy `index`."""
        return self._replace(panels=self.panels + index * get_sums_size(self.input_size, self.output_size))

    def at(self, row: Value | int, column: Value) -> Pointer:
        """Return the address of an element."""
        return locate_in_panels(self.panels, self.input_size + 1, row, column)

    def clear(self, columns: Span) -> None:
        """Set `columns` to zero."""
        builder = self.panels.builder
        with loop_panels(builder, columns) as (first_column, column_count), builder.loop(0, self.input_size + 1) as row:
            with builder.loop(0, column_count, builder.lanes) as column:
                (self.at(row, first_column) + column).store(builder.zeros)


@subroutine
def accumulate_gradient(
    builder: KernelBuilder,
    sums: GradientSums,
    columns: Span,
    grad_outputs: Matrix,
    inputs: Matrix,
    row_count: Int,
    workspace: Floats,
) -> None:
    """Add the contribution of `row_count` rows to `columns` of `sums`."""
    width = builder.constant(get_panel_width(builder))
    panel = Matrix(workspace, width)
    with builder.loop_blocks(0, builder.select(columns.size > 0, row_count, 0), _BLOCK_ROWS) as (first_row, depth):
        word_count = count_words(depth)
        with builder.loop_blocks(0, sums.input_size, _BLOCK_INPUTS) as (first_input, input_count):
            stride = (input_count.ceil_divide(CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS  # it uses every cache set
            left = Matrix(workspace + _BLOCK_ROWS * MAX_PANEL_WIDTH, stride)
            with builder.loop(0, word_count) as word:
                for column, count in builder.loop_vectors(0, input_count):
                    words, _ = load_column_words(inputs.offset(first_row, first_input), word, column, count, depth)
                    left.at(word, column).store(words)
            with loop_panels(builder, columns) as (column, column_count):
                bias_sums = sums.at(sums.input_size, column)
                source = grad_outputs.offset(first_row, column)
                _pack_and_sum(panel, bias_sums, first_input.equals(0), source, depth, column_count)
                out = Matrix(sums.at(first_input, column), width)
                whole_vectors = Span.up_to(column_count.ceil_divide(builder.lanes) * builder.lanes)
                next_sums = Prefetch(sums.at(first_input, column + width), input_count * width)
                product = ProductArgs(out, out, input_count, panel.data, whole_vectors, next_sums)
                multiply_transposed(builder, product, left, word_count)


def _pack_and_sum(
    panel: Matrix, bias_sums: Pointer, adds_bias: Value, source: Matrix, depth: Value, column_count: Value
) -> None:
    """Pack one panel of `source`. If the condition `adds_bias` holds, add the sum of its rows to `bias_sums`."""
    builder = depth.builder
    width = get_panel_width(builder)

    def pack_vectors(columns: list[Value], count: Value | None) -> None:
        totals = [builder.variable(builder.zeros) for _ in columns]
        with builder.loop(0, count_words(depth)) as word:
            for column, total in zip(columns, totals, strict=True):
                words, values = load_column_words(source, word, column, count, depth)
                panel.at(word, column).store(words)
                total.value += values
        with builder.if_then(adds_bias):
            for column, total in zip(columns, totals, strict=True):
                (bias_sums + column).accumulate(total.value)

    for is_full in builder.branch(column_count.equals(width)):
        if is_full:
            pack_vectors([builder.constant(column) for column in range(0, width, builder.lanes)], None)
        else:
            for column, count in builder.loop_vectors(0, column_count):
                pack_vectors([column], count)


@subroutine
def finish_gradient(
    builder: KernelBuilder, partition: Partition, weight: Floats, bias: Floats, sums: GradientSums, copy_count: Int
) -> None:
    """Write this partition's outputs of the gradients `weight` and `bias`, from the total of all copies of `sums`."""
    lanes = builder.lanes

    def add_copies(rows: list[Value], column: Value) -> list[Value]:
        totals = [builder.variable(builder.zeros) for _ in rows]
        with builder.loop(0, copy_count) as copy_index:
            for row, total in zip(rows, totals, strict=True):
                total.value += sums.get_copy(copy_index).at(row, column).load()
        return [total.value for total in totals]

    with builder.loop_blocks(*partition.split(sums.output_size, lanes), lanes) as (output, output_count):
        with builder.loop_blocks(0, sums.input_size, lanes) as (first_input, input_count):
            rows = [first_input + input_count.minimum(index) for index in range(lanes)]
            for index, vector in enumerate(transpose_tile(add_copies(rows, output))):
                with builder.if_then(output_count > index):
                    Matrix(weight, sums.input_size).at(output + index, first_input).store(vector, input_count)
        with builder.if_then(bias.exists):
            (bias + output).store(add_copies([sums.input_size], output)[0], output_count)

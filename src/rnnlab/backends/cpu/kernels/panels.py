"""The packed layout of a product's right-hand matrix: panels of columns, each as wide as a register tile.

An operand is stored as 32-bit words along the product's depth. In float32 a word is one value. In bfloat16 it is two:
in each block of 2 * lanes values, word k holds values k and k + lanes, so that packing needs no shuffle.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from rnnlab.backends.cpu.codegen.builder import KernelBuilder
from rnnlab.backends.cpu.codegen.functions import subroutine
from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.threads import Span
from rnnlab.backends.cpu.codegen.values import Floats, Int, Pointer, Value

SizeT = TypeVar("SizeT", int, Value)

MAX_PANEL_WIDTH = 64


def get_packed_size(depth: SizeT, column_count: SizeT) -> SizeT:
    """Return the number of floats that hold the panels of a (depth, column_count) matrix."""
    return depth * ((column_count + (MAX_PANEL_WIDTH - 1)) // MAX_PANEL_WIDTH * MAX_PANEL_WIDTH)


def get_panel_width(builder: KernelBuilder) -> int:
    """Return the number of columns in a panel."""
    return builder.lanes * builder.target.tile_vectors


def locate_in_panels(panels: Pointer, word_count: Value, word: Value | int, column: Value) -> Pointer:
    """Return the address of an element of `panels`, which are `word_count` deep."""
    width = get_panel_width(panels.builder)
    column_in_panel = column % width
    return panels + ((column - column_in_panel) * word_count + word * width + column_in_panel)


@contextmanager
def loop_panels(builder: KernelBuilder, columns: Span) -> Iterator[tuple[Value, Value]]:
    """Emit a loop over the first column and the column count of each panel's part of `columns`."""
    width = get_panel_width(builder)
    stop = builder.select(columns.size > 0, columns.stop, 0)
    with builder.loop(columns.start // width * width, stop, width) as panel_start:
        column = panel_start.maximum(columns.start)
        yield column, (panel_start + width).minimum(columns.stop) - column


def count_words(depth: Value) -> Value:
    """Return the number of words that hold `depth` values."""
    lanes = depth.builder.lanes
    if not depth.builder.target.uses_bfloat16:
        return depth
    return depth // (2 * lanes) * lanes + (depth % (2 * lanes)).minimum(lanes)


def _get_first_index(word: Value) -> Value:
    """Return the index of the first value in `word`."""
    return word + word // word.builder.lanes * word.builder.lanes if word.builder.target.uses_bfloat16 else word


def _round_to_bfloat16(vector: Value) -> Value:
    """Return integers whose upper halves are `vector` as bfloat16, rounded to nearest even."""
    bits = vector.convert("bitcast", vector.builder.int_vector)
    return bits + ((bits >> 16) & 1) + 0x7FFF


def _pair_bfloat16(low: Value, high: Value) -> Value:
    """Round two vectors to bfloat16, and return them as the two halves of one vector's words."""
    builder = low.builder
    low_bits, high_bits = map(_round_to_bfloat16, (low, high))
    return ((low_bits >> 16) | (high_bits & -0x10000)).convert("bitcast", builder.vector)


def load_row_words(row: Pointer, word: Value, depth: Value) -> Value:
    """Return the words from `word` on of a row of `depth` values. Past the row's end they are zero."""
    builder = row.builder
    index = _get_first_index(word)
    low = (row + index).load(depth - index)
    if not builder.target.uses_bfloat16:
        return low
    return _pair_bfloat16(low, (row + (index + builder.lanes)).load((depth - index - builder.lanes).maximum(0)))


def load_column_words(
    source: Matrix, word: Value, column: Value, count: Value | None, depth: Value
) -> tuple[Value, Value]:
    """Return word `word` of some columns of the (depth, any) `source`, and the sum of the values in each word."""
    builder = word.builder
    row = _get_first_index(word)
    low = source.at(row, column).load(count)
    if not builder.target.uses_bfloat16:
        return low, low
    high = builder.variable(builder.zeros)
    with builder.if_then(row + builder.lanes < depth):
        high.value = source.at(row + builder.lanes, column).load(count)
    return _pair_bfloat16(low, high.value), low + high.value


@subroutine
def pack_panels(builder: KernelBuilder, panels: Floats, source: Matrix, depth: Int, columns: Span) -> None:
    """Pack `columns` of the (depth, any) matrix `source`."""
    word_count = count_words(depth)
    with builder.loop(0, word_count) as word:
        for column, count in builder.loop_vectors(*columns):
            words, _ = load_column_words(source, word, column, count, depth)
            locate_in_panels(panels, word_count, word, column).store(words)


@subroutine
def pack_transposed_panels(builder: KernelBuilder, panels: Floats, source: Matrix, depth: Int, columns: Span) -> None:
    """Pack `columns` of the transpose of the (any, depth) matrix `source`."""
    word_count = count_words(depth)
    with builder.loop_blocks(*columns, builder.lanes) as (column, column_count):
        with builder.loop_blocks(0, word_count, builder.lanes) as (word, count):
            rows = [source.at(column + (column_count - 1).minimum(index)) for index in range(builder.lanes)]
            tile = transpose_tile([load_row_words(row, word, depth) for row in rows])
            for index, vector in enumerate(tile):
                with builder.if_then(count > index):
                    locate_in_panels(panels, word_count, word + index, column).store(vector)


def transpose_tile(tile: list[Value]) -> list[Value]:
    """Interleave the two halves of the rows log2(lanes) times, which transposes the square `tile`."""
    builder = tile[0].builder
    lanes = builder.lanes
    half = lanes // 2
    masks = [builder.int_vector([start + i // 2 + i % 2 * lanes for i in range(lanes)]) for start in (0, half)]
    for _ in range(lanes.bit_length() - 1):
        pairs = zip(tile[:half], tile[half:], strict=True)
        tile = [Value(builder, builder.ir.shuffle_vector(a.ir, b.ir, mask)) for a, b in pairs for mask in masks]
    return tile

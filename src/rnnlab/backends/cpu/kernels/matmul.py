"""Matrix products with packed panels, in tiles whose accumulators stay in registers."""

from dataclasses import dataclass
from typing import NamedTuple

from llvmlite import ir

from rnnlab.backends.cpu.codegen.builder import KernelBuilder
from rnnlab.backends.cpu.codegen.functions import subroutine
from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.threads import Span
from rnnlab.backends.cpu.codegen.values import BF16, I64, Floats, Int, Pointer, PointerVariable, Value, Variable
from rnnlab.backends.cpu.kernels.panels import (
    count_words,
    get_panel_width,
    load_row_words,
    locate_in_panels,
    loop_panels,
)
from rnnlab.backends.cpu.runtime.allocator import CACHE_LINE_FLOATS

TILE_ROWS = 6
_BLOCK_ROWS = 192  # a block of the left-hand matrix stays in the level-2 cache
_BLOCK_DEPTH = 256  # words; a panel's part of a block stays in the level-1 cache
_UNROLL = 4
_MIN_ACCUMULATORS = 8  # independent multiply-adds that hide their latency


class Prefetch(NamedTuple):
    """Floats that are needed next. A product requests them evenly while it computes, which hides their latency."""

    data: Floats
    size: Int


class ProductArgs(NamedTuple):
    """`columns` of `out = addend + left @ panels`, where `left` has `row_count` rows. An absent `addend` is zero."""

    out: Matrix
    addend: Matrix
    row_count: Int
    panels: Floats
    columns: Span
    prefetch: Prefetch


@subroutine
def multiply(builder: KernelBuilder, product: ProductArgs, left: Matrix, depth: Int, workspace: Floats) -> None:
    """Compute `product` for the float32 (rows, depth) matrix `left`."""
    word_count = count_words(depth)
    with builder.loop_blocks(0, product.row_count, _BLOCK_ROWS) as (top, height):
        with builder.loop_blocks(0, word_count, _BLOCK_DEPTH) as (first_word, block_depth):
            words = left.offset(top, first_word)
            if builder.target.uses_bfloat16:
                words = Matrix(workspace, builder.constant(_BLOCK_DEPTH + CACHE_LINE_FLOATS))
                with builder.loop(0, height) as row, builder.loop(0, block_depth, builder.lanes) as word:
                    words.at(row, word).store(load_row_words(left.at(top + row), first_word + word, depth))
            prefetch_start = product.prefetch.size * first_word // word_count
            block = ProductArgs(
                out=product.out.offset(top),
                addend=Matrix.select(first_word > 0, product.out, product.addend).offset(top),
                row_count=height,
                panels=product.panels + first_word * get_panel_width(builder),
                columns=product.columns,
                prefetch=Prefetch(
                    product.prefetch.data + prefetch_start, product.prefetch.size * block_depth // word_count
                ),
            )
            _multiply_block(block, words, block_depth, word_count, is_transposed=False)


@subroutine
def multiply_transposed(builder: KernelBuilder, product: ProductArgs, left: Matrix, word_count: Int) -> None:
    """Compute `product` for the transpose of `left`, which holds (word_count, rows) words, in whole vectors."""
    _multiply_block(product, left, word_count, word_count, is_transposed=True)


def _multiply_block(
    product: ProductArgs, left: Matrix, word_count: Value, panel_depth: Value, is_transposed: bool
) -> None:
    """Emit `product` over `word_count` words, of panels that are `panel_depth` words deep."""
    builder = word_count.builder
    width = get_panel_width(builder)
    tile_count = product.row_count.ceil_divide(TILE_ROWS)
    min_height = product.row_count // tile_count  # tiles of equal height, since a short tile is slow
    taller_count = product.row_count - min_height * tile_count
    iteration_count = tile_count * (product.columns.size // width) * (word_count // _UNROLL)
    prefetch_step = (product.prefetch.size // iteration_count.maximum(1) + 1).minimum(CACHE_LINE_FLOATS)
    prefetch_offset = builder.variable(builder.constant(0))
    zeros = Matrix(builder.allocate_floats(width), builder.constant(0))
    for offset in range(0, width, builder.lanes):
        (zeros.data + offset).store(builder.zeros)
    spill = Matrix(builder.allocate_floats(TILE_ROWS * width), builder.constant(width))
    with loop_panels(builder, product.columns) as (column, tile_n):
        panel = locate_in_panels(product.panels, panel_depth, 0, column)
        is_whole = (tile_n % builder.lanes).equals(0)  # if not, a tile goes through `spill`, so that it needs no masks
        with builder.loop(0, tile_count) as tile_index:
            row = tile_index * min_height + tile_index.minimum(taller_count)
            tile_m = min_height + (tile_index < taller_count).convert("zext", I64)
            out = product.out.offset(row, column)
            addend = Matrix.select(product.addend.exists, product.addend.offset(row, column), zeros)
            tile = _Tile(
                out=out if is_transposed else Matrix.select(is_whole, out, spill),
                addend=addend if is_transposed else Matrix.select(is_whole, addend, zeros),
                left=left.offset(0, row) if is_transposed else left.offset(row),
                is_transposed=is_transposed,
                panel=panel,
                word_count=word_count,
                prefetch_data=product.prefetch.data,
                prefetch_offset=prefetch_offset,
                prefetch_step=builder.select(product.prefetch.size > 0, prefetch_step, 0),
            )
            tile.dispatch_shape(tile_m, tile_n)
            if not is_transposed:
                with builder.if_then(~is_whole), builder.loop(0, tile_m) as i:
                    for j, count in builder.loop_vectors(0, tile_n):
                        out.at(i, j).store(spill.at(i, j).load() + addend.at(i, j).load(count), count)


@dataclass(frozen=True)
class _Tile:
    out: Matrix
    addend: Matrix
    left: Matrix
    is_transposed: bool
    panel: Pointer
    word_count: Value
    prefetch_data: Pointer
    prefetch_offset: Variable
    prefetch_step: Value

    def dispatch_shape(self, tile_m: Value, tile_n: Value) -> None:
        """Emit a loop for each shape of tile, and run the one for `tile_m` rows and `tile_n` columns."""
        builder = tile_m.builder
        vector_count = tile_n.ceil_divide(builder.lanes)
        for height in builder.switch(tile_m, range(1, TILE_ROWS + 1)):
            for vectors in builder.switch(vector_count, range(1, builder.target.tile_vectors + 1)):
                self._emit_shape(height, vectors)

    def _emit_shape(self, height: int, vector_count: int) -> None:
        builder = self.panel.builder
        elements = [(i, j * builder.lanes) for i in range(height) for j in range(vector_count)]
        is_full_width = vector_count == builder.target.tile_vectors
        set_count = min(_UNROLL, max(1, _MIN_ACCUMULATORS // len(elements))) if is_full_width else 1
        sum_sets = [{element: builder.variable(builder.zeros) for element in elements} for _ in range(set_count)]
        # Each pointer is advanced by the loop, so that every address in it is a register plus a constant.
        panel = builder.pointer_variable(self.panel)
        left_rows = [builder.pointer_variable(self.left.at(i)) for i in range(1 if self.is_transposed else height)]
        unrolled_count = self.word_count // _UNROLL if is_full_width else builder.constant(0)
        if is_full_width:
            for i, j in elements:
                if j % CACHE_LINE_FLOATS == 0:
                    self.out.at(i, j).prefetch(level=1)
            with builder.loop(0, unrolled_count):
                (self.prefetch_data + self.prefetch_offset.value).prefetch()
                self.prefetch_offset.value += self.prefetch_step
                self._accumulate_words([sum_sets[index % set_count] for index in range(_UNROLL)], panel, left_rows)
        with builder.loop(unrolled_count * _UNROLL, self.word_count):
            self._accumulate_words(sum_sets[:1], panel, left_rows)
        first_sums, *other_sums = sum_sets
        for i in range(height):
            addend_row = self.addend.at(i)
            out_row = self.out.at(i)
            for j in range(0, vector_count * builder.lanes, builder.lanes):
                total = sum((sums[i, j].value for sums in other_sums), first_sums[i, j].value)
                (out_row + j).store(total + (addend_row + j).load())

    def _accumulate_words(
        self, word_sums: list[dict[tuple[int, int], Variable]], panel: PointerVariable, left_rows: list[PointerVariable]
    ) -> None:
        """Add one word's products to each of `word_sums`, and advance the pointers past those words."""
        width = get_panel_width(self.panel.builder)
        for word, sums in enumerate(word_sums):
            right = {j: (panel.pointer + (word * width + j)).load() for i, j in sums if i == 0}
            for (i, j), total in sums.items():
                if j == 0:
                    left = (left_rows[0].pointer[i] if self.is_transposed else left_rows[i].pointer[word]).broadcast()
                total.value = _multiply_add(total.value, left, right[j])
            if self.is_transposed:
                left_rows[0].advance(self.left.stride)
        panel.advance(len(word_sums) * width)
        for row in [] if self.is_transposed else left_rows:
            row.advance(len(word_sums))


def _multiply_add(total: Value, left: Value, right: Value) -> Value:
    """Return `total` plus the products of the values in two vectors of words."""
    builder = total.builder
    target = builder.target
    if not target.uses_bfloat16:
        return total + left * right
    if intrinsic := target.bfloat16_dot_intrinsic:
        pair_vector = ir.VectorType(BF16, 2 * builder.lanes)
        return builder.call(
            intrinsic, builder.vector, total, *(words.convert("bitcast", pair_vector) for words in (left, right))
        )
    left_bits, right_bits = (words.convert("bitcast", builder.int_vector) for words in (left, right))
    for left_half, right_half in ((left_bits & -0x10000, right_bits & -0x10000), (left_bits << 16, right_bits << 16)):
        total += left_half.convert("bitcast", builder.vector) * right_half.convert("bitcast", builder.vector)
    return total

"""Rows of a table, summed over each token's features, and the gradient of that."""

from collections.abc import Iterator
from typing import NamedTuple

from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.threads import Span, ThreadGroup
from rnnlab.backends.cpu.codegen.values import F32, Int, Ints, Pointer, Value
from rnnlab.backends.cpu.runtime.allocator import CACHE_LINE_FLOATS
from rnnlab.backends.cpu.runtime.kernel import Kernel, link_kernels

_PREFETCH_TOKENS = 6


class EmbeddingArgs(NamedTuple):
    """A lookup. In the backward pass, `table` and `embeddings` hold their gradients."""

    table: Matrix  # (any, embedding_size)
    ids: Ints  # (token_count, feature_count)
    embeddings: Matrix  # (token_count, embedding_size)
    token_count: Int
    feature_count: Int
    embedding_size: Int

    def get_row(self, token: Value, feature: Value) -> Value:
        """Return the row of `table` for one feature of `token`."""
        return self.ids[token * self.feature_count + feature]

    def get_upcoming_row(self, token: Value) -> Value:
        """Return a row of `table` that a later token uses, to prefetch."""
        return self.ids[(token + _PREFETCH_TOKENS).minimum(self.token_count - 1) * self.feature_count]


@Kernel
def gather_rows(group: ThreadGroup, lookup: EmbeddingArgs) -> None:
    """Set each of `embeddings` to the sum of its token's rows of `table`."""
    builder = group.builder
    with group.parallel_region() as partition, builder.loop(*partition.split(lookup.token_count)) as token:
        upcoming_row = lookup.get_upcoming_row(token)
        for column, is_vector in _loop_columns(Span.up_to(lookup.embedding_size)):
            if is_vector:
                lookup.table.at(upcoming_row, column).prefetch()
            total = builder.variable(builder.constant(0, builder.vector if is_vector else F32))
            with builder.loop(0, lookup.feature_count) as feature:
                total.value += _load(lookup.table.at(lookup.get_row(token, feature), column), is_vector)
            _store(lookup.embeddings.at(token, column), total.value, is_vector)


@Kernel
def scatter_rows(group: ThreadGroup, lookup: EmbeddingArgs, row_count: Int) -> None:
    """Set each of the `row_count` rows of `table` to the sum of the `embeddings` of the tokens that use it.

    Each partition owns whole cache lines of the columns or, if the rows are too narrow for that, a range of rows.
    """
    builder = group.builder
    with group.parallel_region() as partition:
        splits_columns = lookup.embedding_size >= partition.total * CACHE_LINE_FLOATS
        partition_columns = partition.split(lookup.embedding_size, CACHE_LINE_FLOATS)
        columns = Span.select(splits_columns, partition_columns, Span.up_to(lookup.embedding_size))
        rows = Span.select(splits_columns, Span.up_to(row_count), partition.split(row_count))
        is_contiguous = columns.size.equals(lookup.embedding_size)
        run_rows = builder.select(is_contiguous, rows.size.maximum(1), 1)
        with builder.loop(*rows, run_rows) as row:
            for index, count in builder.loop_vectors(0, run_rows * columns.size):
                lookup.table.at(row, columns.start + index).store(builder.zeros, count)
        with builder.loop(0, lookup.token_count) as token, builder.loop(0, lookup.feature_count) as feature:
            row = lookup.get_row(token, feature)
            upcoming_row = builder.select(splits_columns, lookup.get_upcoming_row(token), row)
            with builder.if_then((row >= rows.start) & (row < rows.stop)):
                for column, is_vector in _loop_columns(columns):
                    if is_vector:
                        lookup.table.at(upcoming_row, column).prefetch()
                        lookup.embeddings.at(token + _PREFETCH_TOKENS, column).prefetch()
                    total = _load(lookup.table.at(row, column), is_vector)
                    total += _load(lookup.embeddings.at(token, column), is_vector)
                    _store(lookup.table.at(row, column), total, is_vector)


def _loop_columns(columns: Span) -> Iterator[tuple[Value, bool]]:
    """Emit a loop over whole vectors, then one over single floats: masked stores are slow for narrow rows."""
    builder = columns.stop.builder
    vector_stop = columns.stop - columns.size % builder.lanes
    with builder.loop(columns.start, vector_stop, builder.lanes) as column:
        yield column, True
    with builder.loop(vector_stop, columns.stop) as column:
        yield column, False


def _load(pointer: Pointer, is_vector: bool) -> Value:
    return pointer.load() if is_vector else pointer[0]


def _store(pointer: Pointer, value: Value, is_vector: bool) -> None:
    if is_vector:
        pointer.store(value)
    else:
        pointer[0] = value


link_kernels(gather_rows, scatter_rows)

"""A decoder's attention over its encoder's outputs."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from rnnlab.backends.cpu.kernels.attention import attention_backward, attention_forward
from rnnlab.backends.cpu.operations.base import Context, Gradient, Operation, allocate_filled, check_shape, get_work
from rnnlab.backends.cpu.runtime.allocator import CACHE_LINE_FLOATS
from rnnlab.backends.cpu.runtime.buffers import Buffer, get_capacity
from rnnlab.backends.cpu.runtime.kernel import Kernel


def check_permutation(rows: Tensor, query_batch_size: int, key_batch_size: int) -> None:
    """Raise `IndexError` unless `rows` pairs each sequence of queries with its own sequence of keys."""
    if query_batch_size != key_batch_size or not np.array_equal(np.sort(rows.numpy()), np.arange(key_batch_size)):
        raise IndexError(f"key_rows must be a permutation of {key_batch_size} rows, for {query_batch_size} sequences")


@dataclass(frozen=True)
class Attention(Operation):
    """(queries, their layout's offsets, keys, their layout's offsets, checked key rows) → each query's context."""

    def get_variable_inputs(self) -> Container[int]:
        return (0, 1, 2, 3)

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        queries = ctx.get_input(0)
        check_shape("keys", ctx.get_input(2), ctx.get_input(2).rows, queries.columns)
        contexts = ctx.plan.allocate(*queries.shape)
        self._add_call(ctx, attention_forward, contexts=contexts)
        return [contexts]

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        grad_queries = ctx.plan.allocate(*ctx.get_input(0).shape)
        grad_keys = allocate_filled(ctx.plan, *ctx.get_input(2).shape)
        self._add_call(
            ctx, attention_backward, grad_contexts=grad_outputs[0], grad_queries=grad_queries, grad_keys=grad_keys
        )
        return grad_queries, None, grad_keys, None, None

    def _add_call(self, ctx: Context, kernel: Kernel, **buffers: Buffer | None) -> None:
        queries, query_offsets, keys, key_offsets, key_rows = map(ctx.get_input, range(5))
        work = get_work(queries) * get_capacity(keys.rows) // key_rows.capacity
        padded_length = get_capacity(key_offsets.rows) + CACHE_LINE_FLOATS
        args = {
            "queries": queries,
            "query_offsets": query_offsets,
            "query_offset_count": query_offsets.rows,
            "keys": keys,
            "key_offsets": key_offsets,
            "key_offset_count": key_offsets.rows,
            "key_rows": key_rows,
            "size": queries.columns,
            "scratch": ctx.plan.allocate_scratch(2 * ctx.plan.get_partition_count(work), padded_length),
        }
        ctx.plan.add_call(kernel, work, args=args, **buffers)

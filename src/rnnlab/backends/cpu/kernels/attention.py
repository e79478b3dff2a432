"""Dot-product attention of packed queries over packed keys, which are also the values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rnnlab.backends.cpu.codegen.lowering import emit_saturating_exp
from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.threads import ThreadGroup
from rnnlab.backends.cpu.codegen.values import F32, Int, Ints, Pointer, Value
from rnnlab.backends.cpu.kernels.losses import compute_row_maximum, compute_row_sum
from rnnlab.backends.cpu.kernels.pooling import count_steps
from rnnlab.backends.cpu.runtime.kernel import Kernel, link_kernels


class AttentionArgs(NamedTuple):
    """The inputs of both passes. The backward pass recomputes the attention weights."""

    queries: Matrix  # (query tokens, size)
    query_offsets: Ints
    query_offset_count: Int
    keys: Matrix  # (key tokens, size)
    key_offsets: Ints
    key_offset_count: Int
    key_rows: Ints  # a permutation: the sequence of keys for each sequence of queries
    size: Int
    scratch: Matrix  # two rows for each partition, with a float for each step of the keys


class _Query(NamedTuple):
    """A query's token, and the sequence of keys that it attends to."""

    args: AttentionArgs
    token: Value
    key_row: Value
    key_count: Value
    weights: Pointer
    grad_scores: Pointer

    def get_key_token(self, step: Value) -> Value:
        return self.args.key_offsets[step] + self.key_row

    def multiply_keys(self, out: Pointer, vector: Pointer) -> None:
        """Set `out[step]` to the dot product of `vector` with each key."""
        builder = out.builder
        with builder.loop(0, self.key_count) as step:
            key = self.args.keys.at(self.get_key_token(step))
            total = builder.variable(builder.zeros)
            for column, count in builder.loop_vectors(0, self.args.size):
                total.value += (vector + column).load(count) * (key + column).load(count)
            out[step] = total.value.sum()

    def combine_keys(self, out: Pointer, factors: Pointer) -> None:
        """Set `out` to the sum of each key times `factors[step]`."""
        builder = out.builder
        for column, count in builder.loop_interleaved(self.args.size, register_count=4):
            total = builder.variable(builder.zeros)
            with builder.loop(0, self.key_count) as step:
                total.value += factors[step].broadcast() * self.args.keys.at(self.get_key_token(step), column).load(
                    count
                )
            (out + column).store(total.value, count)

    def compute_weights(self) -> None:
        """Set `weights` to the softmax of the query's scores."""
        weights = self.weights
        self.multiply_keys(weights, self.args.queries.at(self.token))
        maximum = compute_row_maximum(weights, self.key_count).broadcast()
        total = compute_row_sum(weights, self.key_count, lambda scores: emit_saturating_exp(scores - maximum))
        with weights.builder.loop(0, self.key_count, weights.builder.lanes) as step:  # the scratch is padded
            (weights + step).store(emit_saturating_exp((weights + step).load() - maximum) / total.broadcast())


@Kernel
def attention_forward(group: ThreadGroup, args: AttentionArgs, contexts: Matrix) -> None:
    """Set each row of `contexts` to the mean of its keys under the attention weights."""
    with _loop_queries(group, args) as query:
        query.combine_keys(contexts.at(query.token), query.weights)


@Kernel
def attention_backward(
    group: ThreadGroup, args: AttentionArgs, grad_contexts: Matrix, grad_queries: Matrix, grad_keys: Matrix
) -> None:
    """Set `grad_queries`, and add to `grad_keys`."""
    builder = group.builder
    with _loop_queries(group, args) as query:
        grad_scores = query.grad_scores
        query.multiply_keys(grad_scores, grad_contexts.at(query.token))
        mean = builder.variable(builder.constant(0, F32))
        with builder.loop(0, query.key_count) as step:
            mean.value += query.weights[step] * grad_scores[step]
        with builder.loop(0, query.key_count) as step:
            grad_scores[step] = query.weights[step] * (grad_scores[step] - mean.value)
            weight = query.weights[step].broadcast()
            grad_score = grad_scores[step].broadcast()
            grad_key = grad_keys.at(query.get_key_token(step))
            for column, count in builder.loop_vectors(0, args.size):
                grad_as_value = weight * grad_contexts.at(query.token, column).load(count)
                grad_as_key = grad_score * args.queries.at(query.token, column).load(count)
                (grad_key + column).accumulate(grad_as_value + grad_as_key, count)
        query.combine_keys(grad_queries.at(query.token), grad_scores)


link_kernels(attention_forward, attention_backward)


@contextmanager
def _loop_queries(group: ThreadGroup, args: AttentionArgs) -> Iterator[_Query]:
    """Emit a parallel loop over the queries, with their weights computed. Each sequence belongs to one partition."""
    builder = group.builder
    with (
        group.parallel_region() as partition,
        builder.loop(partition.number, args.query_offsets[1], partition.total) as row,
    ):
        key_row = args.key_rows[row]
        key_count = count_steps(builder, args.key_offsets, args.key_offset_count, key_row)
        scratch = args.scratch.offset(2 * partition.number)
        with builder.loop(0, count_steps(builder, args.query_offsets, args.query_offset_count, row)) as step:
            query = _Query(args, args.query_offsets[step] + row, key_row, key_count, scratch.at(0), scratch.at(1))
            query.compute_weights()
            yield query

"""Each packed sequence's sum or mean over time, and its maximum, in one pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rnnlab.backends.cpu.codegen.builder import KernelBuilder
from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.threads import ThreadGroup
from rnnlab.backends.cpu.codegen.values import F32, Int, Ints, Value
from rnnlab.backends.cpu.runtime.kernel import Kernel


class PoolingArgs(NamedTuple):
    """In the backward pass, `inputs`, `sums` and `maxima` hold their gradients."""

    offsets: Ints  # the index of each step's first token, and then the token count
    offset_count: Int
    feature_size: Int
    averages: Int  # whether `sums` are divided by the sequences' lengths
    inputs: Matrix  # (tokens, feature_size)
    sums: Matrix  # (batch, feature_size), or absent
    maxima: Matrix  # (batch, feature_size), or absent
    argmax_steps: Matrix  # present with `maxima`, and of the same shape


@Kernel
def pool_forward(group: ThreadGroup, pool: PoolingArgs) -> None:
    """Write `sums`, `maxima` and `argmax_steps`."""
    builder = group.builder
    with _loop_sequences(group, pool) as (row, length):
        with builder.loop(0, length) as step:
            is_first = step.equals(0)
            for column, count in builder.loop_vectors(0, pool.feature_size):
                value = pool.inputs.at(pool.offsets[step] + row, column).load(count)
                with builder.if_then(pool.sums.exists):
                    total = pool.sums.at(row, column)
                    total.store(builder.select(is_first, value, total.load(count) + value), count)
                with builder.if_then(pool.maxima.exists):
                    best = builder.select(is_first, value, pool.maxima.at(row, column).load(count))
                    best_step = builder.select(is_first, 0, pool.argmax_steps.at(row, column).load(count))
                    keeps_best = (value <= best) | ~best.equals(best)  # a NaN is propagated
                    pool.maxima.at(row, column).store(builder.select(keeps_best, best, value), count)
                    pool.argmax_steps.at(row, column).store(
                        builder.select(keeps_best, best_step, _to_vector(step)), count
                    )
        with builder.if_then(pool.averages > 0):
            for column, count in builder.loop_vectors(0, pool.feature_size):
                pool.sums.at(row, column).store(pool.sums.at(row, column).load(count) / _to_vector(length), count)


@Kernel
def pool_backward(group: ThreadGroup, pool: PoolingArgs) -> None:
    """Write the gradient of `inputs`."""
    builder = group.builder
    with _loop_sequences(group, pool) as (row, length), builder.loop(0, length) as step:
        divisor = _to_vector(builder.select(pool.averages > 0, length, 1))
        for column, count in builder.loop_vectors(0, pool.feature_size):
            grad = builder.variable(builder.zeros)
            with builder.if_then(pool.sums.exists):
                grad.value = pool.sums.at(row, column).load(count) / divisor
            with builder.if_then(pool.maxima.exists):
                is_maximum = pool.argmax_steps.at(row, column).load(count).equals(_to_vector(step))
                grad.value += builder.select(is_maximum, pool.maxima.at(row, column).load(count), 0)
            pool.inputs.at(pool.offsets[step] + row, column).store(grad.value, count)


def _to_vector(integer: Value) -> Value:
    return integer.convert("sitofp", F32).broadcast()


def count_steps(builder: KernelBuilder, offsets: Ints, offset_count: Value, row: Value) -> Value:
    """Return the length of sequence `row` of a packed layout, by binary search."""
    low = builder.variable(builder.constant(1))
    high = builder.variable(offset_count - 1)
    with builder.loop_while(lambda: low.value < high.value):
        middle = (low.value + high.value) // 2
        reaches_middle = offsets[middle + 1] - offsets[middle] > row
        low.value = builder.select(reaches_middle, middle + 1, low.value)
        high.value = builder.select(reaches_middle, high.value, middle)
    return low.value


@contextmanager
def _loop_sequences(group: ThreadGroup, pool: PoolingArgs) -> Iterator[tuple[Value, Value]]:
    """Emit a parallel loop over each sequence's row and length."""
    builder = group.builder
    with group.parallel_region() as partition, builder.loop(*partition.split(pool.offsets[1])) as row:
        yield row, count_steps(builder, pool.offsets, pool.offset_count, row)

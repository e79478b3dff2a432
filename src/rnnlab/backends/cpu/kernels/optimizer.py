"""The optimizer's two passes over a gradient: one for its norm, and one for the update rule."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

from torch import Tensor

from rnnlab.backends.cpu.codegen.lowering import create_evaluator
from rnnlab.backends.cpu.codegen.threads import Partition, ThreadGroup
from rnnlab.backends.cpu.codegen.values import F32, F64, Floats, Int, Ints, Value
from rnnlab.backends.cpu.runtime.kernel import Kernel
from rnnlab.backends.optimizer import UpdateScalars, UpdateState
from rnnlab.compiler.ir import Graph
from rnnlab.compiler.proxy import Proxy, create_inputs

UpdateRule = Callable[[UpdateState, Tensor, Tensor, UpdateScalars], UpdateState]

PARTIAL_SUM_SIZE = 16  # floats for each partition: a cache line, and at least one vector


class GradientArgs(NamedTuple):
    """A parameter's gradient. A dense one is a single long row."""

    values: Floats  # (row_count, column_count)
    row_indices: Ints  # the parameter's row for each row of a sparse gradient; null for a dense one
    row_count: Int
    column_count: Int


@Kernel
def accumulate_squares(group: ThreadGroup, grad: GradientArgs, partial_sums: Floats) -> None:
    """Add the squares of `grad` to `partial_sums`, (partitions, PARTIAL_SUM_SIZE)."""
    builder = group.builder
    with group.parallel_region() as partition:
        partial_sum = partial_sums + partition.number * PARTIAL_SUM_SIZE
        total = builder.variable(partial_sum.load())
        with _loop_ranges(partition, grad) as (grad_start, _, size):
            for index, count in builder.loop_vectors(0, size):
                vector = (grad.values + (grad_start + index)).load(count)
                total.value += vector * vector
        partial_sum.store(total.value)


@Kernel
def compute_norm(group: ThreadGroup, partial_sums: Floats, partition_count: Int, norm: Floats) -> None:
    """Set `norm[0]` to the square root of the total of `partial_sums`."""
    builder = group.builder
    with group.parallel_region():
        total = builder.variable(builder.constant(0, F64))
        with builder.loop(0, partition_count) as number:
            total.value += (partial_sums + number * PARTIAL_SUM_SIZE).load().sum().convert("fpext", F64)
        norm[0] = builder.call("llvm.sqrt.f64", F64, total.value).convert("fptrunc", F32)


@functools.cache
def create_update_kernel(rule: UpdateRule) -> Kernel:
    """Trace `rule`, and return the kernel that applies it to one parameter."""
    graph = Graph()
    tensor_inputs = create_inputs(graph, len(UpdateState._fields) + 1)
    norm_input, *scalar_inputs = create_inputs(graph, 1 + len(UpdateScalars._fields))
    *state_proxies, grad_proxy, norm_proxy = cast(list[Tensor], [*tensor_inputs, norm_input])
    new_state = rule(UpdateState(*state_proxies), grad_proxy, norm_proxy, UpdateScalars._make(scalar_inputs))
    results = [cast(Proxy, proxy).index for proxy in new_state]

    def update_parameter(
        group: ThreadGroup,
        grad: GradientArgs,
        weight: Floats,
        exp_avg: Floats,
        exp_avg_sq: Floats,
        norm: Floats,
        scalars: Floats,
    ) -> None:
        builder = group.builder
        with group.parallel_region() as partition, _loop_ranges(partition, grad) as (grad_start, weight_start, size):
            constants = {proxy.index: scalars[index].broadcast() for index, proxy in enumerate(scalar_inputs)}
            constants[norm_input.index] = norm[0].broadcast()
            for index, count in builder.loop_vectors(0, size):
                state = [array + (weight_start + index) for array in (weight, exp_avg, exp_avg_sq)]
                sources = zip(tensor_inputs, [*state, grad.values + (grad_start + index)], strict=True)
                known = {proxy.index: pointer.load(count) for proxy, pointer in sources}
                evaluate = create_evaluator(builder, graph.nodes, known | constants)
                for pointer, result in zip(state, results, strict=True):
                    pointer.store(evaluate(result), count)

    return Kernel(update_parameter, key=(graph.nodes, results))


@contextmanager
def _loop_ranges(partition: Partition, grad: GradientArgs) -> Iterator[tuple[Value, Value, Value]]:
    """Emit a loop over this partition's ranges: the start in the gradient, the start in the parameter, and the size."""
    builder = grad.values.builder
    is_sparse = grad.row_indices.exists
    rows = partition.split(grad.row_count)
    columns = partition.split(grad.column_count, builder.lanes)
    column = builder.select(is_sparse, 0, columns.start)
    size = builder.select(is_sparse, grad.column_count, columns.size)
    with builder.loop(builder.select(is_sparse, rows.start, 0), builder.select(is_sparse, rows.stop, 1)) as row:
        weight_row = builder.variable(row)
        with builder.if_then(is_sparse):
            weight_row.value = grad.row_indices[row]
        yield row * grad.column_count + column, weight_row.value * grad.column_count + column, size

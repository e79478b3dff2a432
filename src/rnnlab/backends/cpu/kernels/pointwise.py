"""An elementwise function of arrays of one shape, and its gradient."""

import functools
from typing import NamedTuple

from rnnlab.backends.cpu.codegen.lowering import create_evaluator
from rnnlab.backends.cpu.codegen.threads import ThreadGroup
from rnnlab.backends.cpu.codegen.values import Floats, Int
from rnnlab.backends.cpu.runtime.kernel import Kernel
from rnnlab.compiler.ir import Node


class PointwiseArgs(NamedTuple):
    """The arrays that a function reads. Those that it doesn't use are null."""

    first: Floats
    second: Floats
    third: Floats
    fourth: Floats


@functools.cache
def create_pointwise_kernel(nodes: tuple[Node, ...], inputs: tuple[int, ...], output: int) -> Kernel:
    """Return the kernel that computes the node `output` from the nodes `inputs`, which are given in that order."""

    def apply_pointwise(
        group: ThreadGroup, arrays: PointwiseArgs, out: Floats, row_count: Int, column_count: Int
    ) -> None:
        builder = group.builder
        with group.parallel_region() as partition:
            for index, count in builder.loop_vectors(*partition.split(row_count * column_count, builder.lanes)):
                known = {node: (array + index).load(count) for node, array in zip(inputs, arrays, strict=False)}
                (out + index).store(create_evaluator(builder, nodes, known)(output), count)

    return Kernel(apply_pointwise, key=(nodes, inputs, output))

"""The processor's peak: nothing but independent multiply-adds, on every thread."""

import torch

from benchmarks.timing import THREAD_COUNT, benchmark_interleaved
from rnnlab.backends.cpu.codegen.target import get_host_target
from rnnlab.backends.cpu.codegen.threads import ThreadGroup
from rnnlab.backends.cpu.codegen.values import Floats, Int
from rnnlab.backends.cpu.runtime.allocator import Arena
from rnnlab.backends.cpu.runtime.buffers import Buffer
from rnnlab.backends.cpu.runtime.kernel import Kernel
from rnnlab.backends.cpu.runtime.plan import Plan

ACCUMULATOR_COUNT = 12
ITERATION_COUNT = 1_000_000


@Kernel
def repeat_multiply_add(group: ThreadGroup, values: Floats, iteration_count: Int) -> None:
    builder = group.builder
    with group.parallel_region():
        factor = values.load()
        sums = [builder.variable((values + index).load()) for index in range(ACCUMULATOR_COUNT)]
        with builder.loop(0, iteration_count):
            for total in sums:
                total.value = total.value * factor + factor
        values.store(sum((total.value for total in sums), builder.zeros))


def measure_peak_flops(**options):
    """Return the floating-point operations per second of all threads: the best of three medians."""
    target = get_host_target()
    multiply_adds = ACCUMULATOR_COUNT * ITERATION_COUNT * target.lanes * THREAD_COUNT
    plan = Plan(target, Arena())
    values = Buffer.from_tensor(torch.zeros(64))
    plan.add_call(repeat_multiply_add, multiply_adds, values=values, iteration_count=ITERATION_COUNT)
    return 2 * multiply_adds / min(benchmark_interleaved({"peak": plan.run}, **options)["peak"] for _ in range(3))

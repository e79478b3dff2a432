"""How threads share the kernels of a launch.

Every thread runs every kernel. Work stands in parallel regions, each cut into a fixed number of partitions. A thread
claims its own partition, then any that is still free, then waits until all are done. So the result doesn't depend on
how many threads arrive, a late thread delays nobody, and a partition tends to stay in one core's cache.

A late thread still walks through the control flow outside the regions. That code may read only what is constant
during a launch: the arguments and the layout's offsets.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from llvmlite import ir

from rnnlab.backends.cpu.codegen.builder import KernelBuilder
from rnnlab.backends.cpu.codegen.functions import (
    FunctionBody,
    call_address,
    get_machine_types,
    subroutine,
    wrap_arguments,
)
from rnnlab.backends.cpu.codegen.target import Target
from rnnlab.backends.cpu.codegen.values import F32, I32, I64, POINTER, VOID, Floats, Int, Ints, Pointer, Value

WORKSPACE_SIZE = 1 << 17  # floats for each partition

# A launch is an array of 64-bit words: three addresses, then counters, each on cache lines of its own.
CALLS_WORD, WORKSPACE_WORD, YIELD_WORD = range(3)
_COUNTER_STRIDE = 16
_ARRIVED_WORD, _DONE_WORD, _FIRST_CLAIM_WORD = (_COUNTER_STRIDE * index for index in (1, 2, 3))

# A call is these three words, then two for each argument: the address of a word, and a constant to add to that word.
# A kernel address of 0 ends the calls.
_KERNEL_WORD, _LENGTH_WORD, _PARTITIONS_WORD, CALL_HEADER_SIZE = range(4)

_SPINS_BEFORE_YIELD = 256


def get_launch_size(partition_count: int) -> int:
    """Return the number of words in a launch whose regions have at most `partition_count` partitions."""
    return _FIRST_CLAIM_WORD + partition_count * _COUNTER_STRIDE


class Span(NamedTuple):
    """The indices from `start` up to `stop`."""

    start: Int
    stop: Int

    @staticmethod
    def up_to(stop: Value) -> "Span":
        """Return the span from 0 to `stop`."""
        return Span(stop.builder.constant(0), stop)

    @staticmethod
    def select(condition: Value, then: "Span", otherwise: "Span") -> "Span":
        """Return `then` if `condition` holds, and `otherwise` if not."""
        return Span(*(condition.builder.select(condition, *bounds) for bounds in zip(then, otherwise, strict=True)))

    @property
    def size(self) -> Value:
        """Return the number of indices."""
        return self.stop - self.start


class Partition(NamedTuple):
    """Partition `number` of a region's `total`, with `WORKSPACE_SIZE` floats that no other partition uses."""

    number: Int
    total: Int
    workspace: Floats

    def split(self, size: Value, multiple: int = 1) -> Span:
        """Return this partition's span of `size` indices, cut at multiples of `multiple`."""
        unit_count = size.ceil_divide(multiple)
        start, stop = ((self.number + edge) * unit_count // self.total * multiple for edge in (0, 1))
        return Span(start.minimum(size), stop.minimum(size))


class ThreadGroup:
    """A thread's view of a launch, inside one kernel."""

    def __init__(self, builder: KernelBuilder) -> None:
        launch, call, thread_index, completed = builder.function.args
        self.builder = builder
        self.call = Pointer(builder, call, I64)
        self._launch = Pointer(builder, launch, I64)
        self._thread_index = Value(builder, thread_index)
        self._completed = Pointer(builder, completed, I64)  # the partitions of all regions that this thread has left
        self.partition_count = self.call[_PARTITIONS_WORD]

    @contextmanager
    def parallel_region(self) -> Iterator[Partition]:
        """Emit a body that runs once for each partition. All have finished before any thread continues."""
        builder = self.builder
        region_end = self._completed[0] + self.partition_count  # it increases, so it also identifies the region
        attempt = builder.variable(builder.constant(0))

        def claim_next() -> Value:
            _claim_partition(builder, self._launch, self._thread_index, self.partition_count, region_end, attempt)
            return attempt.value < self.partition_count

        with builder.loop_while(claim_next):
            number = (self._thread_index + attempt.value) % self.partition_count
            workspace = Pointer.from_address(self._launch[WORKSPACE_WORD]) + number * WORKSPACE_SIZE
            yield Partition(number, self.partition_count, workspace)
            _increment(self._launch + _DONE_WORD)
            attempt.value += 1
        self._completed[0] = region_end


@subroutine
def _claim_partition(
    builder: KernelBuilder, launch: Ints, thread_index: Int, partition_count: Int, region_end: Int, attempt: Ints
) -> None:
    """Advance `attempt[0]` to a partition that this thread claims or, once all are done, to `partition_count`."""
    with builder.loop_while(lambda: attempt[0] < partition_count):
        claim = launch + (_FIRST_CLAIM_WORD + (thread_index + attempt[0]) % partition_count * _COUNTER_STRIDE)
        last_claim = _load_atomic(claim)
        with builder.if_then(last_claim < region_end), builder.if_then(_exchange(claim, last_claim, region_end)):
            builder.ir.ret_void()
        attempt[0] += 1
    _wait_until_done(launch, region_end)


def _wait_until_done(launch: Pointer, region_end: Value) -> None:
    """Spin briefly, then yield the core: the thread that is awaited may need it."""
    builder = launch.builder
    spin_count = builder.variable(builder.constant(0))
    with builder.loop_while(lambda: _load_atomic(launch + _DONE_WORD) < region_end):
        spin_count.value += 1
        with builder.if_then(spin_count.value > _SPINS_BEFORE_YIELD):
            call_address(launch[YIELD_WORD])
        if builder.target.is_x86:
            builder.call("llvm.x86.sse2.pause", VOID)


def _load_atomic(word: Pointer) -> Value:
    return Value(word.builder, word.builder.ir.load_atomic(word.ir, "acquire", 8, typ=I64))


def _increment(word: Pointer) -> Value:
    return Value(word.builder, word.builder.ir.atomic_rmw("add", word.ir, I64(1), "acq_rel"))


def _exchange(word: Pointer, expected: Value, new_value: Value) -> Value:
    """Replace `expected` with `new_value` atomically, and return whether this thread did so."""
    outcome = word.builder.ir.cmpxchg(word.ir, expected.ir, new_value.ir, "acq_rel", "acquire")
    return Value(word.builder, word.builder.ir.extract_value(outcome, 1))


def define_kernel(module: ir.Module, target: Target, name: str, body: FunctionBody) -> None:
    """Add the kernel `name`, which loads the arguments of `body` from its call and then runs it."""
    builder = KernelBuilder(module, target, name, [POINTER, POINTER, I64, POINTER])
    group = ThreadGroup(builder)
    machine_arguments = []
    for index, machine_type in enumerate(get_machine_types(body)):
        pair = group.call + (CALL_HEADER_SIZE + 2 * index)
        argument = Pointer.from_address(pair[0], I64)[0] + pair[1]
        if machine_type == F32:
            argument = argument.convert("trunc", I32).convert("bitcast", F32)
        elif machine_type == POINTER:
            argument = argument.convert("inttoptr", POINTER)
        machine_arguments.append(argument.ir)
    body(group, *wrap_arguments(builder, body, iter(machine_arguments)))
    builder.ir.ret_void()


def define_executor(module: ir.Module, target: Target, name: str) -> None:
    """Add `void name(int64 *launch)`, which each thread of a launch calls. It runs the launch's calls in order."""
    builder = KernelBuilder(module, target, name, [POINTER])
    launch = Pointer(builder, builder.function.args[0], I64)
    calls = Pointer.from_address(launch[CALLS_WORD], I64)
    thread_index = _increment(launch + _ARRIVED_WORD)
    completed = builder.variable(builder.constant(0))
    offset = builder.variable(builder.constant(0))
    with _flush_denormals(builder), builder.loop_while(lambda: calls[offset.value + _KERNEL_WORD] > 0):
        call = calls + offset.value
        call_address(call[_KERNEL_WORD], launch, call, thread_index, completed)
        offset.value += call[_LENGTH_WORD]
    builder.ir.ret_void()


@contextmanager
def _flush_denormals(builder: KernelBuilder) -> Iterator[None]:
    """Treat denormals as zero, then restore the thread's flags. Vanishing gradients make them, and they are slow."""
    if builder.target.is_x86:
        flags = builder.variable(builder.constant(0, I32))
        builder.call("llvm.x86.sse.stmxcsr", VOID, flags)
        builder.call("llvm.x86.sse.ldmxcsr", VOID, builder.variable(flags.value | 0x8040))
        yield
        builder.call("llvm.x86.sse.ldmxcsr", VOID, flags)
    else:
        control = builder.call("llvm.aarch64.get.fpcr", I64)
        builder.call("llvm.aarch64.set.fpcr", VOID, control | 1 << 24)
        yield
        builder.call("llvm.aarch64.set.fpcr", VOID, control)

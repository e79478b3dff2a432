"""How threads share the sequences and the time steps of a recurrent layer.

Tokens are packed as in `PackedSequence`. A shard is a subset of the sequences, with its own packed order and scratch.
Either each thread takes shards through all steps and waits for no other, or there is one shard and the threads share
every piece of its work. The second suits weights that are too large for one core's cache, and very small batches.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from rnnlab.backends.cpu.codegen.builder import KernelBuilder
from rnnlab.backends.cpu.codegen.functions import subroutine
from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.threads import Partition, Span, ThreadGroup
from rnnlab.backends.cpu.codegen.values import I64, Floats, Int, Ints, Pointer, Value


class ScheduleArgs(NamedTuple):
    """The order of the time steps, and how they are shared."""

    offsets: Ints  # the index of each step's first token, and then the token count
    offset_count: Int
    is_descending: Int
    shares_steps: Int  # if set there is one shard
    round_count: Int  # if not, each partition takes this many shards in turn, which share their scratch
    shard_rows: Int  # the largest number of sequences in a shard
    chunk_tokens: Int  # the rows of a shard's scratch for a chunk of steps; at least `shard_rows`
    shard_offsets: Floats  # scratch: `offset_count` 64-bit integers for each shard


class ShardRows(NamedTuple):
    """The sequences `first`, `first + stride` and so on of a batch, and the packed order of their tokens."""

    first: Int
    stride: Int
    offsets: Ints  # each step's first token, counted from the start of all shards' tokens
    batch_offsets: Ints  # the same for the whole batch

    def get_row_count(self, step: Value | int) -> Value:
        """Return the number of these sequences that reach `step`."""
        return self.offsets[step + 1] - self.offsets[step]

    def get_batch_token(self, step: Value, row: Value | int = 0) -> Value:
        """Return the index in the batch of the token of sequence `row` at `step`."""
        return self.batch_offsets[step] + self.first + self.stride * row

    def select_rows(self, matrix: Matrix, first_row: Value) -> Matrix:
        """Return the rows of the batch's `matrix` that belong to these sequences, from `first_row` on."""
        return Matrix(matrix.at(first_row), matrix.stride * self.stride)


@dataclass(frozen=True)
class Shard:
    """A shard with scratch `number`. Its work is shared by `threads`, or is done by the one partition that has it."""

    number: Value
    round_index: Value
    rows: ShardRows
    schedule: ScheduleArgs
    threads: ThreadGroup | Partition

    @contextmanager
    def share_work(self) -> Iterator[Partition]:
        """Emit a piece of work, which gets its partition of this shard's threads."""
        if isinstance(self.threads, ThreadGroup):
            with self.threads.parallel_region() as partition:
                yield partition
        else:
            builder = self.number.builder
            yield Partition(builder.constant(0), builder.constant(1), self.threads.workspace)

    def get_chunk_scratch(self, scratch: Matrix) -> Matrix:
        """Return this shard's part of `scratch`, which has `chunk_tokens` rows for each."""
        return scratch.offset(self.number * self.schedule.chunk_tokens)

    def get_sequence_scratch(self, scratch: Matrix) -> Matrix:
        """Return this shard's part of `scratch`, which has `shard_rows` rows for each."""
        return scratch.offset(self.number * self.schedule.shard_rows)

    @contextmanager
    def loop_chunks(self) -> Iterator[tuple[Span, Span]]:
        """Emit a loop over the steps and the tokens of each chunk: as many steps as fit `chunk_tokens`."""
        builder = self.number.builder
        offsets = self.rows.offsets
        step_count = self.schedule.offset_count - 1
        steps_done = builder.variable(builder.constant(0))

        def get_steps(size: Value) -> Span:
            start = builder.select(
                self.schedule.is_descending > 0, step_count - steps_done.value - size, steps_done.value
            )
            return Span(start, start + size)

        def fits_another_step() -> Value:
            steps = get_steps((size.value + 1).minimum(step_count - steps_done.value))
            return (steps.size > size.value) & (
                offsets[steps.stop] - offsets[steps.start] <= self.schedule.chunk_tokens
            )

        with builder.loop_while(lambda: steps_done.value < step_count):
            size = builder.variable(builder.constant(1))
            with builder.loop_while(fits_another_step):
                size.value += 1
            steps = get_steps(size.value)
            yield steps, Span(offsets[steps.start], offsets[steps.stop])
            steps_done.value += size.value

    @contextmanager
    def loop_steps(self, steps: Span) -> Iterator[Value]:
        """Emit a loop, in the schedule's order, over those of `steps` that this shard has a token in."""
        builder = self.number.builder
        with builder.loop(0, steps.size) as index:
            step = builder.select(self.schedule.is_descending > 0, steps.stop - 1 - index, steps.start + index)
            with builder.if_then(self.rows.get_row_count(step) > 0):
                yield step


def loop_shards(group: ThreadGroup, schedule: ScheduleArgs) -> Iterator[Shard]:
    """Emit the body of `for shard in ...` twice: for threads that share one shard, and for a shard on each thread."""
    builder = group.builder
    for shares_steps in builder.branch(schedule.shares_steps > 0):
        if shares_steps:
            rows = ShardRows(builder.constant(0), builder.constant(1), schedule.offsets, schedule.offsets)
            yield Shard(builder.constant(0), builder.constant(0), rows, schedule, group)
        else:
            with group.parallel_region() as partition, builder.loop(0, schedule.round_count) as round_index:
                rows = _select_rows(schedule, partition, round_index)
                yield Shard(partition.number, round_index, rows, schedule, partition)


def _select_rows(schedule: ScheduleArgs, partition: Partition, round_index: Value) -> ShardRows:
    """Give a shard adjacent sequences if all are equally long. Otherwise interleave them, which balances the work."""
    builder = round_index.builder
    shard_index = partition.number * schedule.round_count + round_index
    shard_count = partition.total * schedule.round_count
    batch_offsets = schedule.offsets
    step_count = schedule.offset_count - 1
    is_dense = batch_offsets[step_count].equals(step_count * batch_offsets[1])
    offsets = Pointer(builder, schedule.shard_offsets.ir, I64) + partition.number * schedule.offset_count

    def count_earlier_rows(row_count: Value) -> Value:
        return row_count // shard_count * shard_index + (row_count % shard_count).minimum(shard_index)

    token_count = builder.variable(builder.constant(0))
    with builder.loop(0, step_count) as step:
        token_count.value += count_earlier_rows(batch_offsets[step + 1] - batch_offsets[step])
    offsets[0] = token_count.value
    with builder.loop(0, step_count) as step:
        row_count = batch_offsets[step + 1] - batch_offsets[step]
        token_count.value += (row_count - shard_index + shard_count - 1) // shard_count
        offsets[step + 1] = token_count.value
    first = builder.select(is_dense, count_earlier_rows(batch_offsets[1]), shard_index)
    return ShardRows(first, builder.select(is_dense, 1, shard_count), offsets, batch_offsets)


@subroutine
def copy_rows(
    builder: KernelBuilder, out: Matrix, addend: Matrix, source: Matrix, rows: Span, column_count: Int
) -> None:
    """Set `rows` of `out` to `source + addend`. An absent `addend` is zero."""
    for has_addend in builder.branch(addend.exists):
        with builder.loop(*rows) as row:
            for column, count in builder.loop_vectors(0, column_count):
                vector = source.at(row, column).load(count)
                out.at(row, column).store(vector + addend.at(row, column).load(count) if has_addend else vector, count)


@contextmanager
def loop_chunk_rows(
    shard: Shard, partition: Partition, steps: Span, batch_matrix: Matrix, chunk_matrix: Matrix
) -> Iterator[tuple[Matrix, Matrix, Span]]:
    """Emit a loop over this partition's tokens of the chunk `steps`: their rows in both matrices, step by step."""
    rows = shard.rows
    builder = shard.number.builder
    with builder.loop(steps.start, steps.stop) as step:
        batch_rows = rows.select_rows(batch_matrix, rows.get_batch_token(step))
        chunk_rows = chunk_matrix.offset(rows.offsets[step] - rows.offsets[steps.start])
        yield batch_rows, chunk_rows, partition.split(rows.get_row_count(step))

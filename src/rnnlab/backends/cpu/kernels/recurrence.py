"""One direction of one recurrent layer, through time, for any cell.

Time is taken in chunks, so that a chunk's gates are still in a core's cache when the large products on either side of
the recurrence read them. `sequences` describes the shards, and `cell_step` the stages of a step.
"""

from typing import NamedTuple

from rnnlab.backends.cpu.codegen.functions import call_address
from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.threads import Partition, Span, ThreadGroup
from rnnlab.backends.cpu.codegen.values import Floats, Int, Ints, Value
from rnnlab.backends.cpu.kernels.cell_step import StepArgs
from rnnlab.backends.cpu.kernels.linear import (
    Block,
    LinearArgs,
    backpropagate,
    linear_backward,
    linear_forward,
    pack_for_backward,
    pack_for_forward,
    project,
)
from rnnlab.backends.cpu.kernels.matmul import Prefetch
from rnnlab.backends.cpu.kernels.sequences import ScheduleArgs, Shard, copy_rows, loop_chunk_rows, loop_shards
from rnnlab.backends.cpu.kernels.weight_gradient import (
    GradientSums,
    LinearGradients,
    accumulate_gradient,
    finish_gradient,
    get_sums_size,
)
from rnnlab.backends.cpu.runtime.kernel import Kernel, link_kernels


class Product(NamedTuple):
    """The product with the rows of `weight_hh` from `first_row` on."""

    number: Value
    first_row: Value
    linear: LinearArgs


class LayerArgs(NamedTuple):
    """A layer's weights and buffers. In the backward pass, `x`, `h`, `outputs` and the states hold their gradients."""

    cell_function: Int
    inputs: Matrix  # (tokens, input_size); absent when the inputs are `token_ids`
    token_ids: Ints  # (tokens,): rows of `from_input.weight`, which then is a table of projected inputs
    from_input: LinearArgs
    from_state: LinearArgs  # product 0. Each later product has the next hidden_size rows of the same weight.
    product_count: Int
    panel_stride: Int  # floats between the panels of consecutive products
    has_first_stage: Int  # whether stage 0 runs; if not, product 0 multiplies state[0]
    parameters: Floats  # the cell's own, or null
    state_count: Int
    batch_state: Floats  # (state_count, batch, hidden_size): the first on entry, the last on return
    outputs: Matrix  # (tokens, hidden_size), or absent
    saved: Matrix  # a row for each token, in the shards' order; or absent
    # Scratch with rows for a chunk of each shard. In the forward pass, `h` has only a row for each sequence.
    chunk_inputs: Matrix  # the chunk's inputs, and then their gradient
    x: Matrix
    h: Matrix
    # Scratch with a row for each sequence of each shard, as in `StepArgs`.
    state: Matrix
    workspace: Matrix
    grad_parameters: Matrix

    @property
    def hidden_size(self) -> Value:
        """Return the number of units."""
        return self.from_state.input_size

    def select_shard(self, shard: Shard, is_backward: bool) -> "LayerArgs":
        """Return these arguments with the scratch of `shard`."""
        return self._replace(
            chunk_inputs=shard.get_chunk_scratch(self.chunk_inputs),
            x=shard.get_chunk_scratch(self.x),
            h=shard.get_chunk_scratch(self.h) if is_backward else shard.get_sequence_scratch(self.h),
            state=shard.get_sequence_scratch(self.state),
            workspace=shard.get_sequence_scratch(self.workspace),
            grad_parameters=shard.get_sequence_scratch(self.grad_parameters),
        )

    def get_product(self, number: Value) -> Product:
        """Return product `number`."""
        builder = number.builder
        first = self.from_state
        first_row = builder.select(number > 0, first.output_size + (number - 1) * self.hidden_size, 0)
        linear = LinearArgs(
            weight=first.weight_matrix.at(first_row),
            bias=first.bias.offset_if_exists(first_row),
            input_size=self.hidden_size,
            output_size=builder.select(number > 0, self.hidden_size, first.output_size),
            panels=first.panels.offset_if_exists(number * self.panel_stride),
        )
        return Product(number, first_row, linear)

    def reads_state(self, product: Product) -> Value:
        """Return whether the operand of `product` is `state[0]`, and not the workspace."""
        return (product.number + self.has_first_stage).equals(0)

    def get_operand(self, product: Product) -> Matrix:
        """Return the operand of `product`, with a row for each sequence."""
        return Matrix.select(self.reads_state(product), self.state, self.workspace)


class LayerGradients(NamedTuple):
    """Where the backward pass writes."""

    from_input: LinearGradients  # unused for `token_ids`
    from_state: LinearGradients
    inputs: Matrix  # may be absent. For `token_ids` it is the gradient of each token's row of the table.
    accumulates_inputs: Int
    tables: Matrix  # may replace `inputs`: each partition adds the table's gradient to its own row

    def get_input_sums(self, layer: LayerArgs) -> GradientSums:
        """Return the sums of the input's projection, with a copy for each shard."""
        return GradientSums(self.from_input.sums, layer.from_input.input_size, layer.from_input.output_size)

    def get_product_sums(self, layer: LayerArgs, product: Product, shard_count: Value) -> GradientSums:
        """Return the sums of `product`, with a copy for each shard."""
        offset = product.number * shard_count * get_sums_size(layer.hidden_size, layer.from_state.output_size)
        return GradientSums(self.from_state.sums + offset, layer.hidden_size, product.linear.output_size)


@Kernel
def recurrence_forward(group: ThreadGroup, schedule: ScheduleArgs, layer: LayerArgs) -> None:
    """Advance `layer.batch_state` through all steps, and write `layer.outputs` and `layer.saved`."""
    builder = group.builder
    with group.parallel_region() as partition:
        pack_for_forward(builder, partition, layer.from_input)
        with builder.loop(0, layer.product_count) as number:
            pack_for_forward(builder, partition, layer.get_product(number).linear)
    for shard in loop_shards(group, schedule):
        local = layer.select_shard(shard, is_backward=False)
        _copy_state(shard, local, to_batch=False)
        with shard.loop_chunks() as (steps, tokens):
            with builder.if_then(local.inputs.exists):
                _gather_inputs(shard, local, steps)
                with shard.share_work() as partition:
                    block = Block.split(partition, tokens.size, local.from_input.output_size)
                    project(builder, block, local.from_input, local.x, local.chunk_inputs)
            with shard.loop_steps(steps) as step:
                _run_step_forward(shard, local, step, tokens.start)
        _copy_state(shard, local, to_batch=True)


@Kernel
def recurrence_backward(group: ThreadGroup, schedule: ScheduleArgs, layer: LayerArgs, grads: LayerGradients) -> None:
    """Turn `layer.batch_state` from the gradient of the last state into that of the first, and write `grads`."""
    builder = group.builder
    shard_count = builder.select(schedule.shares_steps > 0, 1, group.partition_count)
    with group.parallel_region() as partition:
        with builder.loop(0, layer.product_count) as number:
            pack_for_backward(builder, partition, layer.get_product(number).linear)
        with builder.if_then(grads.inputs.exists & layer.inputs.exists):
            pack_for_backward(builder, partition, layer.from_input)
    for shard in loop_shards(group, schedule):
        local = layer.select_shard(shard, is_backward=True)
        _copy_state(shard, local, to_batch=False)
        with builder.if_then(shard.round_index.equals(0)):
            _clear_sums(shard, local, grads, shard_count)
        with shard.loop_chunks() as (steps, tokens):
            with shard.loop_steps(steps) as step:
                _run_step_backward(shard, local, step, tokens.start)
            with builder.if_then(local.inputs.exists):
                _gather_inputs(shard, local, steps)
            _accumulate_sums(shard, local, grads, shard_count, tokens)
            with builder.if_then(grads.inputs.exists):
                _write_input_gradient(shard, local, grads, steps, tokens)
            if isinstance(shard.threads, Partition):
                with builder.if_then(grads.tables.exists):
                    _accumulate_table(shard, local, grads.tables.at(shard.number), steps)
        _copy_state(shard, local, to_batch=True)
    with group.parallel_region() as partition:
        _finish_gradients(partition, layer, grads, shard_count)


link_kernels(recurrence_forward, recurrence_backward, linear_forward, linear_backward)


def _run_step_forward(shard: Shard, layer: LayerArgs, step: Value, chunk_start: Value) -> None:
    builder = step.builder
    is_lookup = layer.token_ids.exists
    with builder.loop(1 - layer.has_first_stage, layer.product_count + 1) as stage:
        with builder.if_then(stage > 0), shard.share_work() as partition:
            product = layer.get_product(stage - 1)
            block = _split_step(shard, partition, layer, step, product.linear.output_size, prefetched_step=step)
            project(builder, block, product.linear, layer.h.offset(0, product.first_row), layer.get_operand(product))
        with shard.share_work() as partition:
            rows = partition.split(shard.rows.get_row_count(step))
            table = Matrix(layer.from_input.weight, layer.from_input.output_size)
            x = Matrix.select(is_lookup, table, layer.x.offset(shard.rows.offsets[step] - chunk_start + rows.start))
            token_stride = builder.select(is_lookup, shard.rows.stride, 0)
            _run_stage(shard, layer, step, stage, rows, x, layer.h.offset(rows.start), token_stride)


def _run_step_backward(shard: Shard, layer: LayerArgs, step: Value, chunk_start: Value) -> None:
    builder = step.builder
    x = layer.x.offset(shard.rows.offsets[step] - chunk_start)
    h = layer.h.offset(shard.rows.offsets[step] - chunk_start)
    next_step = builder.select(shard.schedule.is_descending > 0, (step - 1).maximum(0), step + 1)
    next_step = next_step.minimum(shard.schedule.offset_count - 2)
    with builder.loop(0, layer.product_count + layer.has_first_stage) as stages_done:
        stage = layer.product_count - stages_done
        with shard.share_work() as partition:
            rows = partition.split(shard.rows.get_row_count(step))
            _run_stage(shard, layer, step, stage, rows, x.offset(rows.start), h.offset(rows.start), builder.constant(0))
        with builder.if_then(stage > 0), shard.share_work() as partition:
            product = layer.get_product(stage - 1)
            block = _split_step(shard, partition, layer, step, layer.hidden_size, prefetched_step=next_step)
            grad_result = h.offset(0, product.first_row)
            backpropagate(block, product.linear, layer.get_operand(product), grad_result, layer.reads_state(product))


def _split_step(
    shard: Shard, partition: Partition, layer: LayerArgs, step: Value, column_count: Value, prefetched_step: Value
) -> Block:
    """Return this partition's columns of a step's product. It prefetches its saved values of `prefetched_step`."""
    rows = partition.split(shard.rows.get_row_count(prefetched_step))
    saved = layer.saved.at(shard.rows.offsets[prefetched_step] + rows.start)
    prefetch = Prefetch(saved, (rows.size * layer.saved.stride).maximum(0))
    columns = partition.split(column_count, step.builder.lanes)
    return Block(
        Span.up_to(shard.rows.get_row_count(step)), columns, partition.workspace, prefetch, is_descending=step & 1
    )


def _run_stage(
    shard: Shard, layer: LayerArgs, step: Value, stage: Value, rows: Span, x: Matrix, h: Matrix, token_stride: Value
) -> None:
    batch_token = shard.rows.get_batch_token(step, rows.start)
    arguments = StepArgs(
        stage=stage,
        row_count=rows.size,
        hidden_size=layer.hidden_size,
        x=x,
        token_ids=layer.token_ids + batch_token,
        token_stride=token_stride,
        h=h,
        state=layer.state.offset(rows.start),
        output=shard.rows.select_rows(layer.outputs, batch_token),
        saved=layer.saved.offset(shard.rows.offsets[step] + rows.start),
        workspace=layer.workspace.offset(rows.start),
        parameters=layer.parameters,
        grad_parameters=layer.grad_parameters.offset(rows.start),
    )
    call_address(layer.cell_function, arguments)


def _copy_state(shard: Shard, layer: LayerArgs, to_batch: bool) -> None:
    """Copy the state of the shard's sequences from `batch_state` to `state`, or back."""
    builder = shard.number.builder
    batch_state = Matrix(layer.batch_state, layer.hidden_size)
    with shard.share_work() as partition, builder.loop(0, layer.state_count) as index:
        source = shard.rows.select_rows(batch_state, index * shard.rows.batch_offsets[1] + shard.rows.first)
        out = layer.state.offset(0, index * layer.hidden_size)
        if to_batch:
            source, out = out, source
        copy_rows(
            builder,
            out,
            Matrix.absent(builder),
            source,
            partition.split(shard.rows.get_row_count(0)),
            layer.hidden_size,
        )


def _gather_inputs(shard: Shard, layer: LayerArgs, steps: Span) -> None:
    builder = shard.number.builder
    with shard.share_work() as partition:
        with loop_chunk_rows(shard, partition, steps, layer.inputs, layer.chunk_inputs) as (inputs, chunk_inputs, rows):
            copy_rows(builder, chunk_inputs, Matrix.absent(builder), inputs, rows, layer.from_input.input_size)


def _write_input_gradient(shard: Shard, layer: LayerArgs, grads: LayerGradients, steps: Span, tokens: Span) -> None:
    builder = shard.number.builder
    from_input = layer.from_input
    with builder.if_then(layer.inputs.exists), shard.share_work() as partition:
        block = Block.split(partition, tokens.size, from_input.input_size)
        backpropagate(block, from_input, layer.chunk_inputs, layer.x, accumulates=builder.constant(0) > 0)
    grad_chunk = Matrix.select(layer.inputs.exists, layer.chunk_inputs, layer.x)
    column_count = builder.select(layer.inputs.exists, from_input.input_size, from_input.output_size)
    with (
        shard.share_work() as partition,
        loop_chunk_rows(shard, partition, steps, grads.inputs, grad_chunk) as (out, grad, rows),
    ):
        copy_rows(builder, out, out.keep_if(grads.accumulates_inputs > 0), grad, rows, column_count)


def _accumulate_table(shard: Shard, layer: LayerArgs, grad_table: Floats, steps: Span) -> None:
    """Add the gradient of each token of the chunk `steps` to its row of `grad_table`."""
    builder = shard.number.builder
    rows = shard.rows
    size = layer.from_input.output_size
    with builder.loop(*steps) as step, builder.loop(0, rows.get_row_count(step)) as row:
        out = Matrix(grad_table, size).offset(layer.token_ids[rows.get_batch_token(step, row)])
        grad = layer.x.offset(rows.offsets[step] - rows.offsets[steps.start] + row)
        copy_rows(builder, out, out, grad, Span.up_to(builder.constant(1)), size)


def _clear_sums(shard: Shard, layer: LayerArgs, grads: LayerGradients, shard_count: Value) -> None:
    builder = shard.number.builder
    with shard.share_work() as partition:
        with builder.loop(0, layer.product_count) as number:
            sums = grads.get_product_sums(layer, layer.get_product(number), shard_count).get_copy(shard.number)
            sums.clear(partition.split(sums.output_size, builder.lanes))
        with builder.if_then(layer.inputs.exists):
            sums = grads.get_input_sums(layer).get_copy(shard.number)
            sums.clear(partition.split(sums.output_size, builder.lanes))


def _accumulate_sums(shard: Shard, layer: LayerArgs, grads: LayerGradients, shard_count: Value, tokens: Span) -> None:
    builder = shard.number.builder
    with shard.share_work() as partition:

        def accumulate(sums: GradientSums, grad_outputs: Matrix, inputs: Matrix) -> None:
            columns = partition.split(sums.output_size, builder.lanes)
            local_sums = sums.get_copy(shard.number)
            accumulate_gradient(builder, local_sums, columns, grad_outputs, inputs, tokens.size, partition.workspace)

        with builder.loop(0, layer.product_count) as number:
            product = layer.get_product(number)
            operands = layer.saved.offset(tokens.start, number * layer.hidden_size)
            accumulate(
                grads.get_product_sums(layer, product, shard_count), layer.h.offset(0, product.first_row), operands
            )
        with builder.if_then(layer.inputs.exists):
            accumulate(grads.get_input_sums(layer), layer.x, layer.chunk_inputs)


def _finish_gradients(partition: Partition, layer: LayerArgs, grads: LayerGradients, shard_count: Value) -> None:
    builder = shard_count.builder
    with builder.loop(0, layer.product_count) as number:
        product = layer.get_product(number)
        weight = grads.from_state.weight + product.first_row * layer.hidden_size
        bias = grads.from_state.bias.offset_if_exists(product.first_row)
        finish_gradient(
            builder, partition, weight, bias, grads.get_product_sums(layer, product, shard_count), shard_count
        )
    with builder.if_then(layer.inputs.exists):
        weight, bias, _ = grads.from_input
        finish_gradient(builder, partition, weight, bias, grads.get_input_sums(layer), shard_count)

"""The kernel calls for one direction of one recurrent layer. The caller has checked the shapes."""

from typing import NamedTuple

from rnnlab.backends.cpu.kernels.cell_step import compile_cell
from rnnlab.backends.cpu.kernels.linear import MAX_UNPACKED_ROWS
from rnnlab.backends.cpu.kernels.panels import get_packed_size
from rnnlab.backends.cpu.kernels.recurrence import recurrence_backward, recurrence_forward
from rnnlab.backends.cpu.kernels.weight_gradient import get_sums_size
from rnnlab.backends.cpu.operations.base import allocate_filled, record_copy
from rnnlab.backends.cpu.operations.embedding import record_scatter
from rnnlab.backends.cpu.operations.linear import MAX_CACHED_WEIGHTS, allocate_like, record_row_sum
from rnnlab.backends.cpu.runtime.allocator import CACHE_LINE_FLOATS
from rnnlab.backends.cpu.runtime.buffers import Buffer, get_capacity
from rnnlab.backends.cpu.runtime.plan import Argument, Plan
from rnnlab.cells import Cell

_CHUNK_TOKENS = 128
_SHARED_CHUNK_TOKENS = 256
_MAX_SHARD_ROWS = 64  # the gates of more sequences would leave a core's cache within one step
_MIN_SHARED_WEIGHTS = 32_000  # with fewer, a step is too short for threads to synchronize in it
_MAX_COPIED_WEIGHTS = 600_000  # each shard reads all weights, and has its own sums of their gradients
_MIN_STREAMING_ROWS = 12  # a shard with this many rows can read the weights from the shared cache at full speed
_MIN_UNPACKED_UNITS = 128  # for one sequence, dot products of this length are faster than panels
_MIN_TOKENS_PER_TABLE_ROW = 4
_WORK_PER_GATE = 64  # a gate's activation takes as long as this many multiply-adds


class WeightBuffers(NamedTuple):
    """The fields of `LayerWeights`, or their gradients. For token ids, `weight_ih` is a table of projected inputs."""

    weight_ih: Buffer | None
    weight_hh: Buffer | None
    bias_ih: Buffer | None
    bias_hh: Buffer | None
    cell_parameters: Buffer | None


def _should_share_steps(thread_count: int, batch_size: int, input_weights: int, recurrent_weights: int) -> bool:
    """Return whether the threads should share every step, and not each take some sequences."""
    if thread_count == 1:
        return False
    if max(input_weights, recurrent_weights) > _MAX_COPIED_WEIGHTS:
        return True
    if batch_size < 2 * thread_count:
        return max(input_weights // batch_size, recurrent_weights) > _MIN_SHARED_WEIGHTS
    return batch_size < _MIN_STREAMING_ROWS * thread_count and recurrent_weights > MAX_CACHED_WEIGHTS


class Direction:
    """Records the calls for `cell` on `inputs`, which are features or token ids. `state` is updated in place."""

    def __init__(
        self,
        plan: Plan,
        cell: Cell,
        weights: WeightBuffers,
        inputs: Buffer,
        offsets: Buffer,
        state: Buffer,  # (states, batch, hidden_size)
        is_reverse: bool,
    ) -> None:
        self._plan = plan
        self._cell = cell
        self._compiled = compile_cell(cell)
        self._weights = weights
        self._inputs = inputs
        self._offsets = offsets
        self._state = state
        self._is_reverse = is_reverse
        self._is_lookup = not inputs.dtype.is_floating_point
        self._input_size = 0 if self._is_lookup else inputs.columns
        self._batch_size, self._hidden_size = state.row_shape
        self._gate_size = cell.gates * self._hidden_size
        self._recurrent_size = cell.recurrent_blocks * self._hidden_size
        self._first_product_size = max(cell.recurrent_gates, 1) * self._hidden_size
        self._product_count = bool(cell.recurrent_gates) + cell.products
        self._token_count = get_capacity(inputs.rows)
        input_weights = self._gate_size * self._input_size
        recurrent_weights = self._recurrent_size * self._hidden_size
        token_work = input_weights + recurrent_weights + self._gate_size * _WORK_PER_GATE
        thread_count = plan.get_partition_count(self._token_count * token_work)
        self._shares_steps = _should_share_steps(thread_count, self._batch_size, input_weights, recurrent_weights)
        self._partition_count = thread_count if self._shares_steps else min(thread_count, self._batch_size)
        self._shard_count = 1 if self._shares_steps else self._partition_count
        partition_rows = -(-self._batch_size // self._shard_count)
        self._round_count = 1 if self._shares_steps else -(-partition_rows // _MAX_SHARD_ROWS)
        self._shard_rows = -(-partition_rows // self._round_count)
        chunk_tokens = _SHARED_CHUNK_TOKENS if self._shares_steps else _CHUNK_TOKENS
        self._chunk_tokens = max(self._shard_rows, min(self._token_count, chunk_tokens))

    def record_forward(self, outputs: Buffer | None, saves: bool) -> Buffer | None:
        """Write `outputs`, (tokens, hidden_size). If `saves` is set, return what `record_backward` needs."""
        plan = self._plan
        saved = plan.allocate(self._inputs.rows, self._compiled.get_saved_size(self._hidden_size)) if saves else None
        is_packed = self._token_count > MAX_UNPACKED_ROWS
        packs_weight_hh = is_packed and (self._shard_rows > 1 or self._hidden_size < _MIN_UNPACKED_UNITS)
        layer = self._describe_layer(
            input_panel_size=get_packed_size(self._input_size, self._gate_size) if is_packed else 0,
            panel_stride=get_packed_size(self._hidden_size, self._first_product_size) if packs_weight_hh else 0,
        )
        layer |= {
            "cell_function": self._compiled.forward,
            "x": None if self._is_lookup else self._allocate_rows(self._chunk_tokens, self._gate_size),
            "h": self._allocate_rows(self._shard_rows, self._recurrent_size),
            "outputs": outputs,
            "saved": saved,
            "grad_parameters": None,
        }
        schedule = self._describe_schedule(self._is_reverse)
        plan.add_partitioned_call(recurrence_forward, self._partition_count, schedule=schedule, layer=layer)
        return saved

    def record_backward(
        self, saved: Buffer | None, grad_outputs: Buffer | None, grad_inputs: Buffer | None
    ) -> WeightBuffers:
        """Return the weights' gradients. The reverse direction adds to `grad_inputs`, which the other has set."""
        plan = self._plan
        weight_ih, *other_weights = self._weights
        assert weight_ih is not None
        grad_weight_ih = None if self._is_lookup else allocate_like(plan, weight_ih)
        grads = WeightBuffers(grad_weight_ih, *(allocate_like(plan, weight) for weight in other_weights))
        grad_tables = None
        if self._is_lookup and self._is_table_small(weight_ih):
            grad_tables = allocate_filled(plan, self._shard_count, weight_ih.capacity)
        elif self._is_lookup:
            grad_inputs = plan.allocate_scratch(self._inputs.rows, self._gate_size)
        parameter_size = self._cell.parameter_rows * self._hidden_size
        sequence_count = self._shard_count * self._shard_rows
        sequence_grads = allocate_filled(plan, sequence_count, parameter_size) if parameter_size else None
        self._record_backward_call(saved, grad_outputs, grad_inputs, grad_tables, grads, sequence_grads)
        if sequence_grads is not None and grads.cell_parameters is not None:
            record_row_sum(plan, sequence_grads, grads.cell_parameters)
        if grad_tables is not None:
            total = record_row_sum(plan, grad_tables, plan.allocate_scratch(weight_ih.capacity))
            grad_table = plan.allocate(*weight_ih.shape)
            return grads._replace(weight_ih=record_copy(plan, grad_table, total.reshape(*weight_ih.shape)))
        if self._is_lookup and grad_inputs is not None:
            return grads._replace(weight_ih=record_scatter(plan, grad_inputs, self._inputs, weight_ih.rows))
        return grads

    def _is_table_small(self, table: Buffer) -> bool:
        """Return whether each partition should sum its own gradient of `table`, and not store each token's."""
        copied_rows = self._shard_count * get_capacity(table.rows)
        return not self._shares_steps and copied_rows * _MIN_TOKENS_PER_TABLE_ROW <= self._token_count

    def _record_backward_call(
        self,
        saved: Buffer | None,
        grad_outputs: Buffer | None,
        grad_inputs: Buffer | None,
        grad_tables: Buffer | None,
        grads: WeightBuffers,
        sequence_grads: Buffer | None,
    ) -> None:
        grad_x = self._allocate_rows(self._chunk_tokens, self._gate_size)
        shares_gradient = self._compiled.shares_gradient
        layer = self._describe_layer(
            input_panel_size=get_packed_size(self._gate_size, self._input_size),
            panel_stride=get_packed_size(self._first_product_size, self._hidden_size),
        )
        layer |= {
            "cell_function": self._compiled.backward,
            "x": grad_x,
            "h": grad_x if shares_gradient else self._allocate_rows(self._chunk_tokens, self._recurrent_size),
            "outputs": grad_outputs,
            "saved": saved,
            "grad_parameters": sequence_grads,
        }
        input_sums = self._allocate_rows(1, get_sums_size(self._input_size, self._gate_size))
        state_sums = self._allocate_rows(
            self._product_count, get_sums_size(self._hidden_size, self._first_product_size)
        )
        self._plan.add_partitioned_call(
            recurrence_backward,
            self._partition_count,
            schedule=self._describe_schedule(not self._is_reverse),
            layer=layer,
            grads={
                "from_input": {"weight": grads.weight_ih, "bias": grads.bias_ih, "sums": input_sums},
                "from_state": {"weight": grads.weight_hh, "bias": grads.bias_hh, "sums": state_sums},
                "inputs": grad_inputs,
                "accumulates_inputs": self._is_reverse and not self._is_lookup,
                "tables": grad_tables,
            },
        )

    def _allocate_rows(self, row_count: int, column_count: int) -> Buffer:
        """Return scratch with `row_count` rows for each shard. Its odd number of lines per row uses every cache set."""
        line_count = -(-column_count // CACHE_LINE_FLOATS) | 1
        return self._plan.allocate_scratch(self._shard_count * row_count, line_count * CACHE_LINE_FLOATS)

    def _allocate_panels(self, size: int) -> Buffer | None:
        return self._plan.allocate_scratch(size) if size else None

    def _describe_schedule(self, is_descending: bool) -> dict[str, Argument]:
        return {
            "offsets": self._offsets,
            "offset_count": self._offsets.rows,
            "is_descending": is_descending,
            "shares_steps": self._shares_steps,
            "round_count": self._round_count,
            "shard_rows": self._shard_rows,
            "chunk_tokens": self._chunk_tokens,
            "shard_offsets": self._allocate_rows(2, get_capacity(self._offsets.rows)),
        }

    def _describe_layer(self, input_panel_size: int, panel_stride: int) -> dict[str, Argument]:
        """Return the fields of `LayerArgs` that both passes share."""
        weights = self._weights
        return {
            "inputs": None if self._is_lookup else self._inputs,
            "token_ids": self._inputs if self._is_lookup else None,
            "from_input": {
                "weight": weights.weight_ih,
                "bias": weights.bias_ih,
                "input_size": self._input_size,
                "output_size": self._gate_size,
                "panels": self._allocate_panels(input_panel_size),
            },
            "from_state": {
                "weight": weights.weight_hh,
                "bias": weights.bias_hh,
                "input_size": self._hidden_size,
                "output_size": self._first_product_size,
                "panels": self._allocate_panels(panel_stride * self._product_count),
            },
            "product_count": self._product_count,
            "panel_stride": panel_stride,
            "has_first_stage": not self._cell.recurrent_gates,
            "parameters": weights.cell_parameters,
            "state_count": self._cell.states,
            "batch_state": self._state,
            "chunk_inputs": self._allocate_rows(self._chunk_tokens, self._input_size),
            "state": self._allocate_rows(self._shard_rows, self._cell.states * self._hidden_size),
            "workspace": self._allocate_rows(self._shard_rows, self._compiled.workspace_count * self._hidden_size),
        }

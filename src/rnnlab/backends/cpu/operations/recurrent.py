"""A stack of recurrent layers, as one operation."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from rnnlab.backends.base import LayerWeights, RecurrentStack
from rnnlab.backends.cpu.operations.base import Context, Gradient, Operation, allocate_filled, check_shape, record_copy
from rnnlab.backends.cpu.operations.direction import Direction, WeightBuffers
from rnnlab.backends.cpu.operations.dropout import Dropout, record_dropout
from rnnlab.backends.cpu.runtime.buffers import Buffer
from rnnlab.backends.packing import PackedLayout, TokenLookup
from rnnlab.backends.reference import run_stack
from rnnlab.cells import Cell

_INPUTS, _OFFSETS, _INITIAL_STATE, _SEEDS, _FIRST_WEIGHT = range(5)
_WEIGHT_COUNT = len(WeightBuffers._fields)


@dataclass(frozen=True)
class Recurrent(Operation):
    """(inputs, the offsets of their layout, initial state, dropout seeds, *weights) → (outputs, final state).

    The weights are the fields of each `LayerWeights` in turn. With `is_lookup`, the inputs are checked token ids, and
    each `weight_ih` of the first layer is a (vocabulary_size, gate_size) table of projected inputs, with its bias.
    """

    cell: Cell
    batch_size: int
    layer_count: int
    direction_count: int
    hidden_size: int
    dropout: float
    returns_outputs: bool
    is_lookup: bool

    def get_variable_inputs(self) -> Container[int]:
        table_count = self.direction_count if self.is_lookup else 0
        return (_INPUTS, _OFFSETS, *(_FIRST_WEIGHT + index * _WEIGHT_COUNT for index in range(table_count)))

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        self.check_shapes(ctx)
        state = self._copy_state(ctx, ctx.inputs[_INITIAL_STATE])
        return self.record_layers(ctx, state), state

    def record_layers(self, ctx: Context, state: Buffer) -> Buffer:
        """Add the forward calls, which update `state` in place, and return the top layer's outputs."""
        plan = ctx.plan
        saves = any(ctx.needs_grad)
        inputs = ctx.get_input(_INPUTS)
        saved_inputs = []
        saved_values = []
        for layer_index in range(self.layer_count):
            is_top = layer_index == self.layer_count - 1
            has_outputs = self.returns_outputs or not is_top
            allocate = plan.allocate if saves or is_top else plan.allocate_scratch
            outputs = allocate(inputs.rows if has_outputs else 0, self.direction_count * self.hidden_size)
            for direction_index in range(self.direction_count):
                direction = self._create_direction(ctx, layer_index, direction_index, inputs, state)
                columns = self._select_direction(outputs if has_outputs else None, direction_index)
                saved_values.append(direction.record_forward(columns, saves))
            if not is_top:
                inputs = self._apply_dropout(ctx, outputs, layer_index)
                if saves:
                    saved_inputs.append(inputs)
        ctx.saved = [*saved_values, *saved_inputs]
        return outputs

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        grad_state = self._copy_state(ctx, grad_outputs[1])
        grad = grad_outputs[0] if self.returns_outputs else None
        layer_inputs = [ctx.get_input(_INPUTS), *ctx.saved[self.layer_count * self.direction_count :]]
        grad_weights: list[Buffer | None] = []
        for layer_index in reversed(range(self.layer_count)):
            inputs = layer_inputs[layer_index]
            assert inputs is not None
            grad_inputs = ctx.plan.allocate(*inputs.shape) if layer_index or ctx.needs_grad[_INPUTS] else None
            layer_grads: list[Buffer | None] = []
            for direction_index in range(self.direction_count):
                direction = self._create_direction(ctx, layer_index, direction_index, inputs, grad_state)
                saved = ctx.saved[layer_index * self.direction_count + direction_index]
                layer_grads += direction.record_backward(
                    saved, self._select_direction(grad, direction_index), grad_inputs
                )
            grad_weights = layer_grads + grad_weights
            grad = grad_inputs
            if layer_index and grad is not None:
                self._apply_dropout(ctx, grad, layer_index - 1)
        return grad, None, grad_state if ctx.needs_grad[_INITIAL_STATE] else None, None, *grad_weights

    def run_reference(self, inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
        features = inputs[_INPUTS]
        seeds = inputs[_SEEDS]
        offsets = inputs[_OFFSETS]
        assert features is not None and offsets is not None
        layout = PackedLayout(np.diff(offsets.tolist()).astype(np.int64))
        starts = range(_FIRST_WEIGHT, len(inputs), _WEIGHT_COUNT)
        weights = [LayerWeights._make(inputs[start : start + _WEIGHT_COUNT]) for start in starts]
        lookup = None
        if self.is_lookup:
            lookup = TokenLookup(features, len(weights[0].weight_ih))
            for index in range(self.direction_count):
                weights[index] = weights[index]._replace(weight_ih=weights[index].weight_ih.t())

        def apply_dropout(outputs: Tensor, layer_index: int) -> Tensor:
            assert seeds is not None
            return Dropout(self.dropout).run_reference([outputs, seeds[layer_index]])[0]

        stack = RecurrentStack(self.cell, weights, self.direction_count, self.dropout)
        return run_stack(stack, lookup or features, layout, inputs[_INITIAL_STATE], apply_dropout)

    def check_shapes(self, ctx: Context) -> None:
        """Raise unless every input has the shape that the kernels assume."""
        inputs = ctx.get_input(_INPUTS)
        check_shape("inputs", inputs, inputs.rows, *([] if self.is_lookup else [inputs.columns or 1]))
        check_shape("initial_state", ctx.inputs[_INITIAL_STATE], *self._state_shape)
        gate_size = self.cell.gates * self.hidden_size
        recurrent_size = self.cell.recurrent_blocks * self.hidden_size
        for index in range(self.layer_count * self.direction_count):
            weights = self._get_weights(ctx, index)
            layer_index, direction_index = divmod(index, self.direction_count)
            suffix = f"_l{layer_index}" + ("_reverse" if direction_index else "")
            if layer_index or not self.is_lookup:
                input_size = self.direction_count * self.hidden_size if layer_index else inputs.columns
                check_shape(f"weight_ih{suffix}", weights.weight_ih, gate_size, input_size)
            else:
                table = ctx.get_input(_FIRST_WEIGHT + index * _WEIGHT_COUNT)
                check_shape(f"weight_ih{suffix}", table, table.rows, gate_size)
            if (weights.weight_hh is None and recurrent_size) or (
                weights.cell_parameters is None and self.cell.parameter_rows
            ):
                raise RuntimeError(f"weight_hh{suffix} or cell_parameters{suffix} is missing")
            check_shape(f"weight_hh{suffix}", weights.weight_hh, recurrent_size, self.hidden_size)
            check_shape(f"bias_ih{suffix}", weights.bias_ih, gate_size)
            check_shape(f"bias_hh{suffix}", weights.bias_hh, recurrent_size)
            check_shape(f"cell_parameters{suffix}", weights.cell_parameters, self.cell.parameter_rows, self.hidden_size)

    @property
    def _state_shape(self) -> tuple[int, ...]:
        return self.layer_count * self.direction_count, self.cell.states, self.batch_size, self.hidden_size

    def _copy_state(self, ctx: Context, source: Buffer | None) -> Buffer:
        if source is None:
            return allocate_filled(ctx.plan, *self._state_shape)
        return record_copy(ctx.plan, ctx.plan.allocate(*self._state_shape), source)

    def _get_weights(self, ctx: Context, index: int) -> WeightBuffers:
        start = _FIRST_WEIGHT + index * _WEIGHT_COUNT
        return WeightBuffers(*ctx.inputs[start : start + _WEIGHT_COUNT])

    def _create_direction(
        self, ctx: Context, layer_index: int, direction_index: int, inputs: Buffer, state: Buffer
    ) -> Direction:
        index = layer_index * self.direction_count + direction_index
        weights = self._get_weights(ctx, index)
        offsets = ctx.get_input(_OFFSETS)
        return Direction(ctx.plan, self.cell, weights, inputs, offsets, state.select_row(index), direction_index == 1)

    def _select_direction(self, outputs: Buffer | None, direction_index: int) -> Buffer | None:
        return outputs and outputs.select_columns(direction_index * self.hidden_size, self.hidden_size)

    def _apply_dropout(self, ctx: Context, values: Buffer, layer_index: int) -> Buffer:
        """Apply the dropout that follows layer `layer_index` to `values`, in place."""
        if self.dropout:
            record_dropout(ctx.plan, values, values, ctx.get_input(_SEEDS).select_row(layer_index), self.dropout)
        return values

"""Recurrent layers in ONNX: its RNN, GRU and LSTM operators where they apply, and otherwise a `Scan`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rnnlab import cells
from rnnlab.backends.base import LayerWeights
from rnnlab.export.cells import add_cell_scan
from rnnlab.export.graph import INT32, GraphBuilder, Operand
from rnnlab.export.modules import add_module, add_step_mask
from rnnlab.models.recurrent import RecurrentLayers


class _NativeOperator(NamedTuple):
    name: str
    gate_order: Sequence[int]  # torch's index of each of the operator's gates
    attributes: Mapping[str, object]


_NATIVE_OPERATORS = {
    cells.tanh: _NativeOperator("RNN", [0], {}),
    cells.relu: _NativeOperator("RNN", [0], {"activations": ["Relu"]}),
    cells.gru: _NativeOperator("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    cells.lstm: _NativeOperator("LSTM", [0, 3, 1, 2], {}),
}


def add_recurrent_layers(
    graph: GraphBuilder, recurrent: RecurrentLayers, x: str, lengths: str, state: str | None = None
) -> tuple[str, str]:
    """Run `recurrent` over `x`, (batch, time, input_size), from `state` or the cell's initial state.

    Return the outputs, (batch, time, output_size), whose padding is undefined, and the final state.
    A state is (layers * direction_count, cell.states, batch, hidden).
    """
    stack = recurrent.get_stack()
    state = _add_initial_state(graph, recurrent, lengths, state)
    final_states = []
    residual_sum = None
    for layer_index in range(stack.layer_count):
        outputs = []
        for direction, weights in enumerate(stack.get_layer(layer_index).weights):
            layer_state = graph.Gather(state, layer_index * stack.direction_count + direction)
            values = [graph.Gather(layer_state, index) for index in range(stack.cell.states)]
            output, values = _add_direction(graph, stack.cell, weights, x, lengths, values, reverse=direction == 1)
            outputs.append(output)
            final_states.append(_add_stack(graph, values))
        x = graph.Concat(*outputs, axis=2)
        if recurrent.layers.residual:
            residual_sum = x if residual_sum is None else graph.Add(residual_sum, x)
            x = add_module(recurrent.layers.norms[layer_index], graph, residual_sum)
    return x, _add_stack(graph, final_states)


def add_final_output(graph: GraphBuilder, recurrent: RecurrentLayers, outputs: str, lengths: str) -> str:
    """Return the output at the last step of each direction: (batch, output_size)."""
    last_outputs = graph.GatherND(outputs, graph.Unsqueeze(graph.Sub(lengths, 1), [1]), batch_dims=1)
    is_forward = torch.arange(recurrent.output_size) < recurrent.layers.hidden_size
    return graph.Where(is_forward, last_outputs, graph.Gather(outputs, 0, axis=1))


def _add_initial_state(graph: GraphBuilder, recurrent: RecurrentLayers, lengths: str, state: str | None) -> str:
    """Return `state`, with the cell's initial state for each sequence whose state is all zeros, or absent."""
    if state is not None and not any(recurrent.cell.initial_state):
        return state
    initial_state = recurrent.layers.create_initial_state(batch_size=1)
    if state is None:
        return graph.Expand(initial_state, graph.Concat(graph.Shape(lengths), [1], axis=0))
    is_zero = graph.Equal(graph.ReduceMax(graph.Abs(state), axes=[0, 1, 3]), 0.0)
    return graph.Where(is_zero, initial_state, state)


def _add_stack(graph: GraphBuilder, values: Sequence[str]) -> str:
    return graph.Concat(*(graph.Unsqueeze(value, [0]) for value in values), axis=0)


def _add_direction(
    graph: GraphBuilder, cell: cells.Cell, weights: LayerWeights, x: str, lengths: str, state: list[str], reverse: bool
) -> tuple[str, list[str]]:
    """Return the outputs, (batch, time, hidden), and the final state: `cell.states` values of (batch, hidden)."""
    if cell not in _NATIVE_OPERATORS:
        return add_cell_scan(graph, cell, weights, x, add_step_mask(graph, x, lengths), state, reverse)
    operator = _NATIVE_OPERATORS[cell]

    def reorder_gates(tensor: Tensor | None) -> Tensor:
        assert tensor is not None
        return torch.cat([tensor.chunk(cell.gates)[index] for index in operator.gate_order])[None]

    inputs: list[Operand] = [
        graph.Transpose(x, perm=[1, 0, 2]),
        reorder_gates(weights.weight_ih),
        reorder_gates(weights.weight_hh),
        torch.cat([reorder_gates(weights.bias_ih), reorder_gates(weights.bias_hh)], 1),
        graph.Cast(lengths, to=INT32),
        *(graph.Unsqueeze(value, [0]) for value in state),
    ]
    outputs, *final_state = graph.add_node(
        operator.name,
        inputs,
        output_count=1 + cell.states,
        hidden_size=len(weights.weight_ih) // cell.gates,
        direction="reverse" if reverse else "forward",
        **operator.attributes,
    )
    outputs = graph.Transpose(graph.Squeeze(outputs, [1]), perm=[1, 0, 2])
    return outputs, [graph.Squeeze(value, [0]) for value in final_state]

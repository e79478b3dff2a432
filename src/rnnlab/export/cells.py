"""Any traceable cell as an ONNX `Scan`, whose body is generated from the cell's graph."""

from collections.abc import Sequence

import numpy as np

from rnnlab.backends.base import LayerWeights
from rnnlab.cells import Cell
from rnnlab.compiler.ir import Node, Op, UntraceableError, evaluate_nodes
from rnnlab.compiler.tracer import trace_cell
from rnnlab.errors import InputError
from rnnlab.export.graph import GraphBuilder, Operand
from rnnlab.export.modules import add_affine

_ELEMENTWISE_OPERATORS = {
    Op.ADD: "Add",
    Op.SUB: "Sub",
    Op.MUL: "Mul",
    Op.DIV: "Div",
    Op.TANH: "Tanh",
    Op.SIGMOID: "Sigmoid",
    Op.EXP: "Exp",
    Op.LOG: "Log",
    Op.SQRT: "Sqrt",
    Op.SOFTPLUS: "Softplus",
    Op.ERF: "Erf",
}


def add_cell_scan(
    graph: GraphBuilder, cell: Cell, weights: LayerWeights, x: str, mask: str, state: Sequence[str], reverse: bool
) -> tuple[str, list[str]]:
    """Run one direction of `cell` over `x`, (batch, time, input_size), where `mask`, (batch, time, 1), is true.

    Return the outputs, (batch, time, hidden), and the final state. A state is `cell.states` values of (batch, hidden).
    """
    body = GraphBuilder(graph)
    hidden_size = len(weights.weight_ih) // cell.gates
    state_shape = [None, hidden_size]
    previous_state = [body.add_input(body.create_name(), np.float32, state_shape) for _ in state]
    step_x = body.add_input(body.create_name(), np.float32, [None, cell.gates * hidden_size])
    step_mask = body.add_input(body.create_name(), np.bool_, [None, 1])
    new_state = _add_step(body, cell, weights, step_x, previous_state)
    next_state = [body.Where(step_mask, new, old) for new, old in zip(new_state, previous_state, strict=True)]
    for value in [*next_state, next_state[0]]:
        body.add_output(body.create_name(), value, state_shape)

    *final_state, outputs = graph.add_node(
        "Scan",
        [*state, add_affine(graph, x, weights.weight_ih, weights.bias_ih), mask],
        output_count=cell.states + 1,
        body=body.proto,
        num_scan_inputs=2,
        scan_input_axes=[1, 1],
        scan_input_directions=[int(reverse)] * 2,
        scan_output_axes=[1],
        scan_output_directions=[int(reverse)],
    )
    return outputs, final_state


def _add_step(graph: GraphBuilder, cell: Cell, weights: LayerWeights, x: str, state: Sequence[str]) -> list[Operand]:
    """Return the state after one step. `x` is the projected input, (batch, cell.gates * hidden)."""
    try:
        traced = trace_cell(cell)
    except UntraceableError as error:
        raise InputError(
            f"The cell '{cell.name}' can't be exported, because {error}. Use rnnlab.load or `rnnlab serve`."
        ) from error
    hidden_size = len(weights.weight_ih) // cell.gates

    def project(operand: str, first_block: int, block_count: int) -> str:
        assert weights.weight_hh is not None
        rows = slice(first_block * hidden_size, (first_block + block_count) * hidden_size)
        bias = None if weights.bias_hh is None else weights.bias_hh[rows]
        return add_affine(graph, operand, weights.weight_hh[rows], bias)

    def emit_node(node: Node, operands: list[Operand]) -> Operand:
        if node.op is Op.CONSTANT:
            return float(node.value)
        if node.op is Op.HIDDEN_SIZE:
            return float(hidden_size)
        if node.op is Op.SELECT_LE:
            return graph.Where(graph.LessOrEqual(*operands[:2]), *operands[2:])
        if node.op in _ELEMENTWISE_OPERATORS:
            return graph.add_node(_ELEMENTWISE_OPERATORS[node.op], operands, 1)[0]
        operand = graph.Expand(operands[0], graph.Shape(state[0]))  # it may be a scalar, a row or a column
        if node.op is Op.MEAN:
            return graph.ReduceMean(operand, axes=[1])
        assert node.op is Op.PRODUCT
        return project(operand, cell.recurrent_gates + int(node.value), 1)

    inputs: dict[int, Operand] = dict(zip(traced.state, state, strict=True))
    inputs.update(zip(traced.x, graph.add_node("Split", [x], cell.gates, axis=1), strict=True))
    if cell.recurrent_gates:
        h = project(state[0], 0, cell.recurrent_gates)
        inputs.update(zip(traced.h, graph.add_node("Split", [h], cell.recurrent_gates, axis=1), strict=True))
    if weights.cell_parameters is not None:
        inputs.update(zip(traced.parameters, weights.cell_parameters.unbind(), strict=True))
    get_value = evaluate_nodes(traced.nodes, inputs, emit_node)
    return [get_value(index) for index in traced.new_state]

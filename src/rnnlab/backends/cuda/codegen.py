"""Generate Triton functions for a cell's step and its derivative from the traced graph."""

import functools
import hashlib
import linecache
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import triton
import triton.language as tl

from rnnlab.cells import Cell
from rnnlab.compiler.ir import Node, Op, evaluate_nodes
from rnnlab.compiler.tracer import TracedCell, trace_cell

# `mask` is false for the units that pad HIDDEN to a power of two.
_EXPRESSIONS = {
    Op.CONSTANT: "tl.full(mask.shape, float('{value}'), tl.float32)",
    Op.HIDDEN_SIZE: "tl.full(mask.shape, HIDDEN, tl.float32)",
    Op.ADD: "{0} + {1}",
    Op.SUB: "{0} - {1}",
    Op.MUL: "{0} * {1}",
    Op.DIV: "{0} / {1}",
    Op.TANH: "2 * tl.sigmoid(2 * {0}) - 1",
    Op.SIGMOID: "tl.sigmoid({0})",
    Op.EXP: "tl.exp({0})",
    Op.LOG: "tl.log({0})",
    Op.SQRT: "tl.sqrt({0})",
    Op.SOFTPLUS: "tl.maximum({0}, 0.0) + tl.log(1 + tl.exp(-tl.abs({0})))",
    Op.ERF: "tl.erf({0})",
    Op.SELECT_LE: "tl.where({0} <= {1}, {2}, {3})",
    Op.MEAN: "tl.broadcast_to(tl.sum(tl.sum(tl.where(mask, {0}, 0.0), 1), 0) / HIDDEN, mask.shape)",
}


class CellFunctions(NamedTuple):
    """A cell as Triton functions on tuples of hidden vectors.

    `forward(x, products, state, parameters, mask, HIDDEN)` returns the new state, the saved values and the operand of
    each inner product. `backward(saved, grad_state, grad_operands, parameters, mask, HIDDEN)` returns the gradients of
    `x`, `products`, `state` and `parameters`. `products` has one vector per block of `weight_hh`, and `parameters`
    holds `bias_ih`, `bias_hh` and the cell's own, in that order.
    """

    forward: triton.JITFunction
    backward: triton.JITFunction
    saved_count: int
    has_shared_gradient: bool  # whether the gradient of `products` equals that of `x`


@functools.cache
def generate_cell_functions(cell: Cell) -> CellFunctions:
    """Return the Triton functions of `cell`. Raise `UntraceableError` if it can't be traced."""
    traced = trace_cell(cell)
    biased = [*traced.x, *traced.h, *(product.result for product in traced.products)]
    unbiased = [*_get_elements("x", cell.gates), *_get_elements("products", cell.recurrent_blocks)]
    parameters = _get_elements("parameters", len(biased) + cell.parameter_rows)
    cell_parameters = dict(zip(traced.parameters, parameters[len(biased) :], strict=True))

    inputs = {node: f"({value} + {bias})" for node, value, bias in zip(biased, unbiased, parameters, strict=False)}
    inputs |= _bind_nodes("state", traced.state) | cell_parameters
    outputs = [traced.new_state, traced.saved, [product.operand for product in traced.products]]
    forward = _generate_function("x, products, state, parameters", traced, inputs, outputs)

    grad_products = (*traced.grad_h, *(product.grad_result for product in traced.products))
    inputs = _bind_nodes("saved", traced.saved) | _bind_nodes("grad_state", traced.grad_new_state) | cell_parameters
    inputs |= _bind_nodes("grad_operands", [product.grad_operand for product in traced.products])
    grad_parameters = (*traced.grad_x, *grad_products, *traced.grad_parameters)
    outputs = [traced.grad_x, grad_products, traced.grad_state, grad_parameters]
    backward = _generate_function("saved, grad_state, grad_operands, parameters", traced, inputs, outputs)
    return CellFunctions(forward, backward, len(traced.saved), grad_products == traced.grad_x)


def define_function(arguments: str, statements: Sequence[str]) -> triton.JITFunction:
    """Return a Triton function with the parameter list `arguments` and the body `statements`."""
    lines = [f"def generated({arguments}):\n", *(f"    {statement}\n" for statement in statements)]
    source = "".join(lines)
    name = f"generated_{hashlib.sha256(source.encode()).hexdigest()[:16]}"  # Triton tells functions apart by name
    lines[0] = lines[0].replace("generated", name, 1)
    filename = f"<{name}>"
    linecache.cache[filename] = (len(source), None, lines, filename)  # triton.jit reads the source through `inspect`
    namespace = {"tl": tl, "__name__": __name__}
    exec(compile("".join(lines), filename, "exec"), namespace)
    return triton.jit(namespace[name])


def _get_elements(argument: str, count: int) -> list[str]:
    return [f"{argument}[{index}]" for index in range(count)]


def _bind_nodes(argument: str, nodes: Sequence[int]) -> dict[int, str]:
    return dict(zip(nodes, _get_elements(argument, len(nodes)), strict=True))


def _generate_function(
    arguments: str, traced: TracedCell, inputs: Mapping[int, str], outputs: Sequence[Sequence[int]]
) -> triton.JITFunction:
    """Return a function that computes a tuple for each list of nodes in `outputs`, given expressions for `inputs`."""
    statements: list[str] = []

    def emit_statement(node: Node, operands: list[str]) -> str:
        variable = f"v{len(statements)}"
        statements.append(f"{variable} = {_EXPRESSIONS[node.op].format(*operands, value=node.value)}")
        return variable

    get_expression = evaluate_nodes(traced.nodes, inputs, emit_statement)
    tuples = ["(" + "".join(f"{get_expression(node)}, " for node in nodes) + ")" for nodes in outputs]
    return define_function(f"{arguments}, mask, HIDDEN: tl.constexpr", [*statements, f"return {', '.join(tuples)}"])

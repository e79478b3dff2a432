"""Trace a cell's step and its derivative into one graph."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rnnlab.cells import BUILT_IN, Cell
from rnnlab.compiler.autodiff import compute_gradients
from rnnlab.compiler.ir import Graph, Node, Op, UntraceableError, find_dependencies
from rnnlab.compiler.proxy import ParameterProxy, Proxy, apply_op, create_inputs, to_proxy
from rnnlab.compiler.verification import verify_trace

NodeIndices = tuple[int, ...]

_RECOMPUTED_OPS = (Op.ADD, Op.SUB, Op.MUL, Op.SELECT_LE)  # cheaper to recompute than to store and load


class TracedProduct(NamedTuple):
    """The nodes of one `project` call. The gradient of its weight is `grad_result.T @ operand`."""

    operand: int
    result: int
    grad_result: int
    grad_operand: int


@dataclass(frozen=True)
class TracedCell:
    """A graph, and the index in `nodes` of each value that a kernel loads or stores."""

    nodes: tuple[Node, ...]
    uniform_nodes: NodeIndices  # those whose value is the same for all units of a row
    x: NodeIndices
    h: NodeIndices
    state: NodeIndices
    parameters: NodeIndices  # the rows of `LayerWeights.cell_parameters`
    new_state: NodeIndices
    grad_new_state: NodeIndices
    grad_x: NodeIndices
    grad_h: NodeIndices
    grad_state: NodeIndices  # excludes what reaches state[0] through `h`
    grad_parameters: NodeIndices  # for one row and step; the kernel sums them
    products: tuple[TracedProduct, ...]
    # The forward values that the backward pass loads, beside `parameters`. The operands of `weight_hh` come first:
    # state[0] if there is an `h`, then each product's.
    saved: NodeIndices


@functools.cache
def trace_cell(cell: Cell) -> TracedCell:
    """Return the graph of `cell` and of its derivative. Raise `UntraceableError` if no graph matches its code."""
    traced = _record_graph(cell)
    if cell not in BUILT_IN.values():  # the tests verify those
        verify_trace(cell, traced)
    return traced


def _record_graph(cell: Cell) -> TracedCell:
    """Call `cell.step` on proxies and differentiate the result."""
    graph = Graph()
    x = create_inputs(graph, cell.gates)
    h = create_inputs(graph, cell.recurrent_gates)
    state = create_inputs(graph, cell.states)
    parameters: list[Proxy] = [ParameterProxy(graph, row.index) for row in create_inputs(graph, cell.parameter_rows)]
    results: list[Proxy] = []

    def project(operand: Proxy) -> Proxy:
        results.append(apply_op(Op.PRODUCT, operand, value=len(results)))
        return results[-1]

    try:
        values = cell.step(list(x), list(h), list(state), **cell.bind_arguments(parameters, project))
        new_state = [to_proxy(graph, value) for value in values]
    except UntraceableError:
        raise
    except Exception as error:  # the step is the user's code, and `validate_cell` has run it on tensors
        raise UntraceableError(f"it needs real tensors: {error}") from error
    forward_count = len(graph.nodes)

    grad_new_state = create_inputs(graph, cell.states)
    gradients = compute_gradients(new_state, grad_new_state)
    zero = to_proxy(graph, 0)

    def get_gradients(proxies: Sequence[Proxy]) -> NodeIndices:
        return _get_indices(gradients.get(proxy.index, zero) for proxy in proxies)

    products = []
    for product_index, result in enumerate(results):
        grad_result = gradients.get(result.index, zero)
        grad_operand = apply_op(Op.PRODUCT_TRANSPOSED, grad_result, value=product_index)
        (operand,) = graph.nodes[result.index].operands
        products.append(TracedProduct(operand, result.index, grad_result.index, grad_operand.index))

    weight_operands = [state[0].index] if h else []
    weight_operands += [product.operand for product in products]
    backward_outputs = get_gradients([*x, *h, *state, *parameters, *results])
    return TracedCell(
        nodes=tuple(graph.nodes),
        uniform_nodes=tuple(sorted(graph.uniform_nodes)),
        x=_get_indices(x),
        h=_get_indices(h),
        state=_get_indices(state),
        parameters=_get_indices(parameters),
        new_state=_get_indices(new_state),
        grad_new_state=_get_indices(grad_new_state),
        grad_x=get_gradients(x),
        grad_h=get_gradients(h),
        grad_state=get_gradients(state),
        grad_parameters=get_gradients(parameters),
        products=tuple(products),
        saved=_select_saved(graph.nodes, forward_count, backward_outputs, weight_operands, _get_indices(parameters)),
    )


def _get_indices(proxies: Iterable[Proxy]) -> NodeIndices:
    return tuple(proxy.index for proxy in proxies)


def _select_saved(
    nodes: Sequence[Node], forward_count: int, outputs: NodeIndices, required: list[int], parameters: NodeIndices
) -> NodeIndices:
    """Return `required`, then the forward nodes that `outputs` read and that can't be recomputed cheaply."""
    read = find_dependencies(nodes, outputs, known=range(forward_count))
    saved = list(required)
    available = {*required, *parameters}
    for index, node in enumerate(nodes[:forward_count]):
        is_recomputable = node.op in _RECOMPUTED_OPS and available.issuperset(node.operands)
        if is_recomputable or node.op in (Op.CONSTANT, Op.HIDDEN_SIZE):
            available.add(index)
        elif index in read and index not in available:
            saved.append(index)
            available.add(index)
    return tuple(saved)

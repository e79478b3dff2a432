"""The intermediate representation: a graph of primitive operations on (batch, hidden) values."""

import enum
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

ValueT = TypeVar("ValueT")


class UntraceableError(Exception):
    """The traced code does something that a graph can't represent."""


class Op(enum.Enum):
    """A primitive operation. Those without a comment are elementwise, as in torch."""

    INPUT = "input"  # `value` numbers the inputs
    CONSTANT = "constant"  # `value` is the number
    HIDDEN_SIZE = "hidden_size"  # the number of units, as a float
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    DIV = "div"
    TANH = "tanh"
    SIGMOID = "sigmoid"
    EXP = "exp"
    LOG = "log"
    SQRT = "sqrt"
    SOFTPLUS = "softplus"
    ERF = "erf"
    SELECT_LE = "select_le"  # (a, b, then, otherwise): `then` where a <= b, so a NaN selects `otherwise`
    MEAN = "mean"  # over the hidden axis, broadcast back to every unit
    PRODUCT = "product"  # operand @ block.T + bias, with block `recurrent_gates + value` of weight_hh
    PRODUCT_TRANSPOSED = "product_transposed"  # operand @ block, with the same block


class Node(NamedTuple):
    """One operation. `operands` are the indices of earlier nodes."""

    op: Op
    operands: tuple[int, ...] = ()
    value: float = 0


class Graph:
    """Nodes in topological order. Equal nodes are stored once."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.uniform_nodes: set[int] = set()  # those whose value is the same for all units of a row
        self._indices: dict[Node, int] = {}

    def add_node(self, node: Node) -> int:
        """Return the index of `node`, appending it if it is new."""
        if node not in self._indices:
            self._indices[node] = len(self.nodes)
            if self._is_uniform(node):
                self.uniform_nodes.add(len(self.nodes))
            self.nodes.append(node)
        return self._indices[node]

    def _is_uniform(self, node: Node) -> bool:
        if node.op in (Op.INPUT, Op.PRODUCT, Op.PRODUCT_TRANSPOSED):
            return False
        return node.op is Op.MEAN or self.uniform_nodes.issuperset(node.operands)


def find_dependencies(nodes: Sequence[Node], outputs: Iterable[int], known: Collection[int] = ()) -> set[int]:
    """Return `outputs` and the nodes that they depend on, without descending into the operands of `known` nodes."""
    dependencies = set(outputs)
    for index in reversed(range(len(nodes))):
        if index in dependencies and index not in known:
            dependencies.update(nodes[index].operands)
    return dependencies


def evaluate_nodes(
    nodes: Sequence[Node], known: Mapping[int, ValueT], emit: Callable[[Node, list[ValueT]], ValueT]
) -> Callable[[int], ValueT]:
    """Return a function from a node's index to its value. It calls `emit(node, operands)` at most once per node."""

    @functools.cache
    def get_value(index: int) -> ValueT:
        if index in known:
            return known[index]
        node = nodes[index]
        return emit(node, [get_value(operand) for operand in node.operands])

    return get_value

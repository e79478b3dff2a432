"""Proxies, which stand in for tensors and record each operation in a graph.

They implement PyTorch's public `__torch_function__` protocol, so `torch.tanh(proxy)` is dispatched here.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from torch import Tensor

from rnnlab.compiler.ir import Graph, Node, Op, UntraceableError

_MAX_EXPANDED_EXPONENT = 64  # a power is expanded to one multiplication per unit of its exponent


def create_inputs(graph: Graph, count: int) -> list[Proxy]:
    """Add `count` inputs to `graph`."""
    return [Proxy(graph, graph.add_node(Node(Op.INPUT, value=len(graph.nodes)))) for _ in range(count)]


def to_proxy(graph: Graph, value: object) -> Proxy:
    """Return `value` if it is a proxy, or a constant of `graph` if it is a number or a scalar tensor."""
    if isinstance(value, Proxy):
        return value
    if isinstance(value, int | float) or (isinstance(value, Tensor) and value.dim() == 0 and not value.requires_grad):
        return Proxy(graph, graph.add_node(Node(Op.CONSTANT, value=float(value))))
    raise UntraceableError(f"it uses a {type(value).__name__} that is not an argument")


def apply_op(op: Op, *operands: object, value: int = 0) -> Proxy:
    """Record `op` on `operands`, of which at least one is a proxy."""
    graph = next(operand.graph for operand in operands if isinstance(operand, Proxy))
    if op in (Op.ADD, Op.MUL) and all(isinstance(operand, Condition) for operand in operands):
        raise UntraceableError("it does arithmetic on two boolean tensors; use & and |")
    indices = tuple(to_proxy(graph, operand).index for operand in operands)
    if op is Op.MEAN and indices[0] in graph.uniform_nodes:
        return Proxy(graph, indices[0])
    return Proxy(graph, graph.add_node(Node(op, indices, value)))


def select_le(a: object, b: object, then: object, otherwise: object) -> Proxy:
    """Return `then` where `a <= b`, and `otherwise` elsewhere."""
    return apply_op(Op.SELECT_LE, a, b, then, otherwise)


def _create_operator(op: Op, reflected: bool = False) -> Callable[[Proxy, object], Proxy]:
    return lambda a, b: apply_op(op, b, a) if reflected else apply_op(op, a, b)


class Proxy:
    """The node `index` of `graph`, with a tensor's operators."""

    def __init__(self, graph: Graph, index: int) -> None:
        self.graph = graph
        self.index = index

    __add__ = _create_operator(Op.ADD)
    __radd__ = _create_operator(Op.ADD, reflected=True)
    __sub__ = _create_operator(Op.SUB)
    __rsub__ = _create_operator(Op.SUB, reflected=True)
    __mul__ = _create_operator(Op.MUL)
    __rmul__ = _create_operator(Op.MUL, reflected=True)
    __truediv__ = _create_operator(Op.DIV)
    __rtruediv__ = _create_operator(Op.DIV, reflected=True)

    def __neg__(self) -> Proxy:
        return self * -1

    def __abs__(self) -> Proxy:
        return self.abs()

    def __pow__(self, exponent: object) -> Proxy:
        if not isinstance(exponent, int | float) or 2 * exponent % 1 or not 0 < abs(exponent) <= _MAX_EXPANDED_EXPONENT:
            raise UntraceableError(f"it uses an exponent that is not a multiple of 0.5 up to {_MAX_EXPANDED_EXPONENT}")
        if exponent < 0:
            return 1 / self**-exponent
        if exponent == 0.5:
            return self.sqrt()
        return self if exponent == 1 else self * self ** (exponent - 1)

    def __le__(self, other: object) -> Condition:
        return Condition.from_proxy(select_le(self, other, 1, 0))

    def __ge__(self, other: object) -> Condition:
        return Condition.from_proxy(select_le(other, self, 1, 0))

    def __lt__(self, other: object) -> Condition:
        return Condition.from_proxy(select_le(other, self, 0, self <= other))

    def __gt__(self, other: object) -> Condition:
        return Condition.from_proxy(select_le(self, other, 0, self >= other))

    def _reject_operator(self, *arguments: object) -> NoReturn:
        raise UntraceableError("it branches on a tensor, tests tensors for equality or modifies one in place")

    __bool__ = __eq__ = __iadd__ = __isub__ = __imul__ = __itruediv__ = _reject_operator

    @property
    def shape(self) -> tuple[Proxy | None, ...]:
        """Return (batch, hidden). The batch size differs between steps, so it is unavailable."""
        return None, Proxy(self.graph, self.graph.add_node(Node(Op.HIDDEN_SIZE)))

    def __getattr__(self, name: str) -> Callable[..., Proxy]:
        if name == "where":  # the method's arguments are in another order than the function's
            return lambda condition, other: _trace_where(condition, self, other)
        return functools.partial(_get_function(name), self)

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> Proxy:
        options = {name: value for name, value in (kwargs or {}).items() if name != "inplace" or value}
        return _get_function(function.__name__)(*args, **options)


class ParameterProxy(Proxy):
    """A (hidden,) vector."""

    @property
    def shape(self) -> tuple[Proxy | None, ...]:
        return super().shape[1:]


class Condition(Proxy):
    """A boolean tensor: 1 where it holds, and 0 elsewhere."""

    @staticmethod
    def from_proxy(proxy: Proxy) -> Condition:
        return Condition(proxy.graph, proxy.index)

    def __invert__(self) -> Condition:
        return Condition.from_proxy(select_le(self, 0, 1, 0))

    def __and__(self, other: Condition) -> Condition:
        return Condition.from_proxy(select_le(self, 0, 0, other))

    def __or__(self, other: Condition) -> Condition:
        return Condition.from_proxy(select_le(self, 0, other, 1))


def _get_function(name: str) -> Callable[..., Proxy]:
    if name not in _FUNCTIONS:
        raise UntraceableError(f"it uses {name}")
    return _FUNCTIONS[name]


def _create_function(op: Op) -> Callable[..., Proxy]:
    return lambda *operands: apply_op(op, *operands)


def _trace_where(condition: Proxy, input: object, other: object) -> Proxy:
    return select_le(condition, 0, other, input)


def _trace_clamp(x: Proxy, min: object = None, max: object = None) -> Proxy:
    """Bound `x`. It receives the gradient at a bound, and a NaN is propagated."""
    if min is not None:
        x = select_le(min, x, x, select_le(x, min, min, x))
    if max is not None:
        x = select_le(x, max, x, select_le(max, x, max, x))
    return x


def _trace_maximum(a: Proxy, b: Proxy) -> Proxy:
    """Return the larger operand. As in torch, a tie splits the gradient, and a NaN is propagated."""
    midpoint = a * 0.5 + b * 0.5
    return select_le(a, b, select_le(b, a, midpoint, b), select_le(b, a, a, midpoint))


def _trace_gelu(x: Proxy, approximate: str = "none") -> Proxy:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).erf())


def _trace_softplus(x: Proxy, beta: float = 1, threshold: float = 20) -> Proxy:
    scaled = x if beta == 1 else x * beta
    result = apply_op(Op.SOFTPLUS, scaled)
    return select_le(scaled, threshold, result if beta == 1 else result / beta, x)


def _trace_mean(x: Proxy, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> Proxy:
    if dim not in (-1, 1, (-1,), (1,), [-1], [1]) or not keepdim:
        raise UntraceableError("it uses a reduction without dim=-1 and keepdim=True")
    return apply_op(Op.MEAN, x)


def _trace_variance(
    x: Proxy, dim: int | None = None, unbiased: bool = True, keepdim: bool = False, correction: float | None = None
) -> Proxy:
    variance = _trace_mean((x - _trace_mean(x, dim, keepdim)).square(), dim, keepdim)
    correction = int(unbiased) if correction is None else correction
    hidden_size = to_proxy(x.graph, x.shape[-1])
    return variance * (hidden_size / (hidden_size - correction)) if correction else variance


def _trace_rms_norm(
    x: Proxy, normalized_shape: Sequence[object], weight: object = None, eps: float | None = None
) -> Proxy:
    if len(normalized_shape) != 1 or not isinstance(normalized_shape[0], Proxy):
        raise UntraceableError("it normalizes over a shape other than x.shape[-1:]")
    float32_eps = 2.0**-23
    normalized = x * (apply_op(Op.MEAN, x * x) + (float32_eps if eps is None else eps)).rsqrt()
    return normalized if weight is None else normalized * weight


def _trace_layer_norm(
    x: Proxy, normalized_shape: Sequence[object], weight: object = None, bias: object = None, eps: float = 1e-5
) -> Proxy:
    normalized = _trace_rms_norm(x - apply_op(Op.MEAN, x), normalized_shape, weight, eps)
    return normalized if bias is None else normalized + bias


_TORCH_PRIMITIVES = (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.TANH, Op.SIGMOID, Op.EXP, Op.LOG, Op.SQRT, Op.ERF)

_FUNCTIONS: dict[str, Callable[..., Proxy]] = {
    **{op.value: _create_function(op) for op in _TORCH_PRIMITIVES},
    "cosh": lambda x: 0.5 * (x.exp() + (-x).exp()),
    "neg": lambda x: -x,
    "float": lambda x: Proxy(x.graph, x.index),
    "zeros_like": lambda x: to_proxy(x.graph, 0),
    "ones_like": lambda x: to_proxy(x.graph, 1),
    "full_like": lambda x, fill_value: to_proxy(x.graph, fill_value),
    "square": lambda x: x * x,
    "pow": lambda x, exponent: x**exponent,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "reciprocal": lambda x: 1 / x,
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "relu": lambda x: select_le(x, 0, 0, x),
    "leaky_relu": lambda x, negative_slope=0.01: select_le(x, 0, x * negative_slope, x),
    "abs": lambda x: x.relu() + (-x).relu(),
    "silu": lambda x: x * x.sigmoid(),
    "softsign": lambda x: x / (1 + x.abs()),
    "softplus": _trace_softplus,
    "log_sigmoid": lambda x: -apply_op(Op.SOFTPLUS, -x),  # the name under which torch dispatches logsigmoid
    "gelu": _trace_gelu,
    "clamp": _trace_clamp,
    "maximum": _trace_maximum,
    "minimum": lambda a, b: -_trace_maximum(-a, -b),
    "where": _trace_where,
    "mean": _trace_mean,
    "sum": lambda x, dim=None, keepdim=False: _trace_mean(x, dim, keepdim) * x.shape[-1],
    "var": _trace_variance,
    "std": lambda x, *args, **kwargs: _trace_variance(x, *args, **kwargs).sqrt(),
    "rms_norm": _trace_rms_norm,
    "layer_norm": _trace_layer_norm,
}

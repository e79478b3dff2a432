"""Lower the elementwise operations of a graph to vector instructions."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence

from rnnlab.backends.cpu.codegen.builder import KernelBuilder
from rnnlab.backends.cpu.codegen.values import Value
from rnnlab.compiler.ir import Node, Op, evaluate_nodes

_ROUNDING_BIAS = 1.5 * 2**23  # adding it rounds a float to an integer, which lands in its lowest bits
_LN2_HIGH = 0.693359375  # its product with a small integer is exact
_LN2_LOW = -2.12194440e-4
_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23
_ERFC_COEFFICIENTS = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
# Minimax fits: 2^r on [-0.5, 0.5], and tanh(x) / x in x² up to the limit. Both are within 4e-7, relatively, in float32.
_EXP2_COEFFICIENTS = (1, 0.693146978, 0.240222421, 0.0555073375, 0.00967151305, 0.00132647273)
_TANH_NUMERATOR = (1, 0.134032145, 0.00352193858, 2.10437574e-05, 1.39620768e-08)
_TANH_DENOMINATOR = (1, 0.467365384, 0.0259772241, 0.000332875672, 8.02389252e-07)
_TANH_LIMIT = 8.7


def _emit_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Return the sum of `coefficients[k] * x**k`."""
    total = x.builder.constant(coefficients[-1], x.builder.vector)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def emit_saturating_exp(x: Value) -> Value:
    """Return e^x as 2^n · e^r, with an integer n and a small r. It saturates near the limits of float32."""
    builder = x.builder
    x = x.maximum(-87.3).minimum(88.3)
    biased = x * math.log2(math.e) + _ROUNDING_BIAS
    n = biased - _ROUNDING_BIAS
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    series = _emit_polynomial(r, [1 / math.factorial(power) for power in range(7)])
    exponent = (biased.convert("bitcast", builder.int_vector) + 127) << _MANTISSA_BITS
    return series * exponent.convert("bitcast", builder.vector)


def _emit_exp(x: Value) -> Value:
    return x.builder.select(x > 88.3, math.inf, emit_saturating_exp(x))


def _emit_sigmoid(x: Value) -> Value:
    """Return 1 / (1 + 2^n · 2^r), with an integer n and r in [-0.5, 0.5]."""
    builder = x.builder
    x = x.maximum(-87.3).minimum(87.3)
    factor = builder.constant(-math.log2(math.e), builder.vector)
    biased = x * factor + (_ROUNDING_BIAS + 127)
    r = builder.call(f"llvm.fmuladd.v{builder.lanes}f32", builder.vector, x, factor, (_ROUNDING_BIAS + 127) - biased)
    series = _emit_polynomial(r, _EXP2_COEFFICIENTS)
    scale = (biased.convert("bitcast", builder.int_vector) << _MANTISSA_BITS).convert("bitcast", builder.vector)
    return 1 / (series * scale + 1)


def _emit_tanh(x: Value) -> Value:
    x = x.maximum(-_TANH_LIMIT).minimum(_TANH_LIMIT)
    square = x * x
    ratio = x * _emit_polynomial(square, _TANH_NUMERATOR) / _emit_polynomial(square, _TANH_DENOMINATOR)
    return ratio.maximum(-1).minimum(1)


def _emit_abs(x: Value) -> Value:
    return x.builder.call(f"llvm.fabs.v{x.builder.lanes}f32", x.builder.vector, x)


def _emit_small_log1p(x: Value) -> Value:
    """Return log(1 + x) for x in [-0.5, 1], by the series of 2 atanh(x / (2 + x))."""
    ratio = x / (2 + x)
    return ratio * _emit_polynomial(ratio * ratio, [2 / (2 * power + 1) for power in range(7)])


def emit_log(x: Value) -> Value:
    """Return log(x) as n log(2) + log(m), where x = 2^n · m and m is in [√½, √2)."""
    builder = x.builder
    bits = x.convert("bitcast", builder.int_vector)
    exponent = ((bits + ((127 << _MANTISSA_BITS) - _SQRT_HALF_BITS)) >> _MANTISSA_BITS) - 127
    mantissa = (bits - (exponent << _MANTISSA_BITS)).convert("bitcast", builder.vector)
    result = exponent.convert("sitofp", builder.vector) * math.log(2) + _emit_small_log1p(mantissa - 1)
    result = builder.select(x.equals(math.inf), x, builder.select(x > 0, result, math.nan))
    return builder.select(x.equals(0), -math.inf, result)


def _emit_softplus(x: Value) -> Value:
    return x.maximum(0) + _emit_small_log1p(emit_saturating_exp(_emit_abs(x) * -1))


def _emit_erf(x: Value) -> Value:
    """Return erf(x) by its series near zero, and elsewhere by Abramowitz and Stegun's formula 7.1.26."""
    square = x * x
    terms = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(6)]
    t = 1 / (1 + 0.3275911 * _emit_abs(x))
    complement = t * _emit_polynomial(t, _ERFC_COEFFICIENTS) * emit_saturating_exp(square * -1)
    tail = x.builder.select(x < 0, complement - 1, 1 - complement)
    return x.builder.select(square < 0.25, x * _emit_polynomial(square, terms), tail)


_EMITTERS: dict[Op, Callable[..., Value]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
    Op.EXP: _emit_exp,
    Op.TANH: _emit_tanh,
    Op.SIGMOID: _emit_sigmoid,
    Op.LOG: emit_log,
    Op.SOFTPLUS: _emit_softplus,
    Op.ERF: _emit_erf,
    Op.SQRT: lambda x: x.builder.call(f"llvm.sqrt.v{x.builder.lanes}f32", x.builder.vector, x),
    Op.SELECT_LE: lambda a, b, then, otherwise: a.builder.select(a <= b, then, otherwise),
}


def create_evaluator(
    builder: KernelBuilder, nodes: Sequence[Node], known: Mapping[int, Value]
) -> Callable[[int], Value]:
    """Return a function from an index in `nodes` to its vector, given the `known` ones. It emits each node once."""

    def emit(node: Node, operands: list[Value]) -> Value:
        if node.op is Op.CONSTANT:
            return builder.constant(node.value, builder.vector)
        return _EMITTERS[node.op](*operands)

    return evaluate_nodes(nodes, known, emit)

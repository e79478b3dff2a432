"""The torch functions that a recording supports on plan values. Each handler takes the trace, then torch's arguments.

A handler's signature lists all that it supports, so any other argument raises.
"""

import functools
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from rnnlab.backends.cpu.operations.losses import CrossEntropy, Sum, count_valid_targets
from rnnlab.backends.cpu.operations.normalization import LayerNorm
from rnnlab.backends.cpu.operations.pointwise import Pointwise
from rnnlab.backends.cpu.recording import views
from rnnlab.backends.cpu.recording.host import iterate_arguments
from rnnlab.backends.cpu.recording.trace import PlanTensor, Trace
from rnnlab.backends.cpu.runtime.buffers import Shape, Slot
from rnnlab.compiler.ir import UntraceableError
from rnnlab.compiler.proxy import Proxy

_REARRANGING_FUNCTIONS = (
    *("__getitem__", "chunk", "narrow", "select", "split", "split_with_sizes", "unbind"),
    *("contiguous", "flatten", "reshape", "squeeze", "unflatten", "unsqueeze", "view"),
    *("expand", "flip", "movedim", "permute", "repeat", "t", "transpose"),
)
_FACTORY_METHODS = ("new_full", "new_ones", "new_zeros")
_REFLECTED_OPERATORS = {"__rsub__": "sub", "__rdiv__": "div", "__rtruediv__": "div"}


def call_on_plan_values(
    trace: Trace, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """Record `function(*args, **kwargs)`, some of whose arguments are plan values."""
    name = function.__name__
    args = [argument if (value := trace.find_plan_value(argument)) is None else value for argument in args]
    if name in _HANDLERS:
        return _HANDLERS[name](trace, *args, **kwargs)
    if name in _FACTORY_METHODS:
        return trace.run_on_host(function, [torch.empty(0, dtype=torch.float32), *args[1:]], kwargs)
    if name in _REARRANGING_FUNCTIONS:
        tensor, *options = args
        if any(
            isinstance(option, Tensor | Slot | torch.dtype) for option in iterate_arguments(*options, *kwargs.values())
        ):
            raise UntraceableError(f"it calls {name} with a tensor, a dtype or a variable size")
        return views.rearrange(
            trace, _require_plan_value(tensor), lambda indices: _as_tensors(function(indices, *options, **kwargs))
        )
    if name in _REFLECTED_OPERATORS:
        function = getattr(torch, _REFLECTED_OPERATORS[name])
        args = args[::-1]
    return _apply_pointwise(trace, lambda *operands: Proxy.__torch_function__(function, (), operands, kwargs), *args)


def _as_tensors(result: object) -> Tensor | Sequence[Tensor]:
    assert isinstance(result, Tensor | tuple | list)
    return result


def _require_plan_value(argument: object) -> PlanTensor:
    if not isinstance(argument, PlanTensor):
        raise UntraceableError("it passes a plan value as an argument that must be constant")
    return argument


def _broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(
        next((size for size in sizes if isinstance(size, Slot) or size != 1), 1) for sizes in zip(*padded, strict=True)
    )


def _expand_to_float(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    if torch.promote_types(tensor.dtype, torch.float32) is not torch.float32:
        raise UntraceableError(f"it computes in {tensor.dtype}")
    return tensor.float().expand(shape)


def _broadcast_to(trace: Trace, tensor: Tensor, shape: Shape) -> Tensor:
    if not isinstance(tensor, PlanTensor):
        result = trace.run_on_host(_expand_to_float, [tensor, shape], {})
    elif tensor.traced_shape == shape:
        result = tensor
    else:
        result = views.rearrange(trace, tensor, lambda indices: indices.expand([int(size) for size in shape]))
    assert isinstance(result, Tensor)
    return result


def _apply_pointwise(trace: Trace, function: Callable[..., Proxy], *args: object) -> PlanTensor:
    """Record the elementwise `function` of `args`, which are tensors and constants."""
    tensors = [argument for argument in args if isinstance(argument, Tensor)]

    def call_with_proxies(*proxies: Proxy) -> Proxy:
        remaining = iter(proxies)
        return function(*(next(remaining) if isinstance(argument, Tensor) else argument for argument in args))

    operation = Pointwise.from_function(call_with_proxies, len(tensors))
    shape = _broadcast_shapes([trace.get_shape(tensor) for tensor in tensors])
    (result,) = trace.apply(operation, [_broadcast_to(trace, tensor, shape) for tensor in tensors])
    return views.reshape(result, *shape)


def _sum_all(trace: Trace, values: PlanTensor, is_mean: bool = False, divisor: Tensor | None = None) -> PlanTensor:
    return views.reshape(trace.apply(Sum(is_mean), [values, divisor])[0])


def _record_sum(
    trace: Trace, input: PlanTensor, dim: int | None = None, keepdim: bool = False, *, is_mean: bool
) -> PlanTensor:
    if dim is None and not keepdim:
        return _sum_all(trace, input, is_mean)
    if not isinstance(dim, int):
        raise UntraceableError("it sums over several dimensions")
    total = views.sum_dimension(trace, input, dim, keepdim)
    return _apply_pointwise(trace, Proxy.__truediv__, total, int(input.traced_shape[dim])) if is_mean else total


def _apply_reduction(trace: Trace, losses: PlanTensor, reduction: str) -> PlanTensor:
    return losses if reduction == "none" else _sum_all(trace, losses, {"mean": True, "sum": False}[reduction])


def _require_none(options: Mapping[str, object]) -> None:
    if names := [name for name, value in options.items() if value is not None]:
        raise UntraceableError(f"it passes {names[0]} to a loss")


def _record_cross_entropy(
    trace: Trace,
    input: PlanTensor,
    target: Tensor,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    **options: object,
) -> PlanTensor:
    _require_none(options)
    _, class_count = input.traced_shape
    key = (input.buffer.owner, input.traced_shape, id(target), ignore_index)
    cached = trace.cache.get(key)
    if isinstance(cached, tuple) and input.node is None and not label_smoothing:  # the same loss again, for reporting
        losses, target_count, _ = cached
    else:
        target_count = trace.run_on_host(count_valid_targets, [target, class_count, ignore_index], {})
        losses, unsmoothed_losses = trace.apply(CrossEntropy(label_smoothing, ignore_index), [input, target])
        trace.cache[key] = (_record_detach(trace, unsmoothed_losses), target_count, target)
    assert isinstance(target_count, Tensor)
    return (
        _sum_all(trace, losses, divisor=target_count)
        if reduction == "mean"
        else _apply_reduction(trace, losses, reduction)
    )


def _create_elementwise_loss(function: Callable[[Proxy, Proxy], Proxy]) -> Callable[..., PlanTensor]:
    def record_loss(
        trace: Trace, input: Tensor, target: Tensor, *, reduction: str = "mean", **options: object
    ) -> PlanTensor:
        _require_none(options)
        if trace.get_shape(input) != trace.get_shape(target):
            raise UntraceableError("its outputs and targets have different shapes")
        return _apply_reduction(trace, _apply_pointwise(trace, function, input, target), reduction)

    return record_loss


def _record_layer_norm(
    trace: Trace, input: Tensor, normalized_shape: Sequence[int], weight: Tensor, bias: Tensor, eps: float = 1e-5
) -> PlanTensor:
    if len(trace.get_shape(input)) != 2 or len(normalized_shape) != 1 or weight is None or bias is None:
        raise UntraceableError("it normalizes other than the columns of a matrix, with a weight and a bias")
    return trace.apply(LayerNorm(eps), [input, weight, bias])[0]


def _record_detach(trace: Trace, input: PlanTensor) -> PlanTensor:
    return PlanTensor.create(input.buffer, input.traced_shape, None)


def _record_view_as(trace: Trace, input: PlanTensor, other: Tensor) -> object:
    shape = trace.get_shape(other)
    if shape and isinstance(shape[0], Slot):
        if input.buffer.rows is not shape[0] or input.buffer.reshape(*shape).columns != input.buffer.columns:
            raise UntraceableError("it changes a row count that varies")
        return views.reshape(input, *shape)
    return views.rearrange(trace, input, lambda indices: indices.view([int(size) for size in shape]))


def _record_cat(trace: Trace, tensors: Sequence[Tensor], dim: int = 0) -> PlanTensor:
    return views.concatenate(trace, tensors, dim)


def _record_stack(trace: Trace, tensors: Sequence[Tensor], dim: int = 0) -> PlanTensor:
    values = [_require_plan_value(trace.find_plan_value(tensor)) for tensor in tensors]
    parts = [
        views.gather_elements(trace, value, views.enumerate_elements(value.traced_shape).unsqueeze(dim))
        for value in values
    ]
    return views.concatenate(trace, parts, dim)


_HANDLERS: dict[str, Callable[..., object]] = {
    "binary_cross_entropy_with_logits": _create_elementwise_loss(lambda logits, y: logits.softplus() - logits * y),
    "cat": _record_cat,
    "cross_entropy": _record_cross_entropy,
    "detach": _record_detach,
    "float": lambda trace, input: input,
    "index_select": views.select_indices,
    "l1_loss": _create_elementwise_loss(lambda outputs, y: abs(outputs - y)),
    "layer_norm": _record_layer_norm,
    "mean": functools.partial(_record_sum, is_mean=True),
    "mse_loss": _create_elementwise_loss(lambda outputs, y: (outputs - y) ** 2),
    "reshape_as": _record_view_as,
    "stack": _record_stack,
    "sum": functools.partial(_record_sum, is_mean=False),
    "view_as": _record_view_as,
}

"""Route every torch call to the trace that is being recorded, if there is one."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar, cast

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rnnlab.backends.cpu.recording.functions import call_on_plan_values
from rnnlab.backends.cpu.recording.host import iterate_arguments
from rnnlab.backends.cpu.recording.trace import PlanTensor, Trace
from rnnlab.backends.cpu.runtime.buffers import Shape
from rnnlab.compiler.ir import UntraceableError

ResultT = TypeVar("ResultT")


def _get_size(shape: Shape, dim: int | None = None) -> object:
    return shape if dim is None else shape[dim]


_SHAPE_QUERIES: dict[str, Callable[..., object]] = {
    "shape": lambda shape: shape,
    "size": _get_size,
    "dim": len,
    "ndim": len,
    "__len__": lambda shape: int(shape[0]),
    "numel": lambda shape: math.prod(map(int, shape)),
}
_TYPE_QUERIES = ("dtype", "device", "is_cpu", "is_cuda", "is_sparse", "is_floating_point")

_active_trace: ContextVar[Trace | None] = ContextVar("active_trace", default=None)


def get_active_trace() -> Trace | None:
    """Return the trace that this thread is recording."""
    return _active_trace.get()


@contextmanager
def _set_active_trace(trace: Trace | None) -> Iterator[None]:
    token = _active_trace.set(trace)
    try:
        yield
    finally:
        _active_trace.reset(token)


@contextmanager
def record_calls(trace: Trace) -> Iterator[None]:
    """Record the torch calls and the backend's operations of the body in `trace`."""
    with _set_active_trace(trace), _RecordingMode():
        yield


@contextmanager
def pause_recording() -> Iterator[None]:
    """Let the trace's own torch calls run as usual."""
    with _set_active_trace(None):
        yield


def run_on_host(function: Callable[..., ResultT], *args: object, max_rows: int | None = None) -> ResultT:
    """Return `function(*args)`, which is None or tensors. A recording repeats the call for each batch.

    With `max_rows`, the first result's row count may vary between batches, up to that many.
    """
    trace = get_active_trace()
    if trace is None:
        return function(*args)
    with pause_recording():
        return cast(ResultT, trace.run_on_host(function, args, {}, max_rows))


class _RecordingMode(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        trace = get_active_trace()
        if trace is None or func is torch._C._set_grad_enabled:
            return func(*args, **kwargs)
        is_attribute = func.__name__ == "__get__"
        name = getattr(func, "__self__", func).__name__ if is_attribute else func.__name__
        with pause_recording():
            if name in _SHAPE_QUERIES:
                shape: Shape = trace.get_shape(cast(Tensor, args[0]))
                return _SHAPE_QUERIES[name](shape, *args[1:], **kwargs)
            if name in _TYPE_QUERIES:
                return func(torch.empty(0, dtype=torch.float32) if isinstance(args[0], PlanTensor) else args[0])
            if is_attribute or _is_in_place(name, kwargs):
                raise UntraceableError(f"it uses {name}, which reads an attribute or modifies a tensor in place")
            arguments = iterate_arguments(*args, *kwargs.values())
            if any(trace.find_plan_value(argument) is not None for argument in arguments):
                return call_on_plan_values(trace, func, args, kwargs)
            return trace.run_on_host(func, args, kwargs)


def _is_in_place(name: str, kwargs: Mapping[str, object]) -> bool:
    if name.endswith("__"):
        return name.startswith("__set") or (name.startswith("__i") and name != "__invert__")
    return name.endswith("_") or bool(kwargs.get("inplace")) or kwargs.get("out") is not None

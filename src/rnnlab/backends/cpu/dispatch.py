"""Run an operation at once, or add it to the step that is being recorded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor

from rnnlab.backends.cpu.codegen.target import Target, get_host_target
from rnnlab.backends.cpu.operations.base import Operation
from rnnlab.backends.cpu.operations.eager import run_eagerly
from rnnlab.backends.cpu.recording.mode import get_active_trace, pause_recording

_target: ContextVar[Target | None] = ContextVar("target", default=None)


@contextmanager
def use_target(target: Target) -> Iterator[None]:
    """Compile the operations of the body, and their backward passes, for `target`."""
    token = _target.set(target)
    try:
        yield
    finally:
        _target.reset(token)


def apply_operation(operation: Operation, *inputs: Tensor | None) -> Sequence[Tensor]:
    """Return the outputs of `operation` on `inputs`."""
    trace = get_active_trace()
    if trace is None:
        return run_eagerly(operation, _target.get() or get_host_target(), inputs)
    with pause_recording():
        return trace.apply(operation, inputs)

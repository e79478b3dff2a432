"""The interface of an operation."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from rnnlab.backends.cpu.kernels.arrays import copy_matrix, fill_array
from rnnlab.backends.cpu.runtime.buffers import Buffer, Extent
from rnnlab.backends.cpu.runtime.plan import WORK_PER_ELEMENT, Plan


class SparseGradient(NamedTuple):
    """The gradient of some rows of a table."""

    row_indices: Buffer  # ascending
    values: Buffer
    row_count: int  # of the table


Gradient = Buffer | SparseGradient | None


@dataclass
class Context:
    """What one application of an operation reads and keeps."""

    plan: Plan
    inputs: Sequence[Buffer | None]
    needs_grad: Sequence[bool]  # for each input
    saved: Sequence[Buffer | None] = ()  # set by `forward`: whole results of `plan.allocate`

    def get_input(self, index: int) -> Buffer:
        """Return an input that is not optional."""
        buffer = self.inputs[index]
        assert buffer is not None
        return buffer


class Operation:
    """A differentiable function of buffers. It runs under autograd, or as part of a recorded training step.

    Subclasses are frozen dataclasses: equal operations share their plans.
    """

    def get_variable_inputs(self) -> Container[int]:
        """Return the indices of the inputs whose row count may be a slot, as it differs between batches."""
        return (0,)

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        """Add the forward calls to `ctx.plan`, and return the outputs."""
        raise NotImplementedError

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        """Add the backward calls to `ctx.plan`, and return each input's gradient. Some `grad_outputs` is present."""
        raise NotImplementedError

    def run_reference(self, inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
        """Return the outputs as computed by torch, whose gradients can be differentiated again or vectorized."""
        raise RuntimeError(f"{type(self).__name__} on the fused engine has only a first derivative")


def get_work(buffer: Buffer) -> int:
    """Return the cost, in multiply-adds, of one pass over `buffer`."""
    return buffer.capacity * WORK_PER_ELEMENT


def allocate_filled(plan: Plan, *shape: Extent, value: float = 0) -> Buffer:
    """Return a buffer of `shape` that is set to `value` in each run."""
    buffer = plan.allocate(*shape)
    plan.add_call(
        fill_array, get_work(buffer), out=buffer, row_count=buffer.rows, column_count=buffer.columns, value=value
    )
    return buffer


def record_copy(plan: Plan, out: Buffer, source: Buffer) -> Buffer:
    """Add a call that copies `source` to `out`, which has the same shape, and return `out`."""
    plan.add_call(copy_matrix, get_work(out), out=out, source=source, row_count=out.rows, column_count=out.columns)
    return out


def check_shape(name: str, buffer: Buffer | None, *expected: Extent) -> None:
    """Raise unless `buffer` is absent or has the shape `expected`."""
    if buffer is not None and buffer.shape != expected:
        raise RuntimeError(f"{name}: expected shape {expected}, got {buffer.shape}")

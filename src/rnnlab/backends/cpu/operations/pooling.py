"""Pooling over the time steps of packed sequences."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from rnnlab.backends.base import PoolingMode
from rnnlab.backends.cpu.kernels.pooling import pool_backward, pool_forward
from rnnlab.backends.cpu.operations.base import Context, Gradient, Operation, get_work
from rnnlab.backends.cpu.runtime.buffers import Buffer
from rnnlab.backends.cpu.runtime.kernel import Kernel


@dataclass(frozen=True)
class Pooling(Operation):
    """(inputs, the offsets of their layout) → (batch, size), or (batch, 2 * size) for `mean_max`."""

    mode: PoolingMode
    batch_size: int

    def get_variable_inputs(self) -> Container[int]:
        return (0, 1)

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        inputs = ctx.get_input(0)
        batch_size = self.batch_size
        pooled = ctx.plan.allocate(batch_size, inputs.columns * (2 if self.mode == "mean_max" else 1))
        ctx.saved = [ctx.plan.allocate(batch_size, inputs.columns) if "max" in self.mode else None]
        self._add_call(ctx, pool_forward, inputs, pooled)
        return [pooled]

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        assert grad_outputs[0] is not None
        grad_inputs = ctx.plan.allocate(*ctx.get_input(0).shape)
        self._add_call(ctx, pool_backward, grad_inputs, grad_outputs[0])
        return grad_inputs, None

    def _add_call(self, ctx: Context, kernel: Kernel, inputs: Buffer, pooled: Buffer) -> None:
        offsets = ctx.get_input(1)
        size = inputs.columns
        pool = {
            "offsets": offsets,
            "offset_count": offsets.rows,
            "feature_size": size,
            "averages": "mean" in self.mode,
            "inputs": inputs,
            "sums": None if self.mode == "max" else pooled.select_columns(0, size),
            "maxima": pooled.select_columns(pooled.columns - size, size) if "max" in self.mode else None,
            "argmax_steps": ctx.saved[0],
        }
        ctx.plan.add_call(kernel, get_work(inputs), pool=pool)

"""Dropout."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rnnlab.backends.cpu.codegen.target import get_host_target
from rnnlab.backends.cpu.kernels.dropout import apply_dropout
from rnnlab.backends.cpu.operations.base import Context, Gradient, Operation, get_work
from rnnlab.backends.cpu.operations.eager import run_eagerly
from rnnlab.backends.cpu.runtime.buffers import Buffer
from rnnlab.backends.cpu.runtime.plan import Plan


def draw_seeds(count: int) -> Tensor:
    """Return (count, 1) seeds from PyTorch's generator, so that `torch.manual_seed` governs the kernels too."""
    return torch.randint(2**62, (count, 1), device="cpu")


def record_dropout(plan: Plan, inputs: Buffer, outputs: Buffer, seed: Buffer, rate: float) -> Buffer:
    """Add a call that sets `outputs`, which may be `inputs`, and return `outputs`."""
    plan.add_call(
        apply_dropout,
        get_work(inputs),
        inputs=inputs,
        outputs=outputs,
        row_count=inputs.rows,
        column_count=inputs.columns,
        seed=seed,
        rate=rate,
        scale=1 / (1 - rate) if rate < 1 else 0,
    )
    return outputs


@dataclass(frozen=True)
class Dropout(Operation):
    """(inputs, seed) → the inputs, with a fraction `rate` zeroed and the rest rescaled."""

    rate: float

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        return [self._add_call(ctx, ctx.get_input(0))]

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        assert grad_outputs[0] is not None
        return self._add_call(ctx, grad_outputs[0]), None

    def run_reference(self, inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
        values, seed = inputs
        assert values is not None
        (mask,) = run_eagerly(self, get_host_target(), [torch.ones_like(values), seed])
        return [values * mask]

    def _add_call(self, ctx: Context, values: Buffer) -> Buffer:
        return record_dropout(ctx.plan, values, ctx.plan.allocate(*values.shape), ctx.get_input(1), self.rate)

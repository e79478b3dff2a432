"""Cross-entropy, and the reduction of losses to a scalar."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rnnlab.backends.cpu.kernels.losses import cross_entropy_backward, cross_entropy_forward, sum_backward, sum_forward
from rnnlab.backends.cpu.operations.base import Context, Gradient, Operation, check_shape, get_work
from rnnlab.backends.cpu.operations.embedding import are_ids_below
from rnnlab.backends.cpu.runtime.buffers import Buffer
from rnnlab.backends.cpu.runtime.plan import Argument


def count_valid_targets(targets: Tensor, class_count: int, ignore_index: int) -> Tensor:
    """Return the number of `targets` that are not `ignore_index`, as a float. Raise if one is not a class id."""
    ids = targets.numpy()
    if ignore_index >= 0 or not are_ids_below(ids, class_count):
        ids = ids[ids != ignore_index]
        if not are_ids_below(ids, class_count):
            raise IndexError(f"targets must be class ids from 0 to {class_count - 1}, or {ignore_index}")
    return torch.from_numpy(np.array([len(ids)], np.float32))


@dataclass(frozen=True)
class CrossEntropy(Operation):
    """(logits, checked targets) → (each row's loss, the same without label smoothing and without a gradient)."""

    label_smoothing: float
    ignore_index: int

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        logits = ctx.get_input(0)
        check_shape("targets", ctx.get_input(1), logits.rows)
        losses, unsmoothed_losses, *ctx.saved = (ctx.plan.allocate(logits.rows) for _ in range(4))
        ctx.plan.add_call(
            cross_entropy_forward,
            get_work(logits),
            args=self._describe_args(ctx),
            losses=losses,
            unsmoothed_losses=unsmoothed_losses,
        )
        return losses, unsmoothed_losses

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        grad_logits = ctx.plan.allocate(*ctx.get_input(0).shape)
        ctx.plan.add_call(
            cross_entropy_backward,
            get_work(grad_logits),
            args=self._describe_args(ctx),
            grad_losses=grad_outputs[0],
            grad_logits=grad_logits,
        )
        return grad_logits, None

    def _describe_args(self, ctx: Context) -> dict[str, Argument]:
        logits = ctx.get_input(0)
        return {
            "logits": logits,
            "targets": ctx.get_input(1),
            "row_count": logits.rows,
            "class_count": logits.columns,
            "ignore_index": self.ignore_index,
            "label_smoothing": self.label_smoothing,
            "maxima": ctx.saved[0],
            "log_sums": ctx.saved[1],
        }


@dataclass(frozen=True)
class Sum(Operation):
    """(values, divisor or None) → the sum or the mean of all values, over the divisor."""

    is_mean: bool

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        total = ctx.plan.allocate(1)
        ctx.plan.add_call(sum_forward, 0, args=self._describe_args(ctx, ctx.get_input(0), total))
        return [total]

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        grad_values = ctx.plan.allocate(*ctx.get_input(0).shape)
        ctx.plan.add_call(
            sum_backward, get_work(grad_values), args=self._describe_args(ctx, grad_values, grad_outputs[0])
        )
        return grad_values, None

    def _describe_args(self, ctx: Context, values: Buffer, total: Buffer | None) -> dict[str, Argument]:
        return {
            "values": values,
            "row_count": values.rows,
            "column_count": values.columns,
            "total": total,
            "divisor": ctx.inputs[1],
            "is_mean": self.is_mean,
        }

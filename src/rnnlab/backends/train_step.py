"""One training step: forward, loss, backward, clipping and the update. A backend may supply a faster subclass."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel

from rnnlab.backends.optimizer import Optimizer
from rnnlab.config.schema import TrainerConfig

BatchT = TypeVar("BatchT")

# (model, batch, initial state) → (loss to minimize, loss to report, final state or None)
LossFunction = Callable[[Module, BatchT, Tensor | None], tuple[Tensor, Tensor, Tensor | None]]


class StepResult(NamedTuple):
    """What a step reports. On an accelerator the scalars stay 0-d tensors, so that no step waits for the device."""

    loss: float | Tensor  # the reported loss, times `loss_scale`
    grad_norm: float | Tensor  # before clipping
    state: Tensor | None  # the final recurrent state, detached, in float32


def get_named_parameters(model: Module) -> list[tuple[str, Tensor]]:
    """Return the parameters of `model` under names that don't depend on a `DistributedDataParallel` wrapper."""
    module = model.module if isinstance(model, DistributedDataParallel) else model
    return list(module.named_parameters())


class TrainStep(Generic[BatchT]):
    """The general step, through autograd, for any model on any device."""

    def __init__(
        self,
        model: Module,
        compute_loss: LossFunction[BatchT],
        config: TrainerConfig,
        optimizer: Optimizer | None = None,
    ) -> None:
        self.model = model
        self.compute_loss = compute_loss
        self.config = config
        self.optimizer = optimizer or Optimizer(get_named_parameters(model), config)
        self.device = next(model.parameters()).device
        self.uses_autocast = config.precision == "bf16"

    def __call__(
        self, batch: BatchT, state: Tensor | None, *, lr: float, step: int, loss_scale: float = 1.0
    ) -> StepResult:
        """Train on `batch`, starting from the recurrent `state`. `step` counts from 1."""
        with torch.autocast(self.device.type, torch.bfloat16) if self.uses_autocast else nullcontext():
            loss, reported_loss, state = self.compute_loss(self.model, batch, state)
        if loss_scale != 1:
            loss = loss * loss_scale
            reported_loss = reported_loss * loss_scale
        loss.backward()
        grad_norm = self.optimizer.step(lr, step)
        return StepResult(
            loss=reported_loss.item() if reported_loss.is_cpu else reported_loss.detach(),
            grad_norm=float(grad_norm) if reported_loss.is_cpu else grad_norm,
            state=None if state is None else state.detach().float(),
        )

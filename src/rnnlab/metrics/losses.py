"""Training losses as data, so that a backend can read their parameters and fuse them into its step."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

IGNORE_INDEX = -100  # the class id that adds no loss: padding, or a label that is not in the training split


class LossOutput(NamedTuple):
    loss: Tensor  # the scalar to minimize
    reported_loss: Tensor  # detached, without label smoothing or class weights, and so comparable with validation
    state: Tensor | None = None  # the recurrent state after the batch


class Loss(ABC):
    """The mean loss of a model's outputs."""

    @abstractmethod
    def __call__(self, outputs: Tensor, targets: Tensor, state: Tensor | None = None) -> LossOutput:
        """Return the loss of `outputs`, (row_count, output_size), against `targets`; `state` is passed through."""


@dataclass(frozen=True, eq=False)
class CrossEntropyLoss(Loss):
    """Softmax cross-entropy against class ids, (row_count,).

    With `class_weights`, each row's loss is multiplied by its class's weight, and the sum is divided by `row_count`.
    """

    label_smoothing: float = 0.0
    class_weights: Tensor | None = None
    _weights_by_device: dict[torch.device, Tensor] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, outputs: Tensor, targets: Tensor, state: Tensor | None = None) -> LossOutput:
        if self.class_weights is None:
            loss = functional.cross_entropy(outputs, targets, label_smoothing=self.label_smoothing)
        else:
            if outputs.device not in self._weights_by_device:
                self._weights_by_device[outputs.device] = self.class_weights.to(outputs.device)
            losses = functional.cross_entropy(outputs, targets, label_smoothing=self.label_smoothing, reduction="none")
            loss = (losses * self._weights_by_device[outputs.device][targets]).mean()
        if self.class_weights is None and not self.label_smoothing:
            return LossOutput(loss, loss.detach(), state)
        return LossOutput(loss, functional.cross_entropy(outputs.detach(), targets), state)


@dataclass(frozen=True)
class SquaredErrorLoss(Loss):
    """The mean squared error against targets with as many elements as the outputs."""

    def __call__(self, outputs: Tensor, targets: Tensor, state: Tensor | None = None) -> LossOutput:
        loss = functional.mse_loss(outputs.float().view_as(targets), targets)
        return LossOutput(loss, loss.detach(), state)


@dataclass(frozen=True)
class BinaryCrossEntropyLoss(Loss):
    """The mean sigmoid cross-entropy against multi-hot targets, (row_count, label_count)."""

    label_smoothing: float = 0.0

    def __call__(self, outputs: Tensor, targets: Tensor, state: Tensor | None = None) -> LossOutput:
        logits = outputs.float()
        loss = functional.binary_cross_entropy_with_logits(logits, targets)
        if not self.label_smoothing:
            return LossOutput(loss, loss.detach(), state)
        smoothed_targets = targets * (1 - self.label_smoothing) + self.label_smoothing / targets.shape[1]
        return LossOutput(functional.binary_cross_entropy_with_logits(logits, smoothed_targets), loss.detach(), state)


@dataclass(frozen=True)
class MaskedSquaredErrorLoss(Loss):
    """The squared error against targets of the outputs' shape, averaged over all of them; a NaN target adds zero."""

    def __call__(self, outputs: Tensor, targets: Tensor, state: Tensor | None = None) -> LossOutput:
        is_present = ~targets.isnan()
        loss = functional.mse_loss(outputs.float() * is_present, targets.nan_to_num())
        return LossOutput(loss, loss.detach() / is_present.float().mean().clamp(min=1e-9), state)

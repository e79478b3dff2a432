"""A number or a vector, for each example or for each of its steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rnnlab.config.schema import Config
from rnnlab.data.datasets import RaggedArray
from rnnlab.data.examples import Examples
from rnnlab.errors import InputError
from rnnlab.metrics.losses import Loss, MaskedSquaredErrorLoss, SquaredErrorLoss
from rnnlab.metrics.specs import MetricSpec
from rnnlab.tasks.results import Baseline, Metrics
from rnnlab.tasks.targets.base import Target
from rnnlab.utils.typing import JsonObject

Values = NDArray[np.float64]


@dataclass(frozen=True)
class NumericTarget(Target):
    """The model learns standardized values, and the loss is in those units. A step's value may be missing (NaN)."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    is_per_step: bool = False

    @staticmethod
    def fit(targets: Sequence[object]) -> NumericTarget:
        values = _stack_rows(targets)
        low = np.fmin.reduce(values)
        if np.isnan(low).any():
            raise InputError("A target has no value in the training data. Choose other columns with task.target=.")
        is_varied = np.fmax.reduce(values) > low
        if not is_varied.any():
            raise InputError(f"Every target is {low[0]:g}. Choose another column with task.target=.")
        std = np.where(is_varied, np.nanstd(values, 0), 1)
        return NumericTarget(tuple(np.nanmean(values, 0).tolist()), tuple(std.tolist()), _is_per_step(targets))

    @staticmethod
    def from_dict(stored: JsonObject) -> NumericTarget:
        mean, std = (tuple(np.ravel(stored[key]).tolist()) for key in ("mean", "spread"))
        return NumericTarget(mean, std, stored.get("per_step", False))

    def to_dict(self) -> JsonObject:
        if self.output_size == 1 and not self.is_per_step:
            return {"mean": self.mean[0], "spread": self.std[0]}
        return {"mean": list(self.mean), "spread": list(self.std), "per_step": self.is_per_step}

    @property
    def output_size(self) -> int:
        return len(self.mean)

    @property
    def primary_metric(self) -> MetricSpec:
        """With several outputs, the standardized loss, so that the one with the largest unit doesn't decide."""
        return MetricSpec("mse" if self.output_size == 1 else "loss", "min")

    def get_values(self, examples: Examples) -> Values:
        """Return the targets of `examples` as (example or step count, output_size)."""
        values = _stack_rows(examples.targets)
        if values.shape[1] != self.output_size or _is_per_step(examples.targets) != self.is_per_step:
            unit = "step" if self.is_per_step else "sequence"
            raise InputError(f"The model predicts {self.output_size} number(s) for each {unit}. Give such targets.")
        return values

    def encode(self, examples: Examples, inputs: RaggedArray) -> Tensor | RaggedArray:
        values = torch.from_numpy((self.get_values(examples) - self.mean) / self.std).float()
        if not self.is_per_step:
            return values.squeeze(1)
        if [len(np.asarray(steps)) for steps in examples.targets] != inputs.lengths.tolist():
            raise InputError("A sequence has another number of steps than of targets. Give one for each step.")
        return RaggedArray.from_lengths(values, inputs.lengths)

    def create_loss(self, config: Config) -> Loss:
        return MaskedSquaredErrorLoss() if self.is_per_step else SquaredErrorLoss()

    def decode(self, outputs: Tensor) -> Values:
        """Return `outputs`, (..., output_size), in the targets' units."""
        return np.asarray(outputs.double().numpy() * self.std + self.mean)

    def squeeze(self, values: Values) -> Values:
        """Return `values`, (..., output_size), without that axis if the target is one number."""
        return values[..., 0] if self.output_size == 1 else values

    def compute_metrics(self, predictions: Values, targets: Values) -> Metrics:
        """Return the loss, MSE and MAE of decoded `predictions`, over the `targets` that are present."""
        errors = predictions - targets
        return {
            "loss": float(np.nanmean((errors / self.std) ** 2)),
            "mse": float(np.nanmean(errors**2)),
            "mae": float(np.nanmean(abs(errors))),
        }

    def evaluate_baseline(self, targets: Values) -> Baseline:
        metrics = self.compute_metrics(np.array(self.mean), targets)
        if self.output_size == 1:
            del metrics["loss"]
        return Baseline("training mean", metrics)


def _is_per_step(targets: Sequence[object]) -> bool:
    return np.asarray(targets[0]).ndim == 2


def _stack_rows(targets: Sequence[object]) -> Values:
    """Return numbers, vectors (size,) or steps (step_count, size) as one array of shape (row_count, size)."""
    try:
        if _is_per_step(targets):
            return np.concatenate([np.asarray(steps, np.float64) for steps in targets])
        return np.array(targets, np.float64).reshape(len(targets), -1)
    except ValueError as error:
        raise InputError("The targets differ in their number of values. Give each as many.") from error

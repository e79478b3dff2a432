"""Train the selected weights further on all rows, for a task whose newest rows matter most to its predictions."""

import copy
import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Protocol, runtime_checkable

import torch

from rnnlab.checkpoint.io import load_checkpoint, save_checkpoint
from rnnlab.data.datasets import Dataset
from rnnlab.data.preprocessing.base import Splits
from rnnlab.models.layers import prepare_model
from rnnlab.tasks.registry import create_task
from rnnlab.training.distributed import DistributedContext
from rnnlab.training.trainer import Trainer

_STEP_FACTOR = 1.5  # about as many passes over the additional rows
_OVERFITTING_TOLERANCE = 0.03
_SCORED_WEIGHT = 0.43  # in the average, where each refit has 1

logger = logging.getLogger(__name__)


@runtime_checkable
class RefittableTask(Protocol):
    """A task whose predictions use weights that were trained further after scoring."""

    def create_refit_dataset(self, splits: Splits) -> Dataset | None:
        """Return all of `splits` to train on, or None if predictions use the scored weights."""

    def initialize_refit(self, model: torch.nn.Module, train: Dataset) -> None:
        """Fit the parts of `model` that are fitted directly on the data again, on `train`."""

    def count_refits(self, train: Dataset) -> int:
        """Return how many copies to train on `train`, each with its own seed, and average."""


def refit_best_weights(trainer: Trainer, splits: Splits, checkpoint_path: Path) -> None:
    """Add `refit_weights` to the best checkpoint, whose weights `trainer.model` holds, if the task refits.

    The refit runs in one process. It depends only on the checkpoint, the data and the seed, so a run that is
    interrupted here repeats it exactly.
    """
    task, device = trainer.task, trainer.context.device
    if not isinstance(task, RefittableTask) or (train := task.create_refit_dataset(splits)) is None:
        return
    model = copy.deepcopy(trainer.model)
    task.initialize_refit(model, train)
    step_count = _choose_step_count(trainer)
    config = replace(
        trainer.config,
        epochs=math.ceil(step_count * (trainer.config.batch_size or 1) / len(train)),
        max_steps=step_count,
    )
    refit_count = task.count_refits(train)
    logger.info(
        f"Training {refit_count * step_count:,} more steps on all rows, for predict. "
        "The scores are those of the weights before."
    )
    refitted_models = []
    for seed in range(task.config.seed, task.config.seed + refit_count):
        refitted_models.append(copy.deepcopy(model))
        prepare_model(refitted_models[-1], device, trainer.model.backend)
        seeded_task = create_task(task.config.with_values({"seed": seed}), task.preprocessor)
        torch.manual_seed(seed)
        Trainer(seeded_task, refitted_models[-1], train.to(device), None, DistributedContext(device), config).fit()
    with torch.no_grad():  # no validation stops a refit, and averaging the weights limits its overfitting
        for name, parameter in model.named_parameters():
            total = _SCORED_WEIGHT * parameter + sum(refitted.get_parameter(name) for refitted in refitted_models)
            parameter.copy_(total / (_SCORED_WEIGHT + refit_count))
    save_checkpoint(replace(load_checkpoint(checkpoint_path), refit_weights=model.state_dict()), checkpoint_path)


def _choose_step_count(trainer: Trainer) -> int:
    """Return a multiple of the steps up to the last epoch whose validation score was near the best."""
    scores = [record["val"][trainer.task.primary_metric.name] for record in trainer.state.history]
    best_score = scores[trainer.state.best_epoch - 1]
    epoch_count = max(
        epoch
        for epoch, score in enumerate(scores, 1)
        if abs(score - best_score) <= _OVERFITTING_TOLERANCE * abs(best_score)
    )
    return math.ceil(_STEP_FACTOR * min(trainer.state.step, epoch_count * len(trainer.sample_batches(epoch=1))))

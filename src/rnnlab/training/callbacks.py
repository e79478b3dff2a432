"""The hooks that `Trainer` calls. This module imports no torch, so that `rnnlab.Callback` costs nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rnnlab.runs.directory import Run
    from rnnlab.runs.result import EpochRecord
    from rnnlab.training.trainer import Trainer


class Callback:
    """Override the hooks that you need. `trainer.state.step` and `trainer.task.config` describe the run."""

    def on_train_start(self, trainer: Trainer) -> None:
        """Run before the first step, of a resumed run too."""

    def on_step_end(self, trainer: Trainer) -> None:
        """Run after each optimizer step."""

    def on_log(self, trainer: Trainer, step: int, loss: float) -> None:
        """Receive the recent mean training `loss`, about a hundred times in a run."""

    def on_checkpoint(self, trainer: Trainer) -> None:
        """Run when the state is to be saved: after an epoch, at intervals within one, and on a signal."""

    def on_epoch_end(self, trainer: Trainer, record: EpochRecord) -> None:
        """Receive the epoch's line of metrics.jsonl, once its checkpoint is saved."""

    def should_stop(self, trainer: Trainer) -> bool:
        """Return whether to end training before the next epoch."""
        return False

    def on_fold_start(self, trainer: Trainer, number: int) -> None:
        """Run before fold `number` of `task.folds`, counted from 1. A fold's own training calls no hook."""

    def on_run_end(self, run: Run) -> None:
        """Run once the test split is scored and result.json is written."""


class EarlyStopping(Callback):
    """Stop after `trainer.patience` epochs without improvement on validation."""

    def should_stop(self, trainer: Trainer) -> bool:
        max_epochs = trainer.config.patience
        return max_epochs is not None and trainer.state.epochs_without_improvement >= max_epochs

"""The callback that reports a trial's progress to Optuna, and stops the trial."""

import time

import optuna

from rnnlab.errors import RunError
from rnnlab.experiments.search.state import TrialRecord
from rnnlab.runs.result import EpochRecord
from rnnlab.training.callbacks import Callback
from rnnlab.training.trainer import Trainer

_REPORT_COUNT = 10  # trials differ in epochs, so they are compared at equal fractions of their training
_STARTUP_TRIALS = 3
_WARMUP_REPORTS = 2


class TrialStopped(RunError):
    """The trial was pruned, or the search ran out of time."""


def create_pruner(is_enabled: bool) -> optuna.pruners.BasePruner:
    if not is_enabled:
        return optuna.pruners.NopPruner()
    return optuna.pruners.MedianPruner(n_startup_trials=_STARTUP_TRIALS, n_warmup_steps=_WARMUP_REPORTS)


class TrialMonitor(Callback):
    """Append validation scores to `record`. Stop at the monotonic time `deadline`, or when Optuna prunes `trial`."""

    def __init__(self, record: TrialRecord, trial: optuna.Trial | None, deadline: float) -> None:
        self._scores = record["scores"]
        self._trial = trial
        self._deadline = deadline
        self._previous_score: float | None = None

    def on_step_end(self, trainer: Trainer) -> None:
        self._check_deadline()

    def on_fold_start(self, trainer: Trainer, number: int) -> None:
        self._check_deadline()

    def _check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise TrialStopped("Stopped at search.timeout.")

    def on_epoch_end(self, trainer: Trainer, record: EpochRecord) -> None:
        best_record = trainer.state.history[trainer.state.best_epoch - 1]
        score = best_record["val"][trainer.task.metric_specs[0].name]
        report_count = _REPORT_COUNT * trainer.state.step // trainer.total_steps
        while len(self._scores) < report_count:
            # A tenth that passed within the epoch has the score known then, or short trials would prune long ones.
            is_current = len(self._scores) == report_count - 1
            known_score = score if is_current else self._previous_score
            if self._trial and known_score is not None:
                self._trial.report(known_score, len(self._scores))
            self._scores.append(known_score)
        self._previous_score = score
        if self._trial and trainer.has_steps_left and self._trial.should_prune():
            raise TrialStopped(f"Pruned after epoch {record['epoch']} of {trainer.epoch_count}.")

"""Run one experiment: prepare, train, score, and write its directory."""

import contextlib
import errno
import logging
import platform
import shlex
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import cast

import torch

from rnnlab.checkpoint.io import load_checkpoint
from rnnlab.checkpoint.schema import Checkpoint
from rnnlab.config.schema import Config
from rnnlab.errors import InputError, Interrupted, RunError
from rnnlab.experiments.cross_validation import cross_validate, load_folds, summarize_folds
from rnnlab.experiments.refit import refit_best_weights
from rnnlab.experiments.resume import has_changed_budget, load_last_checkpoint, repair_best_checkpoint
from rnnlab.experiments.scoring import score_best_weights
from rnnlab.experiments.setup import DataCache, RunData, create_trainer, find_inferred_values, select_environment
from rnnlab.metrics.specs import is_better_than_baseline
from rnnlab.reporting.run_page import write_run_page
from rnnlab.runs.directory import (
    BEST_CHECKPOINT,
    CONFIG_FILE,
    LAST_CHECKPOINT,
    LOG_FILE,
    REPORT_FILE,
    SWEEP_FILE,
    Run,
    choose_run_directory,
    lock_directory,
    require_unused,
)
from rnnlab.runs.latest import set_latest
from rnnlab.runs.result import RunResult, RunScores, SplitScores, Status
from rnnlab.tasks.redaction import redact_figures
from rnnlab.tasks.transfer import inherit_architecture
from rnnlab.training.callbacks import Callback, EarlyStopping
from rnnlab.training.checkpointing import CheckpointWriter
from rnnlab.training.distributed import DistributedContext, limit_threads
from rnnlab.training.loggers import LogCapture, MetricsLogger, capture_log
from rnnlab.training.trainer import Trainer
from rnnlab.utils.filesystem import remove_partial_files, write_text_atomically

_BASELINE_WARNING = "The model does not beat the baseline"

logger = logging.getLogger(__name__)


class Experiment:
    """One run of `config`. Those of `typed_keys` that the data leaves without effect are refused."""

    def __init__(
        self,
        config: Config,
        typed_keys: Collection[str] = (),
        callbacks: Sequence[Callback] = (),
        data_cache: DataCache | None = None,
    ) -> None:
        self.config = config
        self._typed_keys = typed_keys
        self._callbacks = callbacks
        self._data_cache = data_cache or DataCache()

    def run(self, existing_directory: Path | None = None) -> Run:
        """Train in a new directory, or resume the run in `existing_directory`."""
        start_time = time.monotonic()
        with contextlib.ExitStack() as stack:
            capture = stack.enter_context(capture_log())
            if not (existing_directory and (existing_directory / LAST_CHECKPOINT).exists()):
                self.config = inherit_architecture(self.config, self._typed_keys)
            environment = select_environment(self.config)
            context = stack.enter_context(_isolate_torch(environment.device))
            checkpoint = None
            if existing_directory:
                run = Run(existing_directory)
                context.run_on_rank_zero(lambda: stack.enter_context(lock_directory(run.folder)))
                checkpoint = context.run_on_rank_zero(lambda: load_last_checkpoint(run))
            else:
                run = Run(
                    context.run_on_rank_zero(lambda: choose_run_directory(self.config.task.name, self.config.out))
                )
            stored_thread_count = checkpoint.training.thread_count if checkpoint and checkpoint.training else None
            stack.enter_context(limit_threads(self.config.trainer.threads or stored_thread_count))

            data = self._data_cache.get(self.config, checkpoint.preprocessor if checkpoint else None)
            logger.info(data.prepared.description)
            capture.warnings += data.warnings  # cached data has logged them in an earlier job
            if checkpoint:
                _require_same_conditions(self.config, checkpoint, data, context)
            trainer = create_trainer(
                self.config, data.prepared, environment.backend, context, checkpoint, self._typed_keys
            )
            previous_result = context.run_on_rank_zero(run.read_result_or_error) if existing_directory else RunResult()
            if checkpoint and has_changed_budget(trainer.task.config, checkpoint):
                _extend_budget(trainer, previous_result)
            result = self._describe_run(trainer, data, previous_result)
            folds = load_folds(trainer, result["inferred"]) if self.config.task.folds else None
            if not existing_directory:
                context.run_on_rank_zero(lambda: stack.enter_context(_create_directory(run.folder)))

            callbacks = self._callbacks if context.is_rank_zero else ()
            start_time -= sum(record["seconds"] for record in trainer.state.history) + trainer.state.seconds
            with _record_failure(run, result, context):
                context.run_on_rank_zero(lambda: _start_run(run, trainer, result, checkpoint, capture))
                self._train(run, trainer, data, callbacks)
                fold_scores = cross_validate(trainer, folds, result["inferred"], run.folder, callbacks) if folds else []
                context.run_on_rank_zero(
                    lambda: _finish_run(run, trainer, data, fold_scores, result, capture, start_time)
                )
            for callback in callbacks:
                callback.on_run_end(run)
        return run

    def _train(self, run: Run, trainer: Trainer, data: RunData, user_callbacks: Sequence[Callback]) -> None:
        checkpoint_writer = CheckpointWriter(run.folder, trainer.task, data.prepared.fingerprints)
        trainer.fit([checkpoint_writer, MetricsLogger(run.folder), EarlyStopping(), *user_callbacks])

    def _describe_run(self, trainer: Trainer, data: RunData, previous_result: RunResult) -> RunResult:
        """Return the result while training. A finished run that is extended keeps its scores until it has new ones."""
        task = trainer.task
        values = task.config.to_flat_dict()
        inferred_values = {
            name: value for name, value in previous_result.get("inferred", {}).items() if values.get(name) == value
        }
        result = previous_result.copy()
        result.pop("error", None)
        return {
            **result,
            "status": "running",
            "task": self.config.task.name,
            "metric": task.primary_metric.name,
            "ranking": [asdict(spec) for spec in task.metric_specs],
            "engine": trainer.model.backend.name,
            "device": str(trainer.context.device),
            "parameters": sum(parameter.numel() for parameter in trainer.model.parameters()),
            "data": data.prepared.fingerprints,
            "versions": _get_versions(),
            "inferred": inferred_values | find_inferred_values(self.config, task.config),
        }


@contextlib.contextmanager
def _isolate_torch(device: torch.device) -> Iterator[DistributedContext]:
    """Join the other processes and enable gradients; afterwards, restore the caller's random state."""
    cuda_indices = [device.index] if device.type == "cuda" else []
    with DistributedContext.join(device) as context, torch.random.fork_rng(cuda_indices), torch.enable_grad():
        yield context


@contextlib.contextmanager
def _create_directory(directory: Path) -> Iterator[None]:
    with lock_directory(directory):
        require_unused(directory)  # another process may have come first
        yield


def _require_same_conditions(
    config: Config, checkpoint: Checkpoint, data: RunData, context: DistributedContext
) -> None:
    fingerprints = data.prepared.fingerprints
    if changed_splits := [name for name, value in checkpoint.fingerprints.items() if fingerprints[name] != value]:
        raise InputError(
            f"The data in {config.task.path or config.task.source} has changed since this run began "
            f"({', '.join(changed_splits)}). Restore it, or start a new run."
        )
    if checkpoint.training and (world_size := len(checkpoint.training.rank_states)) != context.world_size:
        raise InputError(
            f"This run began with {world_size} process(es), not {context.world_size}. Resume with as many."
        )


def _extend_budget(trainer: Trainer, previous_result: RunResult) -> None:
    """Refuse a new budget that adds no step to a finished run, and let a run that stopped early continue."""
    state = trainer.state
    if previous_result.get("status") == "finished" and not trainer.has_steps_left:
        raise InputError(
            f"This run has finished {len(state.history)} epoch(s) in {state.step:,} steps, and the new budget adds "
            f"none. Give trainer.epochs above {len(state.history)}, or only trainer.max_steps, above {state.step}."
        )
    if EarlyStopping().should_stop(trainer):
        state.epochs_without_improvement = 0


def _get_versions() -> dict[str, str]:
    return {"rnnlab": version("rnnlab"), "torch": str(torch.__version__), "python": platform.python_version()}


def _start_run(
    run: Run, trainer: Trainer, result: RunResult, checkpoint: Checkpoint | None, capture: LogCapture
) -> None:
    config = trainer.task.config
    is_new = not (run.folder / CONFIG_FILE).exists()
    remove_partial_files(run.folder)
    write_text_atomically(run.folder / CONFIG_FILE, config.to_yaml())
    run.write_result(result)
    if is_new:
        set_latest(run.folder)
    if checkpoint:
        capture.discard_buffer()  # the log has those lines from the first start
        repair_best_checkpoint(run, checkpoint)
    capture.write_to(run.folder / LOG_FILE)
    action = f"Resuming {run.folder} at step {trainer.state.step:,}." if checkpoint else f"Writing to {run.folder}"
    logger.info(
        f"Model: {config.model.summary}, {result['parameters']:,} parameters, on the {result['engine']} engine "
        f"and {result['device']}. {action}"
    )


def _finish_run(
    run: Run,
    trainer: Trainer,
    data: RunData,
    fold_scores: Sequence[SplitScores],
    result: RunResult,
    capture: LogCapture,
    start_time: float,
) -> None:
    """Score the test split, for the first time, and write the report and the result."""
    weights = load_checkpoint(run.folder / BEST_CHECKPOINT).weights
    holdout_scores, test_scores = score_best_weights(trainer, weights, data.prepared.datasets["test"])
    with torch.no_grad():
        figures = redact_figures(test_scores.create_figures(), trainer.task.config.task, data.splits)
    scores = cast(RunScores, holdout_scores)
    if fold_scores:
        scores = summarize_folds(fold_scores, holdout_scores)
    elif confidence_interval := test_scores.compute_confidence_interval():
        scores["confidence_interval"] = confidence_interval
    _warn_unless_above_baseline(trainer, scores)
    refit_best_weights(trainer, data.splits, run.folder / BEST_CHECKPOINT)
    earlier_warnings = [text for text in result.get("warnings", ()) if not text.startswith(_BASELINE_WARNING)]
    result = {
        **result,
        "status": "finished",
        "best_epoch": trainer.state.best_epoch,
        **scores,
        "warnings": list(dict.fromkeys([*earlier_warnings, *capture.warnings])),
        "seconds": round(time.monotonic() - start_time, 2),
    }
    write_run_page(run.folder / REPORT_FILE, trainer.task.config, result, trainer.state.history, figures)
    run.write_result(result)


def _warn_unless_above_baseline(trainer: Trainer, scores: RunScores) -> None:
    if not is_better_than_baseline(trainer.task.metric_specs, scores["test"], scores["baseline"]):
        logger.warning(
            f"{_BASELINE_WARNING} ({scores['baseline']['name']}). Try more data or epochs, or another trainer.lr."
        )


@contextlib.contextmanager
def _record_failure(run: Run, result: RunResult, context: DistributedContext) -> Iterator[None]:
    """Write why the block stopped into result.json, and raise the error that the user should see."""
    try:
        yield
    except BaseException as error:
        status, explained_error = explain_error(error, run.folder)
        if context.is_rank_zero:
            with contextlib.suppress(OSError):  # on a full disk, the released lock still shows that the run stopped
                run.write_result({**result, "status": status, "error": str(explained_error) or repr(explained_error)})
        if explained_error is error:
            raise
        raise explained_error from error


def explain_error(error: BaseException, directory: Path) -> tuple[Status, BaseException]:
    """Return the status of the run or sweep in `directory` after `error`, and the error to show."""
    can_resume = (directory / CONFIG_FILE).exists() or (directory / SWEEP_FILE).exists()
    next_step = (
        f"Continue with: rnnlab train {shlex.quote(f'resume={directory}')}" if can_resume else "Then start again."
    )
    if isinstance(error, KeyboardInterrupt):
        return "interrupted", Interrupted(f"Interrupted. {next_step}" if can_resume else "Interrupted.")
    if isinstance(error, OSError) and not isinstance(error, ConnectionError | TimeoutError):  # those are a callback's
        remedy = "Free disk space." if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Correct the cause."
        return "failed", RunError(f"Can't write to {directory}: {error}. {remedy} {next_step}")
    if isinstance(error, MemoryError | torch.cuda.OutOfMemoryError):
        return "failed", RunError("Out of memory. Lower trainer.batch_size or model.hidden.")
    return "failed", error

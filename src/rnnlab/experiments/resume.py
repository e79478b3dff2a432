"""Check that a stored run can be resumed, and with which config."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from rnnlab.checkpoint.io import load_checkpoint, save_checkpoint
from rnnlab.checkpoint.restore import remove_directories, require_unchanged_cell
from rnnlab.checkpoint.schema import Checkpoint, TrainerState
from rnnlab.config.keys import create_section, flatten_values
from rnnlab.config.overrides import format_override_value
from rnnlab.config.presets import GROUPS
from rnnlab.config.schema import Config, create_config, require_named_cell
from rnnlab.config.trust import require_named_source
from rnnlab.errors import InputError
from rnnlab.runs.directory import BEST_CHECKPOINT, CONFIG_FILE, LAST_CHECKPOINT, SWEEP_FILE, Run
from rnnlab.utils.filesystem import expand_user_path

BUDGET_KEYS = ("trainer.epochs", "trainer.max_steps")
# Data that has moved is recognized by its fingerprint, and so is a cell.
CHANGEABLE_KEYS = (
    *BUDGET_KEYS,
    "trainer.patience",
    "trainer.device",
    "trainer.threads",
    "trainer.checkpoint_seconds",
    "trainer.tensorboard",
    "model.engine",
    "model.cell",
    "task.source",
    "task.path",
    "task.val_path",
    "task.test_path",
    "resume",
    "out",
)

logger = logging.getLogger(__name__)


def create_resume_config(run: Run, changes: Mapping[str, str], named_code: Collection[str | None] = ()) -> Config:
    """Return the config of `run` with `changes`. Its custom cell or source must be in `changes` or `named_code`."""
    if (run.folder / SWEEP_FILE).exists():
        raise InputError(f"{run.folder} is a sweep. To resume it, call rnnlab.sweep.")
    if not (run.folder / CONFIG_FILE).exists():
        raise InputError(
            f"{run.folder} is not a run or a sweep: it has no {CONFIG_FILE}. `rnnlab runs` lists the runs here."
        )
    require_same_directory(run.folder, changes)
    stored_config = create_section(Config, run.config)
    key_changes = {name: text for name, text in changes.items() if (name, text) != ("task", stored_config.task.name)}
    for group in key_changes.keys() & GROUPS:
        raise InputError(
            f"A run keeps its {group} when it resumes. Remove {group}={changes[group]}, or start a new run."
        )
    require_named_code(stored_config, changes, named_code)
    values = stored_config.to_flat_dict()
    if changes.keys() & BUDGET_KEYS:  # the stored one of the two would stop the run where it stopped before
        values |= dict.fromkeys(BUDGET_KEYS)
    config = create_config(values | key_changes | {"out": stored_config.out, "resume": None})

    checkpoint = load_last_checkpoint(run)
    _require_unchanged_keys(config, create_section(Config, checkpoint.config) if checkpoint else stored_config)
    if checkpoint and checkpoint.training:
        require_unchanged_cell(checkpoint, config)
        _require_budget_covers(config, checkpoint.training.state)
        if not checkpoint.training.state.is_at_best_epoch and checkpoint.training.state.history:
            _require_best_checkpoint(run)
    return config


def require_same_directory(directory: Path, changes: Mapping[str, str]) -> None:
    """Raise an `InputError` if `changes` set `out` to another path than `directory`, which resuming writes to."""
    out = changes.get("out", "null")
    if out != "null" and expand_user_path(out).resolve() != directory.resolve():
        raise InputError(
            f"out={out} has no effect: resuming writes to {directory}. Remove it, or copy the directory and resume "
            "the copy."
        )


def require_named_code(config: Config, changes: Mapping[str, str], named_code: Collection[str | None]) -> None:
    """Require that the custom cell and source of a stored `config` are in `changes` or in `named_code`."""
    cell = config.model.cell
    require_named_cell(cell, cell if cell in named_code else changes.get("model.cell"))
    source = config.task.source
    require_named_source(source, source if source in named_code else changes.get("task.source"))


def load_last_checkpoint(run: Run) -> Checkpoint | None:
    """Return the checkpoint to resume from, or None if `run` has not saved one yet."""
    path = run.folder / LAST_CHECKPOINT
    if path.exists():
        checkpoint = load_checkpoint(path)
        if checkpoint.training is None:
            raise InputError(f"{path} holds no training state, so this run can't resume. Start a new one.")
        return checkpoint
    if "test" in run.read_result_or_error():
        raise InputError(f"{path} is missing, so this run can't resume. Start a new one.")
    return None


def repair_best_checkpoint(run: Run, last_checkpoint: Checkpoint) -> None:
    """Rewrite a missing or corrupt best checkpoint. `create_resume_config` has checked that it equals the last."""
    try:
        if last_checkpoint.training and last_checkpoint.training.state.is_at_best_epoch:
            load_checkpoint(run.folder / BEST_CHECKPOINT)
    except InputError:
        save_checkpoint(replace(last_checkpoint, training=None), run.folder / BEST_CHECKPOINT)
        logger.info(f"Restored {BEST_CHECKPOINT} from {LAST_CHECKPOINT}, which holds the same weights.")


def has_changed_budget(config: Config, checkpoint: Checkpoint) -> bool:
    values = config.to_flat_dict()
    stored_values = flatten_values(Config, checkpoint.config)
    return any(values[name] != stored_values[name] for name in BUDGET_KEYS)


def _require_unchanged_keys(config: Config, stored_config: Config) -> None:
    stored_values = remove_directories(stored_config).to_flat_dict()
    for name, value in remove_directories(config).to_flat_dict().items():
        if name not in CHANGEABLE_KEYS and value != stored_values[name]:
            raise InputError(
                f"This run began with {name}={format_override_value(stored_values[name])}, and can't resume with "
                f"{format_override_value(value)}. Start a new run."
            )


def _require_budget_covers(config: Config, state: TrainerState) -> None:
    started_epochs = len(state.history) + (state.batch_index > 0)
    budgets = (
        ("trainer.epochs", config.trainer.epochs, "epoch", started_epochs),
        ("trainer.max_steps", config.trainer.max_steps, "step", state.step),
    )
    for name, budget, unit, count in budgets:
        if budget is not None and budget < count:
            raise InputError(
                f"{name} ({budget}) must be at least the run's {unit} count ({count}). Give {count} or more."
            )


def _require_best_checkpoint(run: Run) -> None:
    try:
        load_checkpoint(run.folder / BEST_CHECKPOINT)
    except InputError as error:
        raise InputError(
            f"{run.folder / BEST_CHECKPOINT} is missing or corrupt, and the run needs it to finish. Restore it, or "
            f"start a new run. ckpt={run.folder / LAST_CHECKPOINT} still works."
        ) from error

"""A checkpoint's config. It holds file names only, so that it can be shared; the run directory has the paths."""

from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from rnnlab.cells.registry import load_cell
from rnnlab.checkpoint.schema import Checkpoint
from rnnlab.compiler.fingerprint import compute_fingerprint
from rnnlab.config.effects import require_effective_keys
from rnnlab.config.keys import flatten_values
from rnnlab.config.schema import BUILT_IN_CELLS, KEYS, Config, create_config, require_named_cell
from rnnlab.config.trust import select_source
from rnnlab.errors import InputError
from rnnlab.runs.directory import Run

PATH_KEYS = (*(name for name in KEYS if KEYS[name].is_path), "model.cell", "model.pretrained", "task.source")


def remove_directories(config: Config) -> Config:
    """Return `config` with each path reduced to its last part."""
    values = config.to_flat_dict()
    return config.with_values({name: _get_file_name(values[name]) for name in _list_set_path_keys(values)})


def restore_config(checkpoint: Checkpoint, path: Path, overrides: Mapping[str, object]) -> Config:
    """Return the config of the `checkpoint` at `path` with dotted `overrides`, which must name a custom cell."""
    stored = flatten_values(Config, checkpoint.config)
    run_values = _read_run_values(checkpoint, Run(path.parent))
    stored |= {name: run_values[name] for name in _list_set_path_keys(stored) if run_values.get(name)}
    require_named_cell(str(stored["model.cell"]), _to_text(overrides.get("model.cell")))
    source = select_source(_to_text(stored.get("task.source")), _to_text(overrides.get("task.source")))
    config = create_config({**stored, **overrides, "task.source": source})
    require_effective_keys(config, overrides)
    require_unchanged_cell(checkpoint, config)
    return config


def compute_cell_fingerprint(config: Config) -> str | None:
    """Return the fingerprint of the config's cell, or None if that is built in."""
    return (
        None
        if config.model.cell in BUILT_IN_CELLS
        else compute_fingerprint(load_cell(config.model.cell, config.model.hidden))
    )


def require_unchanged_cell(checkpoint: Checkpoint, config: Config) -> None:
    """Raise an `InputError` if the cell of `config` computes something else than the one that `checkpoint` trained."""
    if checkpoint.cell_fingerprint and checkpoint.cell_fingerprint != compute_cell_fingerprint(config):
        raise InputError(
            f"model.cell={config.model.cell} has changed since these weights were trained: its graph differs. "
            "Restore the cell's code, or train again."
        )


def _list_set_path_keys(values: Mapping[str, object]) -> list[str]:
    """Return the keys of `values` that hold a path. `task.target` names a column, or the file of an array."""
    has_target_file = str(values.get("task.target")).lower().endswith(".npy")
    return [name for name in PATH_KEYS if values.get(name)] + ["task.target"] * has_target_file


def _read_run_values(checkpoint: Checkpoint, run: Run) -> dict[str, object]:
    """Return the config of `run` by dotted name; it is empty if that is unreadable, or not the run of `checkpoint`."""
    try:
        return flatten_values(Config, run.config) if run.result.get("data") == checkpoint.fingerprints else {}
    except InputError:
        return {}


def _to_text(value: object) -> str | None:
    return None if value is None else str(value)


def _get_file_name(path: object) -> str:
    return PureWindowsPath(str(path)).name or "."  # that class splits at both kinds of slash

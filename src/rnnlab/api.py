"""What `import rnnlab` offers. Each function imports what it needs, so that the import itself is instant."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rnnlab.errors import InputError
from rnnlab.utils.typing import PathLike

if TYPE_CHECKING:
    import pandas as pd

    from rnnlab.experiments.search.search import SearchResult
    from rnnlab.experiments.sweep import Sweep
    from rnnlab.inference.predictor import Predictor
    from rnnlab.runs.directory import Run
    from rnnlab.training.callbacks import Callback


def train(
    *overrides: str,
    config_dir: PathLike | None = None,
    config_path: PathLike | None = None,
    config_name: str | None = None,
    callbacks: Sequence[Callback] = (),
    data: pd.DataFrame | None = None,
) -> Run:
    """Train one run, as `rnnlab train` does, or with `resume=PATH` resume one. `data` takes the place of task.path."""
    from rnnlab.experiments.frame_data import add_frame_path, save_frame

    overrides = add_frame_path(overrides, data)
    if directory := begin_command(overrides):
        return _resume_run(directory, overrides, callbacks)

    from rnnlab.config.compose import Composer
    from rnnlab.config.hydra_settings import require_matching_mode
    from rnnlab.config.overrides import parse_overrides
    from rnnlab.config.sources import create_sources
    from rnnlab.runs.directory import choose_run_directory

    parsed_overrides = parse_overrides(overrides)
    composer = Composer(create_sources(config_dir, config_path, config_name))
    if composer.read_hydra_settings(parsed_overrides).is_multirun:
        raise InputError("hydra.mode is MULTIRUN, and rnnlab.train runs one job. Call rnnlab.sweep.")
    require_matching_mode(parsed_overrides, is_sweep=False)
    config = composer.compose(parsed_overrides)
    directory = choose_run_directory(config.task.name, config.out)  # refuses a used directory before the slow import

    from rnnlab.experiments.runner import Experiment

    with save_frame(data, directory) as frame_values:
        return Experiment(config.with_values(frame_values), parsed_overrides.key_values, callbacks).run()


def sweep(
    *overrides: str,
    config_dir: PathLike | None = None,
    config_path: PathLike | None = None,
    config_name: str | None = None,
    data: pd.DataFrame | None = None,
) -> Sweep:
    """Train every combination, as `rnnlab train -m` does, or with `resume=PATH` the unfinished jobs."""
    from rnnlab.experiments.frame_data import add_frame_path

    overrides = add_frame_path(overrides, data)
    directory = begin_command(overrides)
    _require_single_process()

    from rnnlab.config.compose import Composer
    from rnnlab.config.overrides import parse_overrides
    from rnnlab.config.sources import create_sources
    from rnnlab.experiments.sweep import resume_sweep, start_sweep
    from rnnlab.runs.manifest import read_manifest

    if directory and "search" in read_manifest(directory):
        return tune(*overrides)
    composer = Composer(create_sources(config_dir, config_path, config_name))
    if directory is None:
        return start_sweep(composer, overrides, data)
    return resume_sweep(composer, directory, parse_overrides(overrides))


def tune(
    *overrides: str,
    config_dir: PathLike | None = None,
    config_path: PathLike | None = None,
    config_name: str | None = None,
    data: pd.DataFrame | None = None,
) -> SearchResult:
    """Search for better settings, as `rnnlab tune` does, or with `resume=PATH` continue a search."""
    from rnnlab.experiments.frame_data import add_frame_path

    overrides = add_frame_path(overrides, data)
    directory = begin_command(overrides)
    _require_single_process()

    from rnnlab.config.compose import Composer
    from rnnlab.config.sources import create_sources
    from rnnlab.utils.extras import require_extra

    with require_extra("tune", "Tuning"):
        from rnnlab.experiments.search.commands import resume_search, start_search

    if directory is None:
        return start_search(Composer(create_sources(config_dir, config_path, config_name)), overrides, data)
    return resume_search(directory, overrides)


def load(ckpt: PathLike = "latest", *overrides: str) -> Predictor:
    """Return the trained model of a checkpoint, a run directory, a sweep directory or `latest`."""
    from rnnlab.inference.predictor import Predictor

    return Predictor(ckpt, overrides)


def begin_command(overrides: Sequence[str]) -> Path | None:
    """Return the directory that `resume=` names, if any, and make `latest` follow this command."""
    from rnnlab.runs.directory import CONFIG_FILE, SWEEP_FILE
    from rnnlab.runs.discovery import locate_path
    from rnnlab.runs.latest import mark_latest_pending, set_latest

    values = dict(override.lstrip("+").partition("=")[::2] for override in overrides)
    if values.get("resume", "null") == "null":
        mark_latest_pending(values.get("out"))
        return None
    path = locate_path(values["resume"])
    directory = path.parent if path.is_file() else path
    if (directory / CONFIG_FILE).exists() or (directory / SWEEP_FILE).exists():
        set_latest(directory)
    return directory


def _resume_run(directory: Path, overrides: Sequence[str], callbacks: Sequence[Callback]) -> Run:
    from rnnlab.config.overrides import parse_overrides
    from rnnlab.experiments.resume import create_resume_config
    from rnnlab.experiments.runner import Experiment
    from rnnlab.runs.directory import Run

    parsed_overrides = parse_overrides(overrides)
    if parsed_overrides.hydra:
        raise InputError(f"{parsed_overrides.hydra[0]} does not apply when a single run resumes. Remove it.")
    config = create_resume_config(Run(directory), parsed_overrides.values)
    return Experiment(config, callbacks=callbacks).run(directory)


def _require_single_process() -> None:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError(
            "A sweep or a search doesn't run under torchrun. Use a launcher, such as hydra/launcher=joblib."
        )

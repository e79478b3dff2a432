"""Many runs in one directory. Each job's config is written first, so running a job is resuming it."""

import contextlib
import functools
import logging
import re
import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rnnlab.cells.registry import load_cell
from rnnlab.config.compose import Composer
from rnnlab.config.hydra_settings import require_matching_mode
from rnnlab.config.jobs import Job, compose_jobs
from rnnlab.config.overrides import Overrides, format_override_value, parse_overrides
from rnnlab.config.schema import Config
from rnnlab.config.trust import CODE_KEYS, list_named_code
from rnnlab.errors import InputError, RnnlabError, RunError
from rnnlab.experiments.budgets import plan_epochs
from rnnlab.experiments.frame_data import save_frame
from rnnlab.experiments.job_monitor import monitor_jobs, report_job_end
from rnnlab.experiments.launcher import Launcher
from rnnlab.experiments.resume import BUDGET_KEYS, CHANGEABLE_KEYS, create_resume_config, require_same_directory
from rnnlab.experiments.runner import Experiment, explain_error
from rnnlab.experiments.setup import DataCache, select_environment
from rnnlab.reporting.sweep_page import write_sweep_page
from rnnlab.runs.directory import (
    CONFIG_FILE,
    REPORT_FILE,
    SWEEP_FILE,
    Run,
    choose_run_directory,
    lock_directory,
    require_unused,
)
from rnnlab.runs.latest import set_latest
from rnnlab.runs.leaderboard import Leaderboard, find_runs
from rnnlab.runs.manifest import read_manifest, write_manifest
from rnnlab.runs.result import ResultRow
from rnnlab.training.distributed import limit_threads
from rnnlab.utils.filesystem import write_text_atomically
from rnnlab.utils.typing import JsonObject

if TYPE_CHECKING:
    import pandas as pd

_MAX_SETTING_LENGTH = 40  # characters in a job's directory name
_MAX_NAME_BYTES = 120


logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep:
    folder: Path

    @property
    def results(self) -> list[ResultRow]:
        """Each run's result with its `folder` and `config`, best on validation first."""
        return Leaderboard(self.folder).results


@dataclass(frozen=True)
class _JobContext:
    """What every job of one launch needs. It is pickled for the launcher's workers."""

    named_code: Collection[str | None]  # the cells and data sources that the user named
    changes: Mapping[str, str] = field(default_factory=dict)
    launch_id: str = field(default_factory=lambda: uuid.uuid4().hex)


def start_sweep(composer: Composer, argv: Sequence[str], frame: "pd.DataFrame | None" = None) -> Sweep:
    """Check every combination of the overrides in `argv`, create the sweep's directory, and run the jobs."""
    settings = composer.read_hydra_settings(parse_overrides(argv))
    overrides = parse_overrides([*settings.sweep_params, *argv])
    require_matching_mode(overrides, is_sweep=True)
    jobs = compose_jobs(composer, overrides)
    configs = [job.config for job in jobs]
    launcher = Launcher(composer, overrides)
    for config in configs:
        load_cell(config.model.cell, config.model.hidden)
        if not launcher.is_remote:  # otherwise each job checks the machine that it runs on
            select_environment(config)
    directory = choose_sweep_directory(composer, overrides.with_values(jobs[0].settings), configs)
    context = _JobContext({name for config in configs for name in (config.model.cell, config.task.source)})
    with _release_data_cache(), save_frame(frame, directory) as frame_values:
        jobs = [replace(job, config=job.config.with_values(frame_values)) for job in jobs]
        epoch_counts = plan_epochs(
            [job.config for job in jobs], overrides.key_values, _get_data_cache(context.launch_id)
        )
        with open_sweep_directory(directory):
            runs = _create_jobs(directory, jobs, epoch_counts, argv)
            _run_jobs(directory, runs, launcher, context)
    return Sweep(directory)


def resume_sweep(composer: Composer, directory: Path, overrides: Overrides) -> Sweep:
    """Run the unfinished jobs, and with a new budget the finished ones too.

    A launcher can run code, so, like a custom cell, it is used only if `overrides` names it again.
    """
    if not (directory / SWEEP_FILE).exists():
        raise InputError(f"{directory} is not a sweep: it has no {SWEEP_FILE}. To resume a run, call rnnlab.train.")
    launcher = Launcher(composer, Overrides({}, overrides.hydra))
    require_same_directory(directory, overrides.values)
    with open_sweep_directory(directory), _release_data_cache():
        manifest = read_manifest(directory)
        changes = _select_job_changes(overrides.values, manifest.get("overrides", []))
        if not changes.keys() & BUDGET_KEYS:  # complete an extension that was interrupted
            changes = manifest.get("changes", {}) | changes
        context = _JobContext(list_named_code(overrides.values), changes)
        pending_runs = [run for run in find_runs(directory) if _is_pending(run, changes)]
        for run in pending_runs:  # all are checked before the first is changed
            create_resume_config(run, changes, context.named_code)
        budget = {name: text for name, text in changes.items() if name in BUDGET_KEYS}
        write_manifest(directory, {**manifest, "changes": budget})
        _run_jobs(directory, pending_runs, launcher, context)
        runs_left = [run for run in pending_runs if _is_pending(run, changes)]
        if not runs_left:
            write_manifest(directory, {**manifest, "changes": {}})
    if names := [run.folder.name for run in runs_left if run.read_result_or_error().get("status") == "finished"]:
        raise RunError(
            f"These jobs could not be extended, and keep their scores: {', '.join(names)}. See the warnings."
        )
    return Sweep(directory)


def choose_sweep_directory(composer: Composer, overrides: Overrides, configs: Sequence[Config]) -> Path:
    """Return the directory for the jobs of `configs`. `overrides` are those of one job."""
    out = configs[0].out
    if sweep_dir := composer.read_hydra_settings(overrides).sweep_dir:
        out = str(composer.compose_values(overrides, sweep_dir)["out"])
    task_names = {config.task.name for config in configs}
    directory = choose_run_directory(task_names.pop() if len(task_names) == 1 else "sweep", out)
    if find_runs(directory):
        raise InputError(
            f"{directory} already holds runs, which the sweep would count as its own. Choose another out=."
        )
    return directory


@contextlib.contextmanager
def open_sweep_directory(directory: Path) -> Iterator[None]:
    """Create and lock `directory`, and explain an interrupt or a failed write."""
    try:
        with lock_directory(directory):
            yield
    except (KeyboardInterrupt, OSError) as error:
        raise explain_error(error, directory)[1] from error


def format_job_name(index: int, digit_count: int, settings: Mapping[str, str]) -> str:
    """Return a directory name such as `03-cell_gru-lr_0.01`."""
    parts = [f"{index:0{digit_count}}"]
    for name, text in settings.items():
        parts.append(re.sub(r"[^\w.-]+", "_", f"{name.rpartition('.')[2]}_{text}")[:_MAX_SETTING_LENGTH])
    return "-".join(parts).encode()[:_MAX_NAME_BYTES].decode(errors="ignore").rstrip(".")


def enqueue_job(run: Run, config: Config, inferred_values: JsonObject) -> None:
    """Create the directory of `run`, as a run that was interrupted before its first step."""
    run.folder.mkdir(exist_ok=True)
    config = config.with_values({**inferred_values, "out": str(run.folder)})
    write_text_atomically(run.folder / CONFIG_FILE, config.to_yaml())
    run.write_result(
        {"status": "interrupted", "task": config.task.name, "error": "Not started.", "inferred": inferred_values}
    )


def record_job_failure(run: Run, error: Exception) -> None:
    """Log `error`, and write it to the job's result unless that would replace a finished one."""
    cause = str(error) if isinstance(error, RnnlabError) else f"{type(error).__name__}: {error}"
    logger.warning(f"{run.folder.name} failed: {cause}")
    with contextlib.suppress(OSError, InputError), lock_directory(run.folder):
        if run.result.get("status") != "finished":
            run.write_result({**run.result, "status": "failed", "error": cause})


def _create_jobs(directory: Path, jobs: Sequence[Job], epochs: Sequence[int | None], argv: Sequence[str]) -> list[Run]:
    require_unused(directory)  # another process may have come first
    digit_count = len(str(len(jobs) - 1))
    runs = [Run(directory / format_job_name(index, digit_count, job.settings)) for index, job in enumerate(jobs)]
    new_directories = [run.folder for run in runs if not run.folder.exists()]
    try:
        for run, job, epoch_count in zip(runs, jobs, epochs, strict=True):
            enqueue_job(run, job.config, {"trainer.epochs": epoch_count} if epoch_count else {})
        settings = {run.folder.name: job.settings for run, job in zip(runs, jobs, strict=True)}
        write_manifest(directory, {"overrides": list(argv), "jobs": settings})
    except BaseException:  # a part of the jobs must not pass for the whole sweep
        for new_directory in new_directories:
            shutil.rmtree(new_directory, ignore_errors=True)
        raise
    set_latest(directory)
    return runs


def _select_job_changes(values: Mapping[str, str], original_argv: Sequence[str]) -> dict[str, str]:
    """Return the typed `values` that apply to each resumed job. Any other key may only repeat `original_argv`."""
    original_values = parse_overrides(original_argv).values
    for name, text in values.items():
        if name not in CHANGEABLE_KEYS and text != original_values.get(name):
            raise InputError(
                f"A sweep keeps its jobs and their settings when it resumes. Remove {name}={text}, or start a new one."
            )
    job_keys = set(CHANGEABLE_KEYS) - {"resume", "out", *CODE_KEYS}
    return {name: text for name, text in values.items() if name in job_keys}


def _is_pending(run: Run, changes: Mapping[str, str]) -> bool:
    """Return whether `run` is unfinished, or finished under another budget than that of `changes`."""
    if run.read_result_or_error().get("status") != "finished":
        return True
    budget = {name.removeprefix("trainer."): changes[name] for name in BUDGET_KEYS if name in changes}
    if not budget:
        return False
    trainer = run.config["trainer"]
    return any(format_override_value(trainer[name]) != text for name, text in ({"max_steps": "null"} | budget).items())


def _run_jobs(directory: Path, runs: Sequence[Run], launcher: Launcher, context: _JobContext) -> None:
    logger.info(f"Sweep in {directory}: {len(runs)} job(s) to run.")
    if runs:
        with monitor_jobs(directory, len(runs)) as events_directory:
            try:
                launcher.launch(
                    functools.partial(_run_job, context, events_directory), directory, [run.folder for run in runs]
                )
            except Exception as error:  # such as a worker that the system killed; the leaderboard names the jobs
                logger.warning(f"The launcher stopped: {type(error).__name__}: {error}")
    write_sweep_page(directory / REPORT_FILE, Leaderboard(directory))


def _run_job(context: _JobContext, events_directory: Path, directory: Path, thread_count: int | None) -> None:
    run = Run(directory)
    try:
        config = create_resume_config(run, context.changes, context.named_code)
        with limit_threads(thread_count):
            Experiment(config, data_cache=_get_data_cache(context.launch_id)).run(directory)
    except Exception as error:  # one job's failure must not stop the others
        record_job_failure(run, error)
        report_job_end(events_directory, directory, "failed")
    else:
        report_job_end(events_directory, directory, "finished")


@functools.lru_cache(maxsize=1)
def _get_data_cache(launch_id: str) -> DataCache:
    """Return this process's cache for one launch, so that each worker prepares the data once."""
    return DataCache()


@contextlib.contextmanager
def _release_data_cache() -> Iterator[None]:
    try:
        yield
    finally:
        _get_data_cache.cache_clear()

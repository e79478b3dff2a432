"""Hand a sweep's jobs to one of Hydra's launchers, such as joblib or submitit."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from rnnlab.config.compose import Composer, get_unswept_groups
from rnnlab.config.loader import explain_hydra_errors, quote_text
from rnnlab.config.overrides import Overrides
from rnnlab.utils.limits import get_cpu_count

JobFunction = Callable[[Path, int | None], None]  # takes a run directory and a thread count

# A run directory holds its config and its log, so Hydra writes neither.
_NO_OUTPUT = ("hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none", "hydra.sweep.subdir=.")


class Launcher:
    def __init__(self, composer: Composer, overrides: Overrides) -> None:
        self._loader = composer.loader
        self._overrides = overrides
        self._name = composer.read_hydra_settings(overrides).launcher

    @property
    def is_remote(self) -> bool:
        """Whether the jobs may run on other machines, with other devices and memory."""
        return self._name not in ("basic", "joblib")

    def launch(self, run_job: JobFunction, sweep_directory: Path, job_directories: Sequence[Path]) -> None:
        """Call `run_job` on each of `job_directories`, and wait for all."""
        if self._name == "basic":
            for directory in job_directories:
                run_job(directory, None)
            return
        config = self._load_config(sweep_directory)
        thread_count = _count_job_threads(config.hydra.launcher, len(job_directories))
        directories = [directory.absolute() for directory in job_directories]
        task_function = functools.partial(_run_indexed_job, run_job, directories, thread_count)
        context = HydraContext(config_loader=self._loader.hydra_loader, callbacks=Callback())  # type: ignore[arg-type]
        launcher = Plugins.instance().instantiate_launcher(context, task_function, config)
        launcher.launch([[f"+job={index}"] for index in range(len(directories))], initial_job_idx=0)

    def _load_config(self, sweep_directory: Path) -> DictConfig:
        escaped_directory = str(sweep_directory.absolute()).replace("${", "\\${")
        hydra_overrides = [
            *self._overrides.hydra,
            *_NO_OUTPUT,
            f"hydra/launcher={self._name}",
            f"hydra.sweep.dir={quote_text(escaped_directory)}",
        ]
        overrides = self._loader.create_overrides(get_unswept_groups(self._overrides), hydra_overrides)
        with explain_hydra_errors():
            return self._loader.hydra_loader.load_configuration(self._loader.primary_name, overrides, RunMode.MULTIRUN)


def _count_job_threads(settings: DictConfig, job_count: int) -> int:
    """Divide the CPUs among concurrent jobs: more threads than CPUs slow every job several times over."""
    if "n_jobs" not in settings:
        return int(settings.get("cpus_per_task") or 1)
    worker_count = settings.n_jobs if settings.n_jobs > 0 else get_cpu_count() + 1 + settings.n_jobs
    return int(max(1, get_cpu_count() // max(1, min(job_count, worker_count))))


def _run_indexed_job(run_job: JobFunction, directories: list[Path], thread_count: int, config: DictConfig) -> None:
    run_job(directories[config.job], thread_count)

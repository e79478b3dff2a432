"""Run a search's trials in turn, with Optuna's ask and tell. Only validation scores reach the study."""

import logging
import math
import shlex
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.trial import TrialState

from rnnlab.config.compose import Composer
from rnnlab.config.effects import find_unmet_condition
from rnnlab.config.jobs import Job, format_settings
from rnnlab.config.keys import create_section
from rnnlab.config.overrides import NO_PRESET, Overrides
from rnnlab.config.schema import KEYS, Config
from rnnlab.config.scopes import InputType
from rnnlab.config.sections.search import DEFAULT_TIMEOUT, SearchConfig
from rnnlab.config.sources import ConfigSources
from rnnlab.errors import InputError, RnnlabError
from rnnlab.experiments.resume import create_resume_config, require_named_code
from rnnlab.experiments.runner import Experiment
from rnnlab.experiments.search.pruning import TrialMonitor, TrialStopped
from rnnlab.experiments.search.space import (
    Distributions,
    create_default_space,
    create_distributions,
    format_parameter,
    locate_config,
)
from rnnlab.experiments.search.state import SearchState, TrialRecord
from rnnlab.experiments.search.study import compute_importances, create_study
from rnnlab.experiments.search.trials import compose_trial
from rnnlab.experiments.setup import DataCache
from rnnlab.experiments.sweep import Sweep, enqueue_job, format_job_name, record_job_failure
from rnnlab.metrics.specs import MetricSpec, get_result_specs
from rnnlab.reporting.search_page import create_search_figures
from rnnlab.reporting.sweep_page import write_sweep_page
from rnnlab.runs.directory import CONFIG_FILE, REPORT_FILE, RESULT_FILE, Run
from rnnlab.runs.leaderboard import Leaderboard
from rnnlab.runs.manifest import write_manifest
from rnnlab.utils.formatting import format_value

_MAX_REPEATED_SAMPLES = 200  # in a row; then the space counts as exhausted
_NAME_DIGITS = 3

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SearchResult(Sweep):
    command: str  # trains the best trial again


class Search:
    """The search of `state`, in the locked `directory`. A custom cell or source runs only if it is in `named_code`."""

    def __init__(
        self,
        directory: Path,
        argv: Sequence[str],
        state: SearchState,
        named_code: Collection[str | None],
        data_cache: DataCache,
        start_time: float,
    ) -> None:
        self._directory = directory
        self._argv = list(argv)
        self._state = state
        self._records = state["trials"]
        self._named_code = named_code
        self._data_cache = data_cache
        self._composer = Composer(ConfigSources(tuple(map(Path, state["directories"])), state["config_name"]))
        self._fixed = Overrides(state["fixed_values"])
        self._options = create_section(SearchConfig, state["options"], "search.")
        self._start_time = start_time - state["seconds"]
        timeout = self._options.timeout or (math.inf if self._options.trials else DEFAULT_TIMEOUT)
        self._deadline = self._start_time + timeout

    def run(self) -> SearchResult:
        """Run the default recipe, then sampled trials until the budget or the space is used up."""
        require_named_code(self._compose({}).config, {}, self._named_code)
        try:
            self._run_default_trial()
            default_run = Run(self._directory / self._records[0]["name"])
            metric = get_result_specs(dict(default_run.result))[0]
            distributions = self._prepare_space(default_run)
            if self._records[-1]["status"] == "running":
                self._run_trial(self._records[-1], None, self._deadline)
            study = create_study(self._records, distributions, metric, self._options, default_run.config["seed"])
            self._run_sampled_trials(study, distributions)
        finally:
            self.save()
        return self._write_report(metric, compute_importances(study, distributions))

    def save(self) -> None:
        self._state["seconds"] = round(time.monotonic() - self._start_time, 2)
        jobs = {record["name"]: record["settings"] for record in self._records}
        write_manifest(self._directory, {"overrides": self._argv, "jobs": jobs, "search": dict(self._state)})

    def _run_default_trial(self) -> None:
        """Finish the first trial whatever the budget, so that no result is worse than the default recipe's."""
        if not self._records:
            self._add_record({}, {})
        if self._records[0]["status"] != "finished":
            self._run_trial(self._records[0], None, math.inf)

    def _get_input_type(self) -> InputType:
        return self._data_cache.get(self._compose({}).config).prepared.preprocessor.input_type

    def _prepare_space(self, default_run: Run) -> Distributions:
        config = create_section(Config, default_run.config)
        if not self._state["space"]:
            self._state["space"] = create_default_space(config, self._get_input_type(), self._fixed.values)
        logger.info(f"Searching {format_settings(self._state['space'])}")
        distributions = create_distributions(self._composer, self._state["space"])
        self._records[0]["parameters"] = locate_config(config, distributions)
        return distributions

    def _run_sampled_trials(self, study: optuna.Study, distributions: Distributions) -> None:
        default_config = create_section(Config, Run(self._directory / self._records[0]["name"]).config)
        seen_configs = {repr(self._compose(record["settings"]).config) for record in self._records}
        seen_configs.add(repr(default_config.with_values({"out": None})))
        repeat_count = 0
        while len(self._records) < (self._options.trials or math.inf) and time.monotonic() < self._deadline:
            trial = study.ask(distributions)
            settings = {name: format_parameter(value, distributions[name]) for name, value in trial.params.items()}
            job = self._compose_if_valid(settings)
            if job is None or repr(job.config) in seen_configs:
                study.tell(trial, state=TrialState.PRUNED)  # so that the sampler looks elsewhere
                repeat_count += 1
                if repeat_count == _MAX_REPEATED_SAMPLES:
                    logger.info("The sampler finds no untried configuration, so the search ends.")
                    return
                continue
            repeat_count = 0
            seen_configs.add(repr(job.config))
            record = self._add_record(trial.params, {name: settings[name] for name in settings if name in job.settings})
            self._run_trial(record, trial, self._deadline)
            study.tell(trial, record["score"], TrialState.PRUNED if record["score"] is None else TrialState.COMPLETE)

    def _compose(self, settings: dict[str, str]) -> Job:
        return compose_trial(self._composer, self._fixed, settings)

    def _compose_if_valid(self, settings: dict[str, str]) -> Job | None:
        try:
            return self._compose(settings)
        except InputError:  # each value is valid, but not this combination
            return None

    def _add_record(self, parameters: dict[str, str | float], settings: dict[str, str]) -> TrialRecord:
        name = format_job_name(len(self._records), _NAME_DIGITS, {}) + ("" if self._records else "-default")
        record = TrialRecord(
            name=name, parameters=parameters, settings=settings, status="running", scores=[], score=None
        )
        self._records.append(record)
        self.save()
        return record

    def _run_trial(self, record: TrialRecord, trial: optuna.Trial | None, deadline: float) -> None:
        run = Run(self._directory / record["name"])
        if not all((run.folder / name).exists() for name in (CONFIG_FILE, RESULT_FILE)):
            enqueue_job(run, self._compose(record["settings"]).config, {})
        config = create_resume_config(run, {}, self._named_code)
        try:
            Experiment(config, (), [TrialMonitor(record, trial, deadline)], self._data_cache).run(run.folder)
        except TrialStopped as error:
            record["status"] = "pruned"
            run.write_result({**run.result, "status": "pruned", "error": str(error)})
            outcome = str(error)
        except RnnlabError as error:
            if record is self._records[0] or isinstance(error.__cause__, OSError):  # no other trial would do better
                raise
            record["status"] = "failed"
            record_job_failure(run, error)
            outcome = "Failed."
        else:
            metric = get_result_specs(dict(run.result))[0].name
            record["status"] = "finished"
            record["score"] = run.result["val"][metric]
            outcome = f"val {metric} {format_value(record['score'])}."
        self.save()
        logger.info(f"Trial {record['name']}: {outcome} {format_settings(record['settings'])}".rstrip())

    def _write_report(self, metric: MetricSpec, importances: dict[str, float]) -> SearchResult:
        leaderboard = Leaderboard(self._directory)
        best_name = Path(leaderboard.results[0]["folder"]).name
        best_record = next(record for record in self._records if record["name"] == best_name)
        argv = _create_argv(
            self._composer.loader.sources, self._compose(best_record["settings"]), self._get_input_type()
        )
        scores = [record["score"] for record in self._records]
        figures = create_search_figures(metric, scores, importances, self._state["space"], argv)
        write_sweep_page(self._directory / REPORT_FILE, leaderboard, figures)
        return SearchResult(self._directory, shlex.join(argv))


def _create_argv(sources: ConfigSources, job: Job, input_type: InputType) -> list[str]:
    """Return the command that trains `job`."""
    argv = ["rnnlab", "train"]
    flags = ["--config-path", "--config-dir"][-len(sources.directories) :]
    for flag, directory in zip(flags, sources.directories, strict=False):
        argv += [flag, str(directory)]
    if sources.find_primary_file():
        argv += ["--config-name", sources.config_name]
    argv += [
        f"~{name}" if (name not in KEYS and text == NO_PRESET) else f"{name}={text}"
        for name, text in job.settings.items()
    ]
    if "task.min_val_size" not in job.settings and not find_unmet_condition(
        job.config, "task.min_val_size", input_type
    ):
        argv.append(f"task.min_val_size={job.config.task.min_val_size}")  # a trial keeps a small validation split
    return argv

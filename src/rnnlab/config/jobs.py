"""Expand a sweep's overrides into the configs of its jobs."""

import itertools
import logging
import math
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from rnnlab.config.compose import Composer
from rnnlab.config.effects import find_ineffective_keys, require_effect_in_some_job
from rnnlab.config.grammar import MAX_SWEEP_JOBS, expand_value
from rnnlab.config.keys import create_section
from rnnlab.config.overrides import Overrides
from rnnlab.config.presets import GROUPS
from rnnlab.config.schema import KEYS, Config, create_config
from rnnlab.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    settings: dict[str, str]  # the swept keys that apply to it, with their values as typed
    config: Config


def compose_jobs(composer: Composer, overrides: Overrides) -> list[Job]:
    """Return a job for each combination of `overrides`. A typed key is dropped from the jobs that it can't affect."""
    choices = {name: expand_override(composer, name, text) for name, text in overrides.values.items()}
    _require_job_count(choices)
    combinations = [dict(zip(choices, texts, strict=True)) for texts in itertools.product(*choices.values())]
    all_values = [composer.compose_values(overrides.with_values(combination)) for combination in combinations]
    requested_configs = [create_section(Config, values) for values in all_values]
    require_effect_in_some_job([(config, None) for config in requested_configs], overrides.key_values)

    first_settings: dict[str, dict[str, str]] = {}
    jobs: dict[str, Job] = {}
    for combination, values, requested_config in zip(combinations, all_values, requested_configs, strict=True):
        settings = {name: text for name, text in combination.items() if len(choices[name]) > 1}
        if (other_settings := first_settings.setdefault(repr(requested_config), settings)) is not settings:
            raise InputError(
                f"Two jobs resolve to one configuration: {format_settings(other_settings)} and "
                f"{format_settings(settings)}. Remove one, or for replicates sweep over seed."
            )
        job = create_job(values, overrides.key_values, settings)
        jobs.setdefault(repr(job.config), job)
    if skipped_count := len(combinations) - len(jobs):
        logger.info(f"Skipping {skipped_count} job(s) that differ from another only in keys that don't apply to them.")
    return list(jobs.values())


def create_job(values: Mapping[str, object], typed_keys: Collection[str], settings: Mapping[str, str]) -> Job:
    """Return the job of the composed `values`, in which each of `typed_keys` that has no effect is at its default."""
    dropped_keys = find_ineffective_keys(create_section(Config, values), typed_keys)
    defaults = {name: KEYS[name].default for name in dropped_keys}
    if settings.keys() - {"seed"} and "task.min_val_size" not in typed_keys:
        defaults["task.min_val_size"] = 0  # different settings are ranked on validation
    config = create_config({**values, **defaults})
    return Job({name: text for name, text in settings.items() if name not in dropped_keys}, config)


def expand_override(composer: Composer, name: str, text: str) -> list[str]:
    """Return each value that `text` gives the key or group `name`."""
    return expand_value(name, text, list(composer.loader.list_presets(name)) if name in GROUPS else ())


def format_settings(settings: Mapping[str, str]) -> str:
    """Return `settings` as the arguments of a command line."""
    return shlex.join(f"{name}={text}" for name, text in settings.items())


def _require_job_count(choices: Mapping[str, list[str]]) -> None:
    for name, texts in choices.items():
        if not texts:
            raise InputError(f"The sweep has no jobs, as {name} has no values.")
    if math.prod(map(len, choices.values())) > MAX_SWEEP_JOBS:
        raise InputError(f"The sweep has more than {MAX_SWEEP_JOBS:,} jobs. List fewer values, or use `rnnlab tune`.")

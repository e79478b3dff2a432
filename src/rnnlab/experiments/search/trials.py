"""Compose the configs of a search's trials, and check a space before the first one runs."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from rnnlab.config.compose import Composer
from rnnlab.config.effects import require_effect_in_some_job
from rnnlab.config.jobs import Job, create_job
from rnnlab.config.keys import create_section
from rnnlab.config.overrides import Overrides
from rnnlab.config.schema import Config
from rnnlab.errors import InputError
from rnnlab.experiments.search.space import Distributions, list_boundary_values
from rnnlab.experiments.setup import DataCache
from rnnlab.runs.leaderboard import get_comparison_key


def compose_trial(composer: Composer, fixed: Overrides, settings: Mapping[str, str]) -> Job:
    """Return the job with `settings` over `fixed`. Its settings are those overrides of both that have an effect."""
    overrides = fixed.with_values(dict(settings))
    return create_job(composer.compose_values(overrides), overrides.key_values, overrides.values)


def check_space(composer: Composer, fixed: Overrides, distributions: Distributions, data_cache: DataCache) -> None:
    """Raise an `InputError` for an invalid value, a key without effect, or a key that changes what is scored."""
    default_config = compose_trial(composer, fixed, {}).config
    default_key = _compute_comparison_key(default_config, data_cache)
    data = data_cache.get(default_config).prepared
    values = {name: list(map(str, list_boundary_values(distribution))) for name, distribution in distributions.items()}
    last_values = {name: texts[-1] for name, texts in values.items()}
    single_values = [(name, text) for name, texts in values.items() for text in texts]
    configs = []
    for base_values, (name, text) in itertools.product([{}, last_values], single_values):
        configs.append(create_section(Config, composer.compose_values(fixed.with_values({**base_values, name: text}))))
    for name, text in single_values:
        config = compose_trial(composer, fixed, {name: text}).config
        if config.task != default_config.task and _compute_comparison_key(config, data_cache) != default_key:
            raise InputError(
                f"{name}={text} changes the data or what is predicted, so the trials' scores would not be "
                "comparable. Give it one value, or sweep over it with `rnnlab train -m`."
            )
    configs = configs or [create_section(Config, composer.compose_values(fixed))]
    tokens = data.task_config.tokens
    jobs = [
        (replace(config, task=replace(config.task, tokens=config.task.tokens or tokens)), data.preprocessor.input_type)
        for config in configs
    ]
    require_effect_in_some_job(jobs, fixed.with_values(last_values).key_values)


def _compute_comparison_key(config: Config, data_cache: DataCache) -> str:
    return get_comparison_key({"data": data_cache.get(config).prepared.fingerprints}, config.to_dict())

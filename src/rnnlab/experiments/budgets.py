"""Read a sweep's data before its jobs start, to give them equal budgets and to check the typed keys."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import torch

from rnnlab.config.effects import require_effect_in_some_job
from rnnlab.config.schema import Config
from rnnlab.config.scopes import InputType
from rnnlab.errors import InputError
from rnnlab.experiments.setup import DataCache
from rnnlab.tasks.preparation import get_data_cache_key
from rnnlab.tasks.registry import create_task
from rnnlab.tasks.resolution import resolve_data_config
from rnnlab.tasks.transfer import inherit_architecture
from rnnlab.training.defaults import resolve_trainer_config


def plan_epochs(configs: Sequence[Config], typed_keys: Collection[str], data_cache: DataCache) -> list[int | None]:
    """Return the epochs for each of `configs` that leaves them automatic: the fewest of any job on the same data.

    Raise an `InputError` if no job's data can be read, or if that shows that one of `typed_keys` has no effect.
    """
    epoch_counts: dict[tuple[object, ...], list[int]] = defaultdict(list)
    checked_jobs: list[tuple[Config, InputType | None]] = []
    errors: list[InputError] = []
    for config in configs:
        inherit_architecture(config, typed_keys)  # a contradiction refuses the whole sweep
    for config in sorted(configs, key=get_data_cache_key, reverse=True):  # each data set is prepared once
        try:
            job_config = inherit_architecture(config)
            data = data_cache.get(job_config).prepared
            task = create_task(resolve_data_config(job_config, data), data.preprocessor)
            if _has_automatic_epochs(config):
                with torch.random.fork_rng(devices=[]):
                    resolved_config = resolve_trainer_config(task.config, task.build_model(), data.datasets["train"])
                epoch_counts[_get_budget_group(config)].append(resolved_config.trainer.epochs or 1)
            checked_jobs.append((task.config, task.input_type))
        except InputError as error:  # the job fails when it runs, and the others go ahead
            errors.append(error)
            checked_jobs.append((config, None))
    if len(errors) == len(configs):
        raise errors[0]
    require_effect_in_some_job(checked_jobs, typed_keys)
    return [
        min(epoch_counts[_get_budget_group(config)], default=None) if _has_automatic_epochs(config) else None
        for config in configs
    ]


def _has_automatic_epochs(config: Config) -> bool:
    return config.trainer.epochs is None and config.trainer.max_steps is None


def _get_budget_group(config: Config) -> tuple[object, ...]:
    return config.task.name, config.task.path, config.task.source, config.trainer.min_steps

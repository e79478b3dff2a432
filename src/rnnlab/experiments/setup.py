"""From a config to a trainer: the device and backend, the data, and the model."""

import importlib
import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from rnnlab.backends.base import Backend
from rnnlab.backends.registry import select_backend, select_device
from rnnlab.checkpoint.schema import Checkpoint
from rnnlab.config.effects import require_effective_keys
from rnnlab.config.schema import Config
from rnnlab.data.preprocessing.base import Splits
from rnnlab.errors import InputError
from rnnlab.models.layers import prepare_model
from rnnlab.tasks.initialization import create_model, restore_model
from rnnlab.tasks.preparation import PreparedData, get_data_cache_key, load_splits, prepare_data
from rnnlab.tasks.registry import create_task
from rnnlab.tasks.resolution import resolve_data_config
from rnnlab.training.defaults import require_batch_memory, require_model_memory, resolve_trainer_config
from rnnlab.training.distributed import DistributedContext
from rnnlab.training.loggers import capture_log
from rnnlab.training.trainer import Trainer
from rnnlab.utils.extras import require_extra
from rnnlab.utils.typing import JsonObject

_RANK_SEED_STRIDE = 7919  # each process draws its own dropout masks

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Environment:
    device: torch.device
    backend: Backend


def select_environment(config: Config) -> Environment:
    """Return where `config` runs on this machine, or raise an `InputError` if it can't."""
    device = select_device(config)
    require_model_memory(config.model, 1, device)
    if config.trainer.tensorboard:
        with require_extra("tensorboard", "trainer.tensorboard"):
            importlib.import_module("tensorboard")
    return Environment(device, select_backend(config.model, device))


@dataclass(frozen=True)
class RunData:
    splits: Splits
    prepared: PreparedData
    warnings: list[str]  # from reading and encoding


class DataCache:
    """Keep the last data that was prepared, so that the jobs of a sweep share it."""

    def __init__(self) -> None:
        self._entries: dict[str, RunData] = {}

    def get(self, config: Config, stored_preprocessor: JsonObject | None = None) -> RunData:
        """Return the data of `config`, encoded by a checkpoint's `stored_preprocessor` or by a newly fitted one."""
        key = get_data_cache_key(config) + json.dumps(stored_preprocessor)
        if key not in self._entries:
            self._entries.clear()
            with capture_log() as capture:
                splits = load_splits(config, stored_preprocessor)
                prepared = prepare_data(config, splits, stored_preprocessor)
            self._entries[key] = RunData(splits, prepared, capture.warnings)
        return self._entries[key]


def create_trainer(
    config: Config,
    data: PreparedData,
    backend: Backend,
    context: DistributedContext,
    checkpoint: Checkpoint | None = None,
    typed_keys: Iterable[str] = (),
) -> Trainer:
    """Return a trainer at its first step or at `checkpoint`. Its task has the fully resolved config."""
    task = create_task(resolve_data_config(config, data), data.preprocessor)
    require_effective_keys(task.config, typed_keys, task.input_type)
    require_model_memory(task.config.model, task.input_size, context.device)
    train = data.datasets["train"].to(context.device)
    val = data.datasets["val"].to(context.device) if "val" in data.datasets else None
    if val is None and config.trainer.patience:
        raise InputError(
            f"trainer.patience={config.trainer.patience} has no effect: the data leaves no validation split of "
            f"task.min_val_size={config.task.min_val_size} sequences. Remove it, or start a run with "
            "task.min_val_size=0."
        )

    torch.manual_seed(config.seed)
    if checkpoint:
        model = restore_model(task, checkpoint.weights)
    else:
        task, model = create_model(task, train, train if val is None else val)
    prepare_model(model, context.device, backend)

    snapshot = checkpoint.training if checkpoint else None
    resolved_config = resolve_trainer_config(task.config, model, train, snapshot.state if snapshot else None)
    if decided_values := find_inferred_values(task.config, resolved_config):
        logger.info("For data of this size: " + " ".join(f"{name}={value}" for name, value in decided_values.items()))
    require_batch_memory(resolved_config, model, train, context.device)

    torch.manual_seed(config.seed + _RANK_SEED_STRIDE * (context.rank + 1))
    trainer = Trainer(create_task(resolved_config, task.preprocessor), model, train, val, context)
    if snapshot:
        trainer.load_snapshot(snapshot)
    return trainer


def find_inferred_values(requested_config: Config, resolved_config: Config) -> JsonObject:
    """Return the values of `resolved_config` that differ from those requested, by dotted name."""
    requested_values = requested_config.to_flat_dict()
    resolved_values = resolved_config.to_flat_dict()
    del resolved_values["numeric_recipe"]  # resolving applies or drops it
    return {name: value for name, value in resolved_values.items() if value != requested_values[name]}

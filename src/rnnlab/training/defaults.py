"""Resolve the trainer keys that depend on the data's size, and check that the result fits in memory."""

import math

import numpy as np
import torch

from rnnlab.cells.registry import import_cell
from rnnlab.checkpoint.schema import TrainerState
from rnnlab.config.schema import Config, ModelConfig
from rnnlab.data.datasets import Dataset
from rnnlab.models.base import RecurrentModel
from rnnlab.utils.limits import require_memory

_MIN_EPOCHS = 3
_MAX_EPOCHS = 40
_MIN_BATCH_SIZE = 16
_MAX_BATCH_SIZE = 256
_MAX_MULTIPLY_ADDS = 2e12  # of a run's forward passes; training on as many takes about a minute on two cores
_BYTES_PER_PARAMETER = 32  # the weight, its gradient, its moments, and their copies in a checkpoint
_BYTES_PER_ACTIVATION = 48  # for each hidden unit and token
_BYTES_PER_DENSE_INPUT = 8


def resolve_trainer_config(
    config: Config, model: torch.nn.Module, train: Dataset, state: TrainerState | None = None
) -> Config:
    """Return `config` with `trainer.batch_size` and `trainer.epochs` set. `state` is that of a resumed run."""
    trainer = config.trainer
    batch_size = trainer.batch_size or _choose_batch_size(len(train))
    epochs = trainer.epochs
    if epochs is None:
        steps_per_epoch = len(train.sample_epoch(batch_size, trainer.min_epoch_steps, np.random.default_rng(0)))
        if trainer.max_steps:
            epochs = _count_epochs_to_reach(trainer.max_steps, steps_per_epoch, state or TrainerState())
        else:
            epochs = _choose_epochs(
                trainer.min_steps / steps_per_epoch, model, train.token_count / (config.model.stride or 1)
            )
    return config.with_values({"trainer.batch_size": batch_size, "trainer.epochs": epochs})


def _choose_batch_size(example_count: int) -> int:
    exponent = round(math.log2(math.sqrt(max(example_count, 1)) / 3))
    return int(np.clip(2**exponent, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE))


def _count_epochs_to_reach(max_steps: int, steps_per_epoch: int, state: TrainerState) -> int:
    epoch_start_step = state.step - state.batch_index
    return len(state.history) + math.ceil((max_steps - epoch_start_step) / steps_per_epoch)


def _choose_epochs(epochs_for_min_steps: float, model: torch.nn.Module, token_count: float) -> int:
    weight_count = sum(weight.numel() for name, weight in model.named_parameters() if "embedding" not in name)
    affordable_epochs = max(1, round(_MAX_MULTIPLY_ADDS / (token_count * weight_count)))
    return min(int(np.clip(round(epochs_for_min_steps), _MIN_EPOCHS, _MAX_EPOCHS)), affordable_epochs)


def require_model_memory(config: ModelConfig, input_size: int, device: torch.device) -> None:
    """Raise an `InputError` if the model would not fit on the host, where it is built, or on `device`."""
    cell = import_cell(config.cell)
    direction_count = 1 + config.bidirectional
    first_layer_count = cell.count_parameters(config.embedding or input_size, config.hidden)
    upper_layer_count = cell.count_parameters(direction_count * config.hidden, config.hidden)
    recurrent_count = direction_count * (first_layer_count + (config.layers - 1) * upper_layer_count)
    size = (recurrent_count + input_size * config.embedding) * _BYTES_PER_PARAMETER
    for location in {torch.device("cpu"), device}:
        require_memory(size, "This model", "Lower model.hidden, model.layers or model.embedding.", location)


def require_batch_memory(config: Config, model: RecurrentModel, train: Dataset, device: torch.device) -> None:
    """Raise an `InputError` if the activations of the largest batch would not fit on `device`."""
    unit_count = config.model.hidden * config.model.layers * (1 + config.model.bidirectional)
    bytes_per_token = _BYTES_PER_ACTIVATION * unit_count
    if model.backend.materializes_one_hot:
        bytes_per_token += _BYTES_PER_DENSE_INPUT * model.input.output_size
    require_memory(
        bytes_per_token * train.get_max_batch_tokens(config.trainer.batch_size or 1),
        "A batch of the longest inputs",
        "Lower trainer.batch_size, or shorten the inputs with task.max_len or task.window.",
        device,
    )

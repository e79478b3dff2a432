"""Resolve the keys whose values depend on the type and length of the inputs."""

import logging
from dataclasses import replace

import numpy as np

from rnnlab.config.numeric_recipe import apply_numeric_recipe
from rnnlab.config.schema import Config
from rnnlab.config.validation import validate_config
from rnnlab.data.datasets import RaggedArray
from rnnlab.data.preprocessing.text import TextEncoder
from rnnlab.errors import InputError
from rnnlab.models.convolutions import choose_stride
from rnnlab.tasks.preparation import PreparedData

logger = logging.getLogger(__name__)


def resolve_data_config(config: Config, data: PreparedData) -> Config:
    """Return `config` with the `task.` values, the recipe and the stride that `data` determines."""
    is_numeric = data.preprocessor.input_type in ("numeric", "audio")
    resolved = apply_numeric_recipe(replace(config, task=data.task_config), is_numeric)
    if isinstance(encoder := getattr(data.preprocessor, "encoder", None), TextEncoder) and encoder.has_spelling:
        resolved = resolved.with_values({"model.spelling": True})
    if not (is_numeric and resolved.model.convolutions):
        return resolved
    validate_config(resolved)

    train = data.datasets["train"]
    model = resolved.model
    is_per_step = isinstance(train.targets, RaggedArray)
    if is_per_step and ((model.stride or 1) > 1 or model.augmentation):
        raise InputError(
            f"model.stride={model.stride or 1} and model.augmentation={model.augmentation:g} would move the steps, "
            "and this data has a target for each step. Remove them."
        )
    if model.stride is not None:
        return resolved
    stride = 1 if is_per_step else choose_stride(float(np.median(train.inputs.lengths)))
    logger.info(f"For these sequences: model.convolutions={model.convolutions} model.stride={stride}")
    return resolved.with_values({"model.stride": stride})

"""Create a task's model, for training or from stored weights."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rnnlab.data.datasets import Dataset
from rnnlab.data.preprocessing.bigrams import BigramEncoder
from rnnlab.data.preprocessing.text import TextEncoder
from rnnlab.data.readers.vectors import read_vectors
from rnnlab.errors import InputError
from rnnlab.tasks import transfer
from rnnlab.tasks.base import ModelT, Task
from rnnlab.tasks.parameter_budget import apply_parameter_budget
from rnnlab.tasks.pretrained import load_pretrained_vectors

logger = logging.getLogger(__name__)


def create_model(task: Task[ModelT], train: Dataset, val: Dataset) -> tuple[Task[ModelT], ModelT]:
    """Return `task` with `model.embedding` and `model.hidden` resolved, and a model that is ready to train."""
    if task.config.model.vectors:
        task, model = _build_with_vectors(task, Path(task.config.model.vectors))
    else:
        task = apply_parameter_budget(task)
        model = task.build_model()
    config = task.config
    if isinstance(encoder := getattr(task.preprocessor, "encoder", None), BigramEncoder):
        model.get_parameter("input.embedding.weight").data[len(encoder.vocabulary) :] = 0  # tokens alone, at first
    source = transfer.load_source(config) if config.model.init_from else None
    if source:
        transfer.transfer_svm(model, source, task.preprocessor.to_dict())
    if config.model.pretrained and (not source or transfer.lacks_svm_vectors(model)):
        load_pretrained_vectors(model, _get_text_encoder(task, "model.pretrained"), config.model.pretrained)
    task.initialize_model(model, train, val)
    if source:
        transfer.transfer_network(model, source, config, task.preprocessor.to_dict())
    return task, model


def restore_model(task: Task[ModelT], weights: Mapping[str, Tensor]) -> ModelT:
    """Return the model of `task` with a checkpoint's `weights`, leaving the random state unchanged."""
    try:
        with torch.random.fork_rng(devices=[]):
            model = task.build_model()
        model.load_state_dict(weights)
    except (RuntimeError, KeyError, TypeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"The checkpoint's weights don't fit its model: {cause}") from error
    return model


def _get_text_encoder(task: Task[ModelT], key_name: str) -> TextEncoder:
    encoder = getattr(task.preprocessor, "encoder", None)
    if not isinstance(encoder, TextEncoder):
        raise InputError(f"{key_name} is for text, and this task reads numbers. Remove it.")
    return encoder


def _build_with_vectors(task: Task[ModelT], path: Path) -> tuple[Task[ModelT], ModelT]:
    encoder = _get_text_encoder(task, "model.vectors")
    vectors = read_vectors(path, list(encoder.vocabulary))
    logger.info(f"{path.name} has vectors for {len(vectors):,} of {len(encoder.vocabulary):,} tokens.")
    matrix = torch.from_numpy(np.stack(list(vectors.values())))
    config = replace(task.config, model=replace(task.config.model, embedding=matrix.shape[1]))
    task = apply_parameter_budget(type(task)(config, task.preprocessor))
    model = task.build_model()
    model.get_parameter("input.embedding.weight").data[[encoder.token_ids[token] for token in vectors]] = matrix
    return task, model

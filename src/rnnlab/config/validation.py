"""Checks that involve several keys."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from rnnlab.config.sections.model import BUILT_IN_CELLS, TORCH_CELLS
from rnnlab.errors import InputError, create_unknown_name_error

if TYPE_CHECKING:
    from rnnlab.config.schema import Config
    from rnnlab.config.sections.task import TaskConfig


def validate_config(config: Config) -> None:
    """Raise an `InputError` if the keys of `config` contradict each other."""
    _validate_task(config.task)
    _validate_split_at(config.task)
    _validate_cell(config)
    _validate_model(config)
    _validate_stride(config)
    _validate_device(config)


def require_named_cell(stored_cell: str, named_cell: str | None) -> None:
    """Require that the user names a stored run's custom cell again, so that no file can cause an import."""
    if stored_cell in BUILT_IN_CELLS:
        if named_cell not in (None, stored_cell):
            raise InputError(f"This model was trained with model.cell={stored_cell}, and that can't change.")
    elif named_cell is None or named_cell in BUILT_IN_CELLS:
        raise InputError(
            f"This model has its own cell, {stored_cell}, and a file can't make rnnlab run code. "
            f"If you trust that code, name it again: model.cell={stored_cell}"
        )


def _validate_task(task: TaskConfig) -> None:
    if not task.path and not task.source:
        raise InputError(f"task={task.name} learns from your own data. Give it with task.path=FILE.")
    if not re.fullmatch(r"\w[\w.\- ]*", task.name):
        raise InputError(f"task.name is a directory name, so it can't be '{task.name}'. Use letters, digits, - and _.")
    if task.kind == "counting" and (task.path or task.val_path or task.test_path):
        raise InputError("The counting task generates its data. Choose what to learn from your file, as task=classify.")
    if task.max_len and task.kind not in ("classify", "regress"):
        raise InputError(f"task.max_len={task.max_len} would drop tokens that a {task.kind} task scores. Remove it.")


def _validate_split_at(task: TaskConfig) -> None:
    if not task.split_at:
        return
    match = re.fullmatch(r" *([0-9]{1,18}) *, *([0-9]{1,18}) *, *([0-9]{1,18}) *", task.split_at)
    if not match or not int(match[1]) < int(match[2]) < int(match[3]):
        raise InputError(f"task.split_at takes three increasing row counts, as 700,850,1000, not '{task.split_at}'.")


def _validate_cell(config: Config) -> None:
    model = config.model
    if model.cell not in BUILT_IN_CELLS and not re.search("[:.]", model.cell):
        raise create_unknown_name_error("model.cell", model.cell, BUILT_IN_CELLS)
    if model.engine == "native" and model.cell not in TORCH_CELLS:
        raise InputError(f"The native engine has only {', '.join(TORCH_CELLS)}. Use model.engine=auto.")


def _validate_model(config: Config) -> None:
    kind = config.task.kind
    model = config.model
    if model.bidirectional and kind in ("language", "counting"):
        raise InputError(
            "A language model can't be bidirectional: it would read the token that it must predict. "
            "Use model=gru or model=lstm."
        )
    if model.ngrams and kind != "classify":
        raise InputError(f"model.ngrams={model.ngrams} is for classify tasks only. Remove it.")
    if model.autoregression and kind != "forecast":
        raise InputError("model.autoregression=true is for forecast tasks only. Remove it.")
    if model.pretrained and (model.vectors or model.spelling):
        raise InputError("model.pretrained has its own tokens and vectors. Remove model.vectors and model.spelling.")
    if model.pretrained and kind not in ("classify", "regress"):
        raise InputError(f"model.pretrained={model.pretrained} is for classify and regress tasks only. Remove it.")
    if model.pretrained and not model.embedding:
        raise InputError("model.pretrained initializes an embedding. Set its size, as in model.embedding=64.")
    if model.spelling and not (model.embedding or model.vectors):
        raise InputError("model.spelling=true adds to an embedding. Set its size, as in model.embedding=64.")
    if model.parameter_budget and model.head == "none":
        raise InputError("With model.head=none the output sets model.hidden. Remove model.parameter_budget.")
    if model.tie_embeddings and kind not in ("language", "counting", "transduce"):
        raise InputError("model.tie_embeddings=true is for language, counting and transduce tasks only. Remove it.")
    if model.tie_embeddings and (model.head == "none" or not (model.embedding or model.vectors)):
        raise InputError(
            "model.tie_embeddings=true needs an embedding and an output layer, "
            "as with model.embedding=64 model.head=linear."
        )
    if model.spelling and kind not in ("classify", "regress", "tag"):
        raise InputError("model.spelling=true is for classify, regress and tag tasks only. Remove it.")


def _validate_stride(config: Config) -> None:
    stride = config.model.stride
    if stride and stride.bit_count() != 1:
        raise InputError(f"model.stride must be a power of two, such as 1, 2 or 4, not {stride}.")


def _validate_device(config: Config) -> None:
    trainer = config.trainer
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[1-9]?\d)?", trainer.device):
        raise create_unknown_name_error("device", trainer.device, ["auto", "cpu", "cuda", "cuda:N", "mps"])
    if config.model.engine == "fused" and trainer.precision != "fp32" and not trainer.device.startswith("cuda"):
        raise InputError("On a CPU the fused engine computes in fp32. Use model.engine=auto or trainer.precision=fp32.")

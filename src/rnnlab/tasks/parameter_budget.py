"""Choose `model.hidden` from `model.parameter_budget`, so that different cells are compared at equal size."""

import bisect
import logging

import torch

from rnnlab.errors import InputError
from rnnlab.tasks.base import ModelT, Task
from rnnlab.utils.limits import require_memory

_BYTES_PER_PARAMETER = 32  # the weight, its gradient, its moments, and their copies in a checkpoint

logger = logging.getLogger(__name__)


def apply_parameter_budget(task: Task[ModelT]) -> Task[ModelT]:
    """Return `task` with the largest `model.hidden` at which the whole network is within its budget, if it has one."""
    config = task.config.model
    budget = config.parameter_budget
    if budget is None:
        return task
    require_memory(budget * _BYTES_PER_PARAMETER, "This model", "Lower model.parameter_budget.")

    # The count is quadratic in the hidden size, so three small models determine it. None of them may be as wide as
    # the embedding, where a tied head has no projection.
    first_size = 1 if config.embedding > 3 else 4
    first, second, third = (_count_parameters(task, first_size + offset) for offset in range(3))

    def extrapolate_count(hidden_size: int) -> int:
        offset = hidden_size - first_size
        return first + offset * (second - first) + offset * (offset - 1) // 2 * (third - 2 * second + first)

    hidden_size = bisect.bisect_right(range(1, budget + 1), budget, key=extrapolate_count)
    if hidden_size == 0:
        raise InputError(
            f"model.parameter_budget ({budget:,}) must be at least {extrapolate_count(1):,}, the size of this network "
            "with model.hidden=1. Raise it, or lower model.embedding or task.vocab_size."
        )
    logger.info(f"For model.parameter_budget={budget}: model.hidden={hidden_size}")
    return _with_hidden_size(task, hidden_size)


def _with_hidden_size(task: Task[ModelT], hidden_size: int) -> Task[ModelT]:
    return type(task)(task.config.with_values({"model.hidden": hidden_size}), task.preprocessor)


def _count_parameters(task: Task[ModelT], hidden_size: int) -> int:
    with torch.random.fork_rng(devices=[]):
        model = _with_hidden_size(task, hidden_size).build_model()
    return sum(parameter.numel() for parameter in model.parameters())

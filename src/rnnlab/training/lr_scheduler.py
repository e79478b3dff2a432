"""Learning-rate schedules."""

import math

from rnnlab.config.schema import TrainerConfig


def get_learning_rate(config: TrainerConfig, step: int, total_steps: int) -> float:
    """Return the learning rate of `step`, which counts from 0, in a run of `total_steps`."""
    if config.schedule == "constant":
        return config.lr
    warmup_steps = math.ceil(config.warmup * total_steps)
    if step < warmup_steps:
        return config.lr * (step + 1) / warmup_steps
    return config.lr * (1 + math.cos(math.pi * (step - warmup_steps) / (total_steps - warmup_steps))) / 2

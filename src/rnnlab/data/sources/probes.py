"""The standard probes of memory and state tracking, generated from `task.split_seed`."""

import numpy as np
from numpy.typing import NDArray

from rnnlab.config.schema import TaskConfig
from rnnlab.data.examples import Examples, RawSplits
from rnnlab.utils.limits import require_memory

_COPY_LENGTH = 10
_COPY_SYMBOLS = "abcdefgh"
_COPY_BLANK = "-"
_COPY_MARKER = ":"
_PARITY_EVALUATION_EXAMPLES = 2000


def generate_adding(task: TaskConfig) -> RawSplits:
    """Return the adding problem: channel 0 holds numbers, and channel 1 marks the one in each half to add.

    `task.noise_channels` further channels hold numbers that don't matter.
    """
    length = task.window or 10
    channel_count = 2 + task.noise_channels
    require_memory(20 * task.examples * length * channel_count, "This data", "Lower task.examples or task.window.")
    rng = np.random.default_rng(task.split_seed)
    inputs = rng.random((task.examples, length, channel_count), np.float32)
    inputs[..., 1] = 0
    for start, stop in ((0, length // 2), (length // 2, length)):
        inputs[np.arange(task.examples), rng.integers(start, stop, task.examples), 1] = 1
    return RawSplits(Examples(inputs, (inputs[..., 0] * inputs[..., 1]).sum(1).tolist()))


def generate_copy(task: TaskConfig) -> RawSplits:
    """Return the copy task (Arjovsky et al., 2016): recall ten symbols at a marker, `task.window` steps later."""
    delay = task.window or 10
    require_memory(40 * task.examples * (delay + 2 * _COPY_LENGTH), "This data", "Lower task.examples or task.window.")
    rng = np.random.default_rng(task.split_seed)
    messages = _join_rows(rng.choice(list(_COPY_SYMBOLS), (task.examples, _COPY_LENGTH)))
    suffix = _COPY_BLANK * (delay - 1) + _COPY_MARKER + _COPY_BLANK * _COPY_LENGTH
    inputs = [message + suffix for message in messages]
    targets = [_COPY_BLANK * (_COPY_LENGTH + delay) + message for message in messages]
    return RawSplits(Examples(inputs, targets))


def generate_parity(task: TaskConfig) -> RawSplits:
    """Return bit strings labeled by their parity. Those for evaluation are longer than any in training."""
    require_memory(40 * task.examples * task.train_max, "This data", "Lower task.examples or task.train_max.")

    def generate_split(split_index: int, count: int, max_length: int) -> Examples:
        rng = np.random.default_rng([task.split_seed, split_index])
        min_length = task.train_max + 1 if max_length > task.train_max else 1
        lengths = rng.integers(min_length, max_length + 1, count)
        rows = _join_rows(rng.choice(["0", "1"], (count, max_length)))
        texts = [row[:length] for row, length in zip(rows, lengths, strict=True)]
        return Examples(texts, ["odd" if text.count("1") % 2 else "even" for text in texts])

    return RawSplits(
        train=generate_split(0, task.examples, task.train_max),
        val=generate_split(1, _PARITY_EVALUATION_EXAMPLES, task.val_max),
        test=generate_split(2, _PARITY_EVALUATION_EXAMPLES, task.test_max),
    )


def _join_rows(characters: NDArray[np.str_]) -> list[str]:
    return ["".join(row) for row in characters.tolist()]

"""Data sets that are generated from `task.split_seed`."""

import string

import numpy as np

from rnnlab.config.schema import TaskConfig
from rnnlab.data.examples import Examples, RawSplits
from rnnlab.errors import InputError

_MAX_WORD_LENGTH = 12


def generate_counting(task: TaskConfig) -> RawSplits:
    """Return the sequences 3, n zeros, n ones, 2. Training repeats each n, so that an epoch has several steps."""

    def create_examples(max_count: int, repeat_count: int = 1) -> Examples:
        counts = list(range(1, max_count + 1)) * repeat_count
        return Examples([f"3{'0' * count}{'1' * count}2" for count in counts], counts)

    train = create_examples(task.train_max, max(1, task.examples // task.train_max))
    return RawSplits(train, create_examples(task.val_max), create_examples(task.test_max), alphabet="0123")


def generate_letter_swap(task: TaskConfig) -> RawSplits:
    """Return random words, each with its letters replaced according to `task.mapping`."""
    mapping = task.mapping or {}
    for old, new in mapping.items():
        if len(old.strip()) != 1 or len(new.strip()) != 1:
            raise InputError(f"task.mapping swaps one character for one, not {old!r} for {new!r}.")
    generator = np.random.default_rng(task.split_seed)
    letters = generator.choice(sorted({*string.ascii_lowercase, *mapping}), (task.examples, _MAX_WORD_LENGTH))
    lengths = generator.integers(1, _MAX_WORD_LENGTH + 1, task.examples)
    words = sorted({"".join(row[:length]) for row, length in zip(letters.tolist(), lengths, strict=True)})
    return RawSplits(Examples(words, [word.translate(str.maketrans(mapping)) for word in words]))


def generate_hello(task: TaskConfig) -> RawSplits:
    examples = Examples(["hellolele"], ["hollololo"])
    return RawSplits(examples, examples, examples, alphabet="helo")

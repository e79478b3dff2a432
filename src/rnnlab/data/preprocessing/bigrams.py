"""Give each token a second id, for the bigram that it ends. The model sums the two embeddings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from rnnlab.data.datasets import RaggedArray
from rnnlab.data.preprocessing.text import TextEncoder
from rnnlab.utils.typing import JsonObject

KEY_BASE = 2**31  # above any token id, so that a key stays valid when the vocabulary grows

_MIN_COUNT = 2  # the embedding of a bigram that occurs once would only memorize its row


@dataclass(frozen=True)
class BigramEncoder(TextEncoder):
    """After the vocabulary's ids come one for all unknown bigrams, and then one for each of `bigram_keys`."""

    bigram_keys: tuple[int, ...] = ()  # ascending, as `compute_bigram_keys` returns them

    @staticmethod
    def from_encoder(encoder: TextEncoder, bigram_keys: Sequence[int]) -> BigramEncoder:
        values = {field.name: getattr(encoder, field.name) for field in fields(TextEncoder)}
        return BigramEncoder(**values, bigram_keys=tuple(bigram_keys))

    @staticmethod
    def from_dict(stored: JsonObject) -> BigramEncoder:
        return BigramEncoder.from_encoder(TextEncoder.from_dict(stored), stored["bigrams"])

    def to_dict(self) -> JsonObject:
        return {**super().to_dict(), "bigrams": list(self.bigram_keys)}

    @property
    def input_size(self) -> int:
        return len(self.vocabulary) + 1 + len(self.bigram_keys)

    @cached_property
    def key_array(self) -> NDArray[np.int64]:
        return np.array(self.bigram_keys, np.int64)

    def transform(self, inputs: Sequence[object]) -> RaggedArray:
        return self.add_bigram_ids(super().transform(inputs))

    def add_bigram_ids(self, tokens: RaggedArray) -> RaggedArray:
        """Return consecutive sequences of `tokens` with each step's bigram id beside its own: (length, 2)."""
        keys = compute_bigram_keys(tokens)
        indices = np.searchsorted(self.key_array, keys, "right")
        is_known = indices > np.searchsorted(self.key_array, keys, "left")
        bigram_ids = len(self.vocabulary) + indices * is_known
        return replace(
            tokens, values=torch.from_numpy(np.stack([tokens.values.numpy(), bigram_ids], 1, dtype=np.int32))
        )


def compute_bigram_keys(tokens: RaggedArray) -> NDArray[np.int64]:
    """Return `(previous id + 1) * KEY_BASE + id` for each step of `tokens`; a text's start counts as the id -1."""
    ids = tokens.values.numpy().astype(np.int64)
    previous = np.roll(ids, 1) + 1
    previous[tokens.starts] = 0
    return previous * KEY_BASE + ids


def select_bigram_keys(tokens: RaggedArray, max_count: int) -> list[int]:
    """Return the keys of at most `max_count` of the most frequent bigrams in `tokens`, in ascending order."""
    keys, counts = np.unique(compute_bigram_keys(tokens), return_counts=True)
    order = np.argsort(-counts, kind="stable")[:max_count]
    return sorted(keys[order[counts[order] >= _MIN_COUNT]].tolist())

"""The layout of a batch of sequences, and the token inputs that backends take."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

IndexArray = NDArray[np.int64]


def to_device(array: NDArray[np.generic], device: torch.device) -> Tensor:
    """Return `array` as a tensor on `device`. A copy to CUDA uses pinned memory, so that the host doesn't wait."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        if torch.cuda.is_current_stream_capturing():  # each replay would read this temporary's freed memory
            raise RuntimeError("a captured step can't copy from the host; set supports_graph_capture=False on the task")
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def _count_exceeding(counts: IndexArray) -> IndexArray:
    """Return how many of `counts` exceed 0, 1, 2 and so on. This maps lengths to batch sizes, and back."""
    return np.cumsum(np.bincount(counts)[:0:-1], dtype=np.int64)[::-1].copy()


class PackedLayout:
    """The order of a batch's tokens, as in `PackedSequence`: step by step, longest sequence first, with no padding."""

    def __init__(self, batch_sizes: IndexArray) -> None:
        self.batch_sizes = batch_sizes  # (max_length,): the number of sequences that reach each step
        self.offsets = np.zeros(len(batch_sizes) + 1, np.int64)  # the index of each step's first token
        np.cumsum(batch_sizes, out=self.offsets[1:])
        self.max_length = len(batch_sizes)
        self.batch_size = int(batch_sizes[0])
        self.token_count = int(self.offsets[-1])
        self.is_dense = self.token_count == self.max_length * self.batch_size

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def dense(length: int, batch_size: int) -> PackedLayout:
        """Return the layout of `batch_size` sequences of the same `length`."""
        return PackedLayout(np.full(length, batch_size, np.int64))

    @staticmethod
    def from_lengths(lengths: IndexArray) -> PackedLayout:
        """Return the layout for `lengths`, which are in descending order and at least 1."""
        if lengths[0] == lengths[-1]:
            return PackedLayout.dense(int(lengths[0]), len(lengths))
        return PackedLayout(_count_exceeding(lengths))

    @functools.cached_property
    def step_indices(self) -> IndexArray:
        """Return each token's time step: (token_count,)."""
        return np.repeat(np.arange(self.max_length, dtype=np.int64), self.batch_sizes)

    @functools.cached_property
    def row_indices(self) -> IndexArray:
        """Return each token's sequence: (token_count,)."""
        return np.arange(self.token_count, dtype=np.int64) - self.offsets[self.step_indices]

    @functools.cached_property
    def lengths(self) -> IndexArray:
        """Return each sequence's length: (batch_size,)."""
        return _count_exceeding(self.batch_sizes)

    def get_lengths(self, device: torch.device) -> Tensor:
        """Return `lengths` on `device`."""
        if self.is_dense:  # needs no copy, so a CUDA graph can capture it
            return torch.full((self.batch_size,), self.max_length, device=device)
        return to_device(self.lengths, device)

    def pad(self, packed: Tensor, fill: float = 0) -> Tensor:
        """Convert (token_count, ...) to (max_length, batch_size, ...), with `fill` past each sequence's end."""
        shape = (self.max_length, self.batch_size, *packed.shape[1:])
        if self.is_dense:
            return packed.reshape(shape)
        padded = packed.new_full((self.max_length * self.batch_size, *shape[2:]), fill)
        return padded.index_copy(0, self._get_padded_indices(packed.device), packed).view(shape)

    def unpad(self, padded: Tensor) -> Tensor:
        """Convert (max_length, batch_size, ...) to (token_count, ...)."""
        flat = padded.flatten(0, 1)
        return flat if self.is_dense else flat.index_select(0, self._get_padded_indices(padded.device))

    def _get_padded_indices(self, device: torch.device) -> Tensor:
        return to_device(self.step_indices * self.batch_size + self.row_indices, device)


class TokenLookup(NamedTuple):
    """Inputs that are rows of `table`, or one-hot vectors if there is no table."""

    ids: Tensor  # (token_count,)
    vocabulary_size: int
    table: Tensor | None = None  # (vocabulary_size, input_size)

    def to_dense(self) -> Tensor:
        """Return the inputs as a (token_count, input_size) tensor."""
        if self.table is not None:
            return torch.nn.functional.embedding(self.ids, self.table)
        one_hot = torch.zeros(len(self.ids), self.vocabulary_size, device=self.ids.device)
        return one_hot.scatter_(1, self.ids[:, None], 1)


def to_dense(inputs: Tensor | TokenLookup) -> Tensor:
    """Return `inputs` as a (token_count, input_size) tensor."""
    return inputs.to_dense() if isinstance(inputs, TokenLookup) else inputs

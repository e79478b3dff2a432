"""Count the hashed n-grams of token sequences."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rnnlab.backends.packing import PackedLayout

# An n-gram's bucket is a polynomial in its token ids. Stored models depend on both numbers.
BUCKET_COUNT = 16_777_213
HASH_MULTIPLIER = 5_915_587

_BUCKET_BITS = 24
_UNIGRAM_RANGE = 2**16  # covers the ids of the most frequent tokens, and of 1 in 256 longer n-grams


class NgramCounts(NamedTuple):
    """A sparse matrix of shape (batch_size, BUCKET_COUNT), row by row."""

    row_sizes: NDArray[np.int64]  # distinct buckets in each row
    buckets: NDArray[np.int32]
    term_counts: NDArray[np.uint8]  # saturating

    @property
    def row_starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.row_sizes) - self.row_sizes


def count_ngrams(ids: Tensor, layout: PackedLayout, max_order: int) -> NgramCounts:
    """Count the n-grams of up to `max_order` tokens in the packed `ids`. A text's start and end count as tokens."""
    token_ids = (ids if ids.dim() == 1 else ids[:, 0]).cpu().numpy()
    width = layout.max_length + 2
    padded = np.zeros((layout.batch_size, width), np.int64)
    padded[layout.row_indices, layout.step_indices + 1] = token_ids + 1  # 0 is the start and the end
    is_token = np.arange(width) < layout.lengths[:, None] + 2
    row_keys = np.arange(layout.batch_size, dtype=np.int64)[:, None] << _BUCKET_BITS
    buckets = np.ones_like(padded)
    keys = []
    for offset in range(min(max_order, width)):
        buckets = (buckets[:, : width - offset] * HASH_MULTIPLIER + padded[:, offset:]) % BUCKET_COUNT
        keys.append((row_keys | buckets)[is_token[:, offset:]])
    unique_keys, counts = np.unique(np.concatenate(keys), return_counts=True)
    return NgramCounts(
        row_sizes=np.bincount(unique_keys >> _BUCKET_BITS, minlength=layout.batch_size),
        buckets=(unique_keys & (2**_BUCKET_BITS - 1)).astype(np.int32),
        term_counts=counts.clip(max=255).astype(np.uint8),
    )


def may_be_unigram(buckets: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return which of `buckets` lie in the range of single tokens, which starts at `HASH_MULTIPLIER`."""
    return (buckets >= HASH_MULTIPLIER) & (buckets < HASH_MULTIPLIER + _UNIGRAM_RANGE)

"""Choose which examples form each training batch. The batch count is the same in every epoch."""

import math

import numpy as np

from rnnlab.backends.packing import IndexArray

_BATCHES_PER_POOL = 16  # the examples of this many batches are sorted by length together


def sort_longest_first(rows: IndexArray, lengths: IndexArray) -> IndexArray:
    """Return `rows` in descending order of `lengths[rows]`; ties keep their order."""
    return rows[np.argsort(-lengths[rows], kind="stable")]


def split_into_batches(rows: IndexArray, batch_size: int) -> list[IndexArray]:
    """Return consecutive slices of `rows`; only the last may be shorter than `batch_size`."""
    return [rows[start : start + batch_size] for start in range(0, len(rows), batch_size)]


def sample_length_buckets(lengths: IndexArray, batch_size: int, rng: np.random.Generator) -> list[IndexArray]:
    """Return shuffled batches of example indices, each of similar `lengths` and sorted longest first."""
    pools = split_into_batches(rng.permutation(len(lengths)), batch_size * _BATCHES_PER_POOL)
    order = np.concatenate([sort_longest_first(pool, lengths) for pool in pools])
    batches = split_into_batches(order, batch_size)
    return [batches[index] for index in rng.permutation(len(batches))]


def sample_repeated_batches(
    lengths: IndexArray, batch_size: int, batch_count: int, rng: np.random.Generator
) -> list[IndexArray]:
    """Return `batch_count` full batches, each sorted longest first, from as many shuffled passes as that takes."""
    batch_size = min(batch_size, len(lengths))
    pass_count = math.ceil(batch_count * batch_size / len(lengths))
    order = np.concatenate([rng.permutation(len(lengths)) for _ in range(pass_count)])
    return [sort_longest_first(rows, lengths) for rows in split_into_batches(order, batch_size)[:batch_count]]


def sample_window_starts(token_count: int, window: int, rng: np.random.Generator) -> IndexArray:
    """Return the starts of consecutive windows over `token_count` tokens, from a random offset."""
    window_count = max(1, token_count // window - 1)  # the spare window lets the offset vary between epochs
    offset = rng.integers(token_count - window_count * window + 1)
    return offset + window * np.arange(window_count, dtype=np.int64)


def sample_sequential_batches(starts: IndexArray, batch_size: int, rng: np.random.Generator) -> list[IndexArray]:
    """Return batches of window `starts` in which each row continues the same row of the previous batch."""
    row_count = min(batch_size, len(starts))
    skipped_count = rng.integers(len(starts) % row_count + 1)  # all rows get equally many windows
    used_starts = starts[skipped_count : skipped_count + len(starts) // row_count * row_count]
    return list(used_starts.reshape(row_count, -1).T)

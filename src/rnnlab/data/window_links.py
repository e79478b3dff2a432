"""Find the windows that start within another one, with equal values or with values that were scaled by window."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.examples import FloatArray

_KEY_VALUE_COUNT = 8  # a window's first codes, which are looked up in the other windows
_MIN_DISTINCT_VALUES = 4  # in an overlap; constant stretches are equal by chance
_MIN_DISTINCT_RATIOS = 8
_MAX_CANDIDATES = 3
_CHUNK_VALUE_COUNT = 2_000_000
_RATIO_BIN_COUNT = 128
_RATIO_BIN_OFFSET = 0.382  # keeps the ratios of small integers away from the edges of a bin
_RELATIVE_TOLERANCE = 1e-6  # a few roundings of float32

Link = tuple[int, int, int]  # a window starts within an earlier one: the later, the earlier, and the offset


class _Comparison(NamedTuple):
    encode: Callable[[FloatArray], FloatArray]  # gives codes that are equal within an overlap
    lookahead: int  # the number of later steps that a step's code depends on
    is_match: Callable[[FloatArray, FloatArray], bool]


def find_links(windows: Sequence[FloatArray]) -> list[Link]:
    """Return the links between `windows`, each of shape (step_count, feature_count)."""
    links = _search(windows, range(len(windows)), _Comparison(np.asarray, 0, _are_equal))
    unlinked_rows = sorted(set(range(len(windows))) - {later for later, _, _ in links})
    return links + _search(windows, unlinked_rows, _Comparison(_encode_ratios, 2, _are_equal_after_scaling))


def _are_equal(first: FloatArray, second: FloatArray) -> bool:
    return first.tobytes() == second.tobytes() and len(np.unique(first)) >= _MIN_DISTINCT_VALUES


def _encode_ratios(steps: FloatArray) -> FloatArray:
    """Return the binned ratios of consecutive differences, which a feature's offset and scale don't change."""
    differences = np.diff(steps, axis=0)
    magnitudes = abs(differences[:-1]) + abs(differences[1:])
    ratios = np.divide(differences[:-1], magnitudes, out=np.zeros_like(magnitudes), where=magnitudes > 0)
    return np.asarray(np.floor(ratios * _RATIO_BIN_COUNT + _RATIO_BIN_OFFSET), np.float32)


def _are_equal_after_scaling(first: FloatArray, second: FloatArray) -> bool:
    """Return whether each feature of `first` is that of `second` up to an offset and a positive factor."""
    pair = np.stack([first, second]).astype(np.float64)
    lows = np.fmin.reduce(pair, 1, keepdims=True)
    other_ranges = (np.fmax.reduce(pair, 1, keepdims=True) - lows)[::-1]
    scaled = (pair - lows) * other_ranges
    tolerances = _RELATIVE_TOLERANCE * (np.fmax.reduce(abs(pair), 1, keepdims=True) * other_ranges).sum(0)
    if (abs(scaled[0] - scaled[1]) > tolerances).any():
        return False
    return min(len(np.unique(_encode_ratios(steps))) for steps in (first, second)) >= _MIN_DISTINCT_RATIOS


def _search(windows: Sequence[FloatArray], rows: Sequence[int], comparison: _Comparison) -> list[Link]:
    """Return the links from the windows at `rows` to those that they start within."""
    lengths = np.array([len(window) for window in windows], np.int64)
    feature_count = windows[0].shape[1]
    key_length = min(math.ceil(_KEY_VALUE_COUNT / feature_count), max(1, int(np.median(lengths)) // 2))
    head_length = key_length + comparison.lookahead
    if not rows:
        return []
    heads = np.concatenate([np.resize(windows[row], (head_length, feature_count)) for row in rows])
    rows_by_key = defaultdict(list)
    for row, key in zip(rows, _hash_runs(comparison.encode(heads), key_length)[::head_length].tolist(), strict=True):
        rows_by_key[key].append(row)
    keys = np.array(sorted(rows_by_key), np.uint64)

    # For each key, the windows that hold it nearest to their start.
    hits: list[NDArray[np.int64]] = []
    chunk_size = max(1, _CHUNK_VALUE_COUNT // int(lengths.mean() * feature_count))
    for start in range(0, len(windows), chunk_size):
        chunk_lengths = lengths[start : start + chunk_size]
        hashes = _hash_runs(comparison.encode(np.concatenate(windows[start : start + chunk_size])), key_length)
        owners = np.repeat(np.arange(len(chunk_lengths)), chunk_lengths)[: len(hashes)]
        offsets = np.arange(len(hashes)) - (np.cumsum(chunk_lengths) - chunk_lengths)[owners]
        key_indices = np.searchsorted(keys, hashes).clip(max=len(keys) - 1)
        is_hit = (keys[key_indices] == hashes) & (offsets > 0) & (offsets + head_length <= chunk_lengths[owners])
        hits.append(_keep_nearest(np.stack([key_indices, offsets, owners + start], 1)[is_hit]))

    links = []
    for key_index, offset, earlier in _keep_nearest(np.concatenate(hits)).tolist():
        for later in rows_by_key[int(keys[key_index])]:
            overlap = windows[earlier][offset : offset + len(windows[later])]
            if later != earlier and comparison.is_match(overlap, windows[later][: len(overlap)]):
                links.append((later, earlier, offset))
    return links


def _hash_runs(steps: FloatArray, run_length: int) -> NDArray[np.uint64]:
    """Return a hash of the `run_length` steps that start at each of `steps`, (step_count, feature_count)."""
    multipliers = np.random.default_rng(0).integers(2**63, size=(run_length, steps.shape[1]), dtype=np.uint64) * 2 + 1
    bits = np.ascontiguousarray(steps).view(np.uint32).astype(np.uint64)
    count = max(0, len(steps) - run_length + 1)
    hashes = np.zeros(count, np.uint64)
    for offset in range(run_length):
        hashes += bits[offset : offset + count] @ multipliers[offset].astype(np.uint64)
    return hashes


def _keep_nearest(hits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Of `hits`, rows of (key, offset, window), return those with each key's smallest offsets."""
    hits = hits[np.lexsort((hits[:, 1], hits[:, 0]))]
    ranks = np.arange(len(hits)) - np.searchsorted(hits[:, 0], hits[:, 0])
    return hits[ranks < _MAX_CANDIDATES]

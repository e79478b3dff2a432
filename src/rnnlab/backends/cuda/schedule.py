"""Choose how a layer's recurrence is distributed over the multiprocessors."""

import math
from typing import NamedTuple

_WARP_SIZE = 32
_MIN_BLOCK = 16
_MAX_WARPS = 8  # with more, a thread gets fewer than 255 registers
_REGISTER_FILE = 65_536  # floats per multiprocessor; weights that fill it spill in part to its L1 cache
_RESIDENT_CHUNK = 8  # two threads share a row of the weights, and each loads four floats at a time


class Schedule(NamedTuple):
    """The launch configuration of the kernels."""

    is_resident: bool  # whether one launch runs every step; otherwise cuBLAS computes the products between launches
    block: int  # the hidden size, padded to a power of two
    groups: int  # sequences in progress at once, per direction
    warps: int
    chunk: int  # the last axis of a vector


def select_schedule(
    matrix_count: int, hidden_size: int, batch_size: int, direction_count: int, multiprocessor_count: int
) -> Schedule:
    """Return the schedule of a layer with `matrix_count` (hidden, hidden) blocks in `weight_hh`."""
    block = max(_MIN_BLOCK, 1 << (hidden_size - 1).bit_length())
    is_resident = matrix_count * block * block <= _REGISTER_FILE
    if not is_resident or not matrix_count:
        # No two warps may hold the same unit, because the stepwise schedule updates the state in place.
        warps = min(_MAX_WARPS, math.ceil(block / _WARP_SIZE))
        return Schedule(is_resident, block, batch_size, warps, min(block, _WARP_SIZE))

    warps = min(_MAX_WARPS, 2 * block // _WARP_SIZE)
    program_count = multiprocessor_count * _MAX_WARPS // warps  # any more would wait, then load the weights again
    groups = min(batch_size, math.ceil(program_count / direction_count))
    return Schedule(is_resident, block, groups, warps, _RESIDENT_CHUNK)

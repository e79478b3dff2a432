"""Memory for kernels. It is reused, since page faults on fresh memory cost more than the arithmetic on it."""

import itertools
import math
import threading
import weakref
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

CACHE_LINE_FLOATS = 16
_MIN_POOLED_SIZE = 1 << 16  # floats
_MAX_IDLE_REQUESTS = 100  # a free block is returned to the system when this many requests have not used it

_CPU = torch.device("cpu")

_pool_lock = threading.Lock()
_request_counter = itertools.count()
_free_blocks: dict[int, NDArray[np.float32]] = {}  # by the request count when each was freed


def allocate_tensor(shape: Sequence[int]) -> Tensor:
    """Return an uninitialized float32 tensor. A large one returns its memory to a pool when it is freed."""
    size = math.prod(shape)
    if size < _MIN_POOLED_SIZE:
        return torch.empty(*shape, dtype=torch.float32, device=_CPU)
    block = _take_block(size)
    array = block[:size].reshape(shape)
    weakref.finalize(array, lambda: _free_blocks.setdefault(next(_request_counter), block)).atexit = False
    return torch.from_numpy(array)


def _allocate_aligned(size: int) -> NDArray[np.float32]:
    block = np.empty(size + CACHE_LINE_FLOATS, np.float32)
    return block[-block.ctypes.data // block.itemsize % CACHE_LINE_FLOATS :][:size]


def _take_block(size: int) -> NDArray[np.float32]:
    with _pool_lock:
        request_count = next(_request_counter)
        blocks = _free_blocks.copy()
        fitting = [(block.size, -freed_at) for freed_at, block in blocks.items() if size <= block.size <= 3 * size]
        if fitting:
            return _free_blocks.pop(-min(fitting)[1])  # the smallest, and of those the last one freed
        for freed_at, block in blocks.items():
            is_superseded = size // 2 < len(block) < size
            if is_superseded or request_count - freed_at > _MAX_IDLE_REQUESTS:
                del _free_blocks[freed_at]
    return _allocate_aligned(size + size // 8)


class Arena:
    """One growing block, shared by plans that never run at the same time. Nothing in it outlives a run."""

    def __init__(self) -> None:
        self.floats = np.empty(0, np.float32)
        self.address = 0

    def reserve(self, size: int) -> None:
        """Make `floats` hold at least `size` elements."""
        if len(self.floats) < size:
            self.floats = _allocate_aligned(size + size // 4)
            self.address = self.floats.ctypes.data

"""Launch plans: kernel calls whose arguments are bound by name once, and which then run any number of times."""

import array
import math
import struct
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Union

import numpy as np
import torch
from numpy.typing import NDArray

from rnnlab.backends.cpu.codegen.functions import get_parameters
from rnnlab.backends.cpu.codegen.matrix import ABSENT_STRIDE, Matrix
from rnnlab.backends.cpu.codegen.target import Target
from rnnlab.backends.cpu.codegen.threads import CALL_HEADER_SIZE, WORKSPACE_SIZE
from rnnlab.backends.cpu.runtime import launch
from rnnlab.backends.cpu.runtime.allocator import CACHE_LINE_FLOATS, Arena
from rnnlab.backends.cpu.runtime.buffers import ZERO_SLOT, Buffer, Extent, Slot, get_capacity
from rnnlab.backends.cpu.runtime.kernel import Kernel, load_library

# A named tuple's fields are given as a mapping, a `Matrix` as a buffer, and an absent array as None.
Argument = Union[int, float, Slot, Buffer, None, Mapping[str, "Argument"]]  # noqa: UP007

WORK_PER_ELEMENT = 16  # a pass over one element in memory takes as long as this many multiply-adds

_ARRAY_DTYPES = {"float32": torch.float32, "int64": torch.int64, "int32": torch.int32}
_ZERO = ZERO_SLOT.address


@dataclass(eq=False)
class _Region:
    """A range of floats in the arena. It is free for later calls once no buffer refers to it."""

    start: int
    stop: int


class Plan:
    """Kernel calls that run in one launch, with all their buffers in `arena`. `thread_count` defaults to PyTorch's."""

    def __init__(self, target: Target, arena: Arena, thread_count: int | None = None) -> None:
        self._thread_count = thread_count or launch.get_thread_count()
        self.target = target
        self._arena = arena
        self._arena_base = Slot()
        self._arena_size = 0
        self._regions: weakref.WeakSet[_Region] = weakref.WeakSet()
        self._words = array.array("q", [0])
        self._referenced: list[object] = []
        self._max_partition_count = 1

    def allocate(self, *shape: Extent) -> Buffer:
        """Return an uninitialized float32 buffer."""
        return self.allocate_scratch(*shape)

    def allocate_scratch(self, *shape: Extent) -> Buffer:
        """Return an uninitialized float32 buffer that only this plan's kernels use."""
        size = -(-math.prod(map(get_capacity, shape)) // CACHE_LINE_FLOATS) * CACHE_LINE_FLOATS
        start = 0
        for region_start, region_stop in sorted((region.start, region.stop) for region in self._regions):
            if start + size <= region_start:
                break
            start = max(start, region_stop)
        region = _Region(start, start + size)
        self._regions.add(region)
        self._arena_size = max(self._arena_size, region.stop)
        return Buffer.create(self._arena_base, start * torch.float32.itemsize, shape, torch.float32, region)

    def get_partition_count(self, work: int) -> int:
        """Return the number of partitions of a kernel that takes as long as `work` multiply-adds."""
        return launch.get_partition_count(work, self._thread_count)

    def add_call(self, kernel: Kernel, work: int, /, **arguments: Argument) -> None:
        """Append a call to `kernel` that takes as long as `work` multiply-adds. The caller vouches for all sizes."""
        self.add_partitioned_call(kernel, self.get_partition_count(work), **arguments)

    def add_partitioned_call(self, kernel: Kernel, partition_count: int, /, **arguments: Argument) -> None:
        """Append a call to `kernel` whose parallel regions have `partition_count` partitions."""
        argument_words: list[int] = []
        self._bind_arguments(kernel.body, arguments, argument_words)
        address = load_library(kernel.library, self.target)[kernel]
        self._max_partition_count = max(self._max_partition_count, partition_count)
        self._words.pop()
        self._words.extend([address, CALL_HEADER_SIZE + len(argument_words), partition_count, *argument_words, 0])

    def run(self) -> None:
        """Run the calls in order."""
        arena = self._arena
        arena.reserve(self._arena_size + self._max_partition_count * WORKSPACE_SIZE)
        self._arena_base.word.value = arena.address
        workspace_address = arena.address + self._arena_size * torch.float32.itemsize
        launch.launch_calls(self._words.buffer_info()[0], workspace_address, self._max_partition_count)

    def read(self, buffer: Buffer) -> NDArray[np.float32]:
        """Return the floats of `buffer`, which lies in the arena, as the last run left them."""
        start = buffer.offset // torch.float32.itemsize
        return self._arena.floats[start : start + buffer.capacity]

    def _bind_arguments(
        self, owner: Callable[..., object], arguments: Mapping[str, Argument], words: list[int]
    ) -> None:
        """Append to `words` two words for each machine argument of `owner`."""
        parameters = get_parameters(owner)
        if len(arguments) != len(parameters) or not all(name in arguments for name, _ in parameters):
            raise TypeError(f"{owner.__name__} takes {[name for name, _ in parameters]}, got {list(arguments)}")
        for name, kind in parameters:
            value = arguments[name]
            if kind == "int" and isinstance(value, int):
                words += (_ZERO, value)
            elif value is None and kind in _ARRAY_DTYPES:
                words += (_ZERO, 0)
            elif value is None and kind is Matrix:
                words += (_ZERO, 0, _ZERO, ABSENT_STRIDE)
            elif isinstance(value, Buffer) and _accepts_buffer(kind, value):
                words += (value.base.address, value.offset)
                if kind is Matrix:
                    words += (_ZERO, value.stride)
                self._referenced.append(value.base if isinstance(value.owner, _Region) else value)
            elif isinstance(value, dict) and not isinstance(kind, str):
                self._bind_arguments(kind, value, words)
            elif kind == "int" and isinstance(value, Slot):
                words += (value.address, 0)
                self._referenced.append(value)
            elif kind == "float" and isinstance(value, int | float):
                words += (_ZERO, *struct.unpack("I", struct.pack("f", value)))
            else:
                raise TypeError(f"{owner.__name__}: {name} must be {kind}, got {getattr(value, 'dtype', type(value))}")


def _accepts_buffer(kind: str | type, buffer: Buffer) -> bool:
    if isinstance(kind, str):
        return _ARRAY_DTYPES.get(kind) is buffer.dtype and buffer.stride == buffer.columns
    return kind is Matrix and buffer.dtype is torch.float32

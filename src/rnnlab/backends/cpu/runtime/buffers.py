"""The arrays and run-time integers that a plan passes to kernels."""

from __future__ import annotations

import ctypes
import math
from dataclasses import dataclass
from typing import NoReturn

import torch
from torch import Tensor

from rnnlab.compiler.ir import UntraceableError


class Slot:
    """An integer that kernels read when a plan runs: an address, or a row count of at most `capacity`.

    It has no value while the plan is recorded, so Python code that depends on its value raises.
    """

    def __init__(self, capacity: int = 0) -> None:
        self.capacity = capacity
        self.word = ctypes.c_int64()
        self.address = ctypes.addressof(self.word)

    def _reject_use(self, *operands: object) -> NoReturn:
        raise UntraceableError("it depends on a size that differs between batches")

    def __eq__(self, other: object) -> bool:
        return other is self or self._reject_use()

    __hash__ = object.__hash__
    __bool__ = __index__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _reject_use


Extent = int | Slot
Shape = tuple[Extent, ...]  # only the first extent may be a slot

ZERO_SLOT = Slot()


def round_up_capacity(row_count: int) -> int:
    """Return the capacity of the plans that serve `row_count`: at most a quarter more.

    It depends on nothing else, so neither do the sizes that a plan tunes itself by, or the rounding of its results.
    """
    granularity = 1 << max(row_count.bit_length() - 3, 0)
    return -(-row_count // granularity) * granularity


def get_value(extent: Extent) -> int:
    """Return the current value of `extent`."""
    return extent.word.value if isinstance(extent, Slot) else extent


def get_capacity(extent: Extent) -> int:
    """Return the largest value of `extent`."""
    return extent.capacity if isinstance(extent, Slot) else extent


@dataclass(slots=True, eq=False)
class Buffer:
    """A (rows, columns) array at `offset` bytes past the address in `base`. `owner` keeps its memory allocated."""

    base: Slot
    offset: int
    rows: Extent
    row_shape: tuple[int, ...]
    stride: int  # elements between rows
    dtype: torch.dtype
    owner: object

    @staticmethod
    def create(base: Slot, offset: int, shape: Shape, dtype: torch.dtype, owner: object) -> Buffer:
        """Return a contiguous buffer of `shape`. A scalar is one row."""
        row_shape = tuple(map(int, shape[1:]))
        return Buffer(base, offset, shape[0] if shape else 1, row_shape, math.prod(row_shape), dtype, owner)

    @staticmethod
    def from_tensor(tensor: Tensor) -> Buffer:
        """Return the memory of `tensor`, or of a contiguous copy."""
        if not tensor.is_cpu:
            raise RuntimeError(f"the fused CPU engine needs tensors on the CPU, got one on {tensor.device}")
        tensor = tensor.contiguous()
        return Buffer.create(ZERO_SLOT, tensor.data_ptr(), tensor.shape, tensor.dtype, tensor)

    @property
    def shape(self) -> Shape:
        """Return the row count, followed by the shape of a row."""
        return (self.rows, *self.row_shape)

    @property
    def columns(self) -> int:
        """Return the number of elements in a row."""
        return math.prod(self.row_shape)

    @property
    def capacity(self) -> int:
        """Return the largest number of elements."""
        return get_capacity(self.rows) * self.columns

    def reshape(self, *shape: Extent) -> Buffer:
        """Return this contiguous buffer's memory with another `shape`."""
        return Buffer.create(self.base, self.offset, shape, self.dtype, self.owner)

    def select_row(self, index: int) -> Buffer:
        """Return row `index`, as a buffer of `row_shape`."""
        offset = self.offset + index * self.stride * self.dtype.itemsize
        return Buffer.create(self.base, offset, self.row_shape, self.dtype, self.owner)

    def select_columns(self, start: int, count: int) -> Buffer:
        """Return `count` columns from `start` on. Only a `Matrix` parameter accepts the result."""
        offset = self.offset + start * self.dtype.itemsize
        return Buffer(self.base, offset, self.rows, (count,), self.stride, self.dtype, self.owner)


class BufferReference:
    """A buffer whose memory is a different tensor's in each run of a plan. It is the `owner` of `buffer`."""

    __slots__ = ("_address", "buffer", "shape", "tensor")

    def __init__(self, shape: Shape, dtype: torch.dtype) -> None:
        self.shape = shape
        self.buffer = Buffer.create(Slot(), 0, shape, dtype, self)
        self.tensor: Tensor | None = None
        self._address = self.buffer.base.word

    def bind(self, tensor: Tensor) -> None:
        """Use `tensor`, or a contiguous copy. The caller has checked its shape, dtype and device."""
        self.tensor = tensor = tensor.contiguous()
        self._address.value = tensor.data_ptr()

    def bind_if_moved(self, tensor: Tensor) -> bool:
        """Bind a tensor whose memory rarely moves, such as a parameter. Return whether it has the shape and dtype."""
        if tensor.data_ptr() != self._address.value:
            if tensor.shape != self.shape or tensor.dtype is not self.buffer.dtype or not tensor.is_cpu:
                return False
            self.bind(tensor.detach())  # this keeps the memory, so that no other tensor can get the same address
        return True

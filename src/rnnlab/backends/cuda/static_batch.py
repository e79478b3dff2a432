"""Batches in fixed device buffers, so that one CUDA graph serves every batch of a bucketed shape.

A ragged batch keeps its packed order, and is followed by padding tokens up to its bucket's size. Their inputs are zero,
their targets are ignored, and the recurrence skips them.
"""

import dataclasses
from collections.abc import Hashable
from typing import Generic, NoReturn

import numpy as np
import torch
from torch import Tensor

from rnnlab.backends.packing import PackedLayout, to_device
from rnnlab.backends.train_step import BatchT

_IGNORE_INDEX = -100  # the target that cross_entropy skips
_TOKEN_FIELDS = {"inputs": 0, "targets": _IGNORE_INDEX}  # the fields that may have a row per token, and their padding
_HOST_FIELDS = ("rows",)  # these identify examples; a loss doesn't read them
_TOKEN_COUNT_BITS = 3  # four buckets per doubling
_LENGTH_BITS = 2  # two buckets per doubling


def round_up_to_bucket(size: int, significant_bits: int) -> int:
    """Return the smallest integer from `size` on that has at most `significant_bits` significant bits."""
    unit = 1 << max(0, size.bit_length() - significant_bits)
    return -(-size // unit) * unit


def _get_bucket_shape(layout: PackedLayout) -> tuple[int, int]:
    """Return the token count and the maximum length of the bucket of `layout`. Dense layouts aren't padded."""
    if layout.is_dense:
        return layout.token_count, layout.max_length
    return round_up_to_bucket(layout.token_count, _TOKEN_COUNT_BITS), round_up_to_bucket(
        layout.max_length, _LENGTH_BITS
    )


class StaticLayout(PackedLayout):
    """A ragged layout whose indices are on the device. `token_count` and `max_length` are those of the bucket."""

    def __init__(self, layout: PackedLayout, device: torch.device) -> None:
        self.batch_size = layout.batch_size
        self.token_count, self.max_length = _get_bucket_shape(layout)
        self.is_dense = False
        sizes = [self.batch_size, self.max_length, self.token_count]
        self._indices = torch.empty(sum(sizes), dtype=torch.int64, device=device)
        self._lengths, self.device_offsets, self._padded_indices = torch.split(self._indices, sizes)

    def __getattr__(self, name: str) -> NoReturn:
        """Reject the NumPy attributes of `PackedLayout`: a graph would replay their values from its first batch."""
        raise AttributeError(f"a captured step can't read layout.{name}; set supports_graph_capture=False on the task")

    def load(self, layout: PackedLayout) -> None:
        """Copy the indices of `layout`, which is in this bucket, to the device in one transfer."""
        indices = np.full(len(self._indices), self.max_length * self.batch_size, np.int64)
        lengths, offsets, padded_indices = np.split(indices, [self.batch_size, self.batch_size + self.max_length])
        lengths[:] = layout.lengths
        offsets[: layout.max_length] = layout.offsets[:-1]
        padded_indices[: layout.token_count] = layout.step_indices * self.batch_size + layout.row_indices
        self._indices.copy_(to_device(indices, self._indices.device))

    def get_lengths(self, device: torch.device) -> Tensor:
        return self._lengths

    def pad(self, packed: Tensor, fill: float = 0) -> Tensor:
        row_count = self.max_length * self.batch_size
        padded = packed.new_full((row_count + 1, *packed.shape[1:]), fill)  # the last row takes the padding tokens
        padded = padded.index_copy(0, self._padded_indices, packed)
        return padded[:row_count].view(self.max_length, self.batch_size, *packed.shape[1:])

    def unpad(self, padded: Tensor) -> Tensor:
        flat = padded.flatten(0, 1)
        return torch.cat([flat, torch.zeros_like(flat[:1])]).index_select(0, self._padded_indices)


def _get_fields(batch: object) -> dict[str, object]:
    return {name: value for name, value in vars(batch).items() if name not in _HOST_FIELDS}


def get_bucket_key(batch: object, state: Tensor | None) -> Hashable | None:
    """Return a key that is equal for batches that fit the same buffers, or None if `batch` can't be made static.

    `batch` is a dataclass with a `layout` and tensors. The key depends on nothing else, so a resumed run pads alike.
    """
    fields = _get_fields(batch)
    layout = fields.pop("layout")
    assert isinstance(layout, PackedLayout)
    key: list[Hashable] = [layout.batch_size, layout.is_dense, _get_bucket_shape(layout)]
    for name, value in fields.items():
        if isinstance(value, Tensor) and _has_row_per_token(value, layout):
            if name not in _TOKEN_FIELDS or (name == "targets" and value.dtype != torch.int64):
                return None
            key.append((name, value.dtype, None, *value.shape[1:]))
        elif isinstance(value, Tensor):
            key.append((name, value.dtype, *value.shape))
        elif value is not None:
            return None
    return (*key, None if state is None else state.shape)


def _has_row_per_token(tensor: Tensor, layout: PackedLayout) -> bool:
    """Return whether `tensor` needs padding. A ragged layout has more tokens than sequences, so this is unambiguous."""
    return not layout.is_dense and tensor.shape[:1] == (layout.token_count,)


class StaticBatch(Generic[BatchT]):
    """The buffers of one bucket. `batch` and `state` hold the values of the last call to `load`."""

    def __init__(self, batch: BatchT, state: Tensor | None, device: torch.device) -> None:
        fields = _get_fields(batch)
        layout = fields["layout"]
        assert isinstance(layout, PackedLayout)
        self._layout = layout if layout.is_dense else StaticLayout(layout, device)
        self._buffers: dict[str, Tensor] = {}
        for name, value in fields.items():
            if isinstance(value, Tensor):
                is_padded = _has_row_per_token(value, layout)
                shape = (self._layout.token_count, *value.shape[1:]) if is_padded else value.shape
                self._buffers[name] = value.new_empty(shape, device=device)
        assert dataclasses.is_dataclass(batch) and not isinstance(batch, type)
        self.batch: BatchT = dataclasses.replace(
            batch, layout=self._layout, **self._buffers, **dict.fromkeys(_HOST_FIELDS)
        )
        self.state = None if state is None else torch.empty_like(state, device=device)

    def load(self, batch: BatchT, state: Tensor | None) -> None:
        """Copy `batch` and `state`, which have this bucket's key, into the buffers."""
        fields = vars(batch)
        if isinstance(self._layout, StaticLayout):
            self._layout.load(fields["layout"])
        for name, buffer in self._buffers.items():
            value = fields[name]
            if value.shape == buffer.shape:
                buffer.copy_(value)
            else:
                buffer[: len(value)].copy_(value)
                buffer[len(value) :].fill_(_TOKEN_FIELDS[name])
        if self.state is not None and state is not None:
            self.state.copy_(state)

"""Take a batch apart into tensors and layouts, and decide which batches can share a plan."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar, cast

from torch import Tensor

from rnnlab.backends.cpu.recording.host import HostValue, TracedLayout
from rnnlab.backends.cpu.recording.trace import Trace
from rnnlab.backends.cpu.runtime.buffers import Extent, Slot, round_up_capacity
from rnnlab.backends.packing import PackedLayout

TreeT = TypeVar("TreeT")

_CONSTANT_TYPES = (type, type(None), bool, int, float, str)


@functools.cache
def _is_container(value_type: type) -> bool:
    return issubclass(value_type, tuple) or dataclasses.is_dataclass(value_type)


def flatten_leaves(tree: object, leaves: list[object]) -> list[object]:
    """Append to `leaves` the type of the tuple or dataclass `tree`, and then its contents. Return `leaves`."""
    leaves.append(type(tree))
    for child in tree if isinstance(tree, tuple) else vars(tree).values():
        child_type: type = type(child)
        if _is_container(child_type):
            flatten_leaves(child, leaves)
        else:
            leaves.append(child)
    return leaves


def _map_leaves(function: Callable[[object], object], tree: object) -> object:
    """Return a copy of `tree`, calling `function` on the items of `flatten_leaves` in order."""
    if isinstance(tree, tuple):
        function(type(tree))
        return getattr(tree, "_make", tuple)([_map_leaves(function, child) for child in tree])
    if dataclasses.is_dataclass(tree):
        function(type(tree))
        result = copy.copy(tree)
        vars(result).update({name: _map_leaves(function, child) for name, child in vars(tree).items()})
        return result
    return function(tree)


def _find_variable_counts(leaves: Sequence[object]) -> list[int]:
    """Return the token counts that a plan treats as variable. One that equals a batch size would be ambiguous."""
    layouts = [leaf for leaf in leaves if isinstance(leaf, PackedLayout)]
    batch_sizes = [layout.batch_size for layout in layouts]
    return [layout.token_count for layout in layouts if layout.token_count not in batch_sizes]


def compute_signature(leaves: Sequence[object]) -> tuple[Hashable, ...]:
    """Return what the batches that share a plan have in common."""
    counts = _find_variable_counts(leaves)
    signature: list[Hashable] = [round_up_capacity(count) for count in counts]
    for leaf in leaves:
        if isinstance(leaf, Tensor):
            shape = leaf.shape
            is_variable = shape and shape[0] in counts
            signature.append((leaf.dtype, counts.index(shape[0]), shape[1:]) if is_variable else (leaf.dtype, shape))
        elif isinstance(leaf, PackedLayout):
            count = leaf.token_count
            signature.append(
                (leaf.batch_size, "variable", counts.index(count)) if count in counts else (leaf.batch_size, count)
            )
        else:
            signature.append(leaf if isinstance(leaf, _CONSTANT_TYPES) else None)
    return tuple(signature)


class _UnavailableValue:
    """Replaces a part of a batch that a recording can't follow, such as a NumPy array."""

    def __bool__(self) -> bool:
        raise TypeError("this part of the batch is unavailable while a step is recorded")


class BatchInputs:
    """The placeholders of a trace for the parts of a batch."""

    def __init__(self) -> None:
        self._placeholders: list[HostValue | TracedLayout | None] = []

    def replace_leaves(self, trace: Trace, tree: TreeT) -> TreeT:
        """Return a copy of `tree` to record with."""
        slots = {count: Slot(round_up_capacity(count)) for count in _find_variable_counts(flatten_leaves(tree, []))}
        for count, slot in slots.items():
            slot.word.value = count

        def replace_leaf(leaf: object) -> object:
            placeholder: HostValue | TracedLayout | None = None
            if isinstance(leaf, Tensor):
                rows = slots.get(leaf.shape[0]) if leaf.dim() else None
                leaf = leaf.view_as(leaf)  # a new object, even if the batch holds one tensor twice
                placeholder = trace.add_host_value(leaf, rows)
            elif isinstance(leaf, PackedLayout):
                token_count: Extent = slots.get(leaf.token_count, leaf.token_count)
                leaf = placeholder = TracedLayout(leaf, token_count)
            elif not isinstance(leaf, _CONSTANT_TYPES):
                leaf = _UnavailableValue()
            self._placeholders.append(placeholder)
            return leaf

        return cast(TreeT, _map_leaves(replace_leaf, tree))

    def assign(self, leaves: Sequence[object]) -> None:
        """Give the placeholders the values of another batch with the same signature."""
        for placeholder, leaf in zip(self._placeholders, leaves, strict=True):
            if type(placeholder) is TracedLayout:
                placeholder.assign(cast(PackedLayout, leaf))
        for placeholder, leaf in zip(self._placeholders, leaves, strict=True):
            if type(placeholder) is HostValue:
                placeholder.assign(cast(Tensor, leaf))

"""The part of a recorded step that torch repeats for each batch: whatever depends on no trainable parameter."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import torch
from torch import Tensor

from rnnlab.backends.cpu.runtime.buffers import BufferReference, Extent, Shape, Slot
from rnnlab.backends.packing import PackedLayout
from rnnlab.compiler.ir import UntraceableError


class ShapeMismatchError(Exception):
    """A host value doesn't have the shape that it was recorded with."""


@dataclass(eq=False, slots=True)
class HostValue:
    """A tensor that is replaced before each run."""

    shape: Shape
    dtype: torch.dtype
    tensor: Tensor | None = None
    defines_rows: bool = False  # whether its row count sets the slot `shape[0]`

    def assign(self, tensor: Tensor) -> None:
        """Set `tensor`, or raise `ShapeMismatchError`."""
        expected_shape = self.shape
        if expected_shape and isinstance(rows := expected_shape[0], Slot):
            if self.defines_rows and tensor.dim():
                rows.word.value = min(tensor.shape[0], rows.capacity)
            expected_shape = (rows.word.value, *expected_shape[1:])
        if tensor.shape != expected_shape or tensor.dtype is not self.dtype:
            raise ShapeMismatchError
        self.tensor = tensor


class TracedLayout(PackedLayout):
    """Stands for each batch's layout. It has only the members that hold for all of them."""

    def __init__(self, layout: PackedLayout, token_count: Extent) -> None:
        self.current = layout
        self.batch_size = layout.batch_size
        vars(self)["token_count"] = token_count

    def assign(self, layout: PackedLayout) -> None:
        """Stand for `layout` in the next run."""
        self.current = layout
        token_count: Extent = self.token_count
        if isinstance(token_count, Slot):
            token_count.word.value = layout.token_count

    def __getattr__(self, name: str) -> NoReturn:
        raise UntraceableError(f"it reads the layout's {name}")


class _HostCall(NamedTuple):
    function: Callable[..., object]
    args: Sequence[object]
    kwargs: Mapping[str, object]
    results: Sequence[HostValue]


class HostProgram:
    """Torch calls whose arguments may be host values, slots and traced layouts."""

    def __init__(self) -> None:
        self._calls: list[_HostCall] = []
        self._values: list[HostValue] = []
        self._references: dict[HostValue, BufferReference] = {}
        self._constants: list[tuple[Tensor, BufferReference]] = []

    def add_value(self, tensor: Tensor, rows: Extent | None = None, defines_rows: bool = False) -> HostValue:
        """Return a value that is `tensor` for now. `rows` replaces its first size."""
        if not tensor.is_cpu or tensor.layout is not torch.strided or tensor.requires_grad:
            raise UntraceableError("it uses a tensor that is sparse, requires a gradient or isn't on the CPU")
        shape = tuple(tensor.shape) if rows is None else (rows, *tensor.shape[1:])
        self._values.append(HostValue(shape, tensor.dtype, defines_rows=defines_rows))
        self._values[-1].assign(tensor)
        return self._values[-1]

    def add_call(
        self,
        function: Callable[..., object],
        args: Sequence[object],
        kwargs: Mapping[str, object],
        results: Sequence[HostValue],
    ) -> None:
        """Repeat `function(*args, **kwargs)` in each run, and assign what it returns to `results`."""
        self._calls.append(_HostCall(function, args, kwargs, results))

    def get_reference(self, value: HostValue) -> BufferReference:
        """Return the buffer through which kernels read `value`."""
        if value not in self._references:
            self._references[value] = BufferReference(value.shape, value.dtype)
        return self._references[value]

    def add_constant(self, tensor: Tensor) -> BufferReference:
        """Return the buffer through which kernels read `tensor`, which is the same object in each run."""
        if not tensor.is_cpu or tensor.layout is not torch.strided:
            raise UntraceableError("it uses a tensor that is sparse or isn't on the CPU")
        self._constants.append((tensor, BufferReference(tuple(tensor.shape), tensor.dtype)))
        return self._constants[-1][1]

    def run(self) -> None:
        """Repeat the calls, and point the kernels' buffers to the results."""
        for function, args, kwargs, results in self._calls:
            returned = call_with_current_values(function, args, kwargs)
            if results:
                for value, tensor in zip(results, to_tensors(returned), strict=True):
                    value.assign(tensor)
        for value, reference in self._references.items():
            assert value.tensor is not None
            reference.bind(value.tensor)
        for tensor, reference in self._constants:
            if not reference.bind_if_moved(tensor):
                raise ShapeMismatchError

    def release(self) -> None:
        """Drop the batch's tensors."""
        for value in self._values:
            value.tensor = None
        for reference in self._references.values():
            reference.tensor = None


def call_with_current_values(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """Call `function`, with each placeholder among the arguments replaced by its value for this batch."""
    if not kwargs:
        return function(*map(_resolve, args))
    return function(*map(_resolve, args), **{name: _resolve(value) for name, value in kwargs.items()})


def to_tensors(returned: object) -> Sequence[Tensor]:
    """Return the tensors that a host call returned. Any other result could steer Python code, and is refused."""
    if returned is None:
        return ()
    if isinstance(returned, Tensor):
        return (returned,)
    if isinstance(returned, tuple | list) and all(isinstance(item, Tensor) for item in returned):
        return returned
    raise UntraceableError(f"it converts a tensor to a {type(returned).__name__}")


def map_arguments(function: Callable[[object], object], argument: object) -> object:
    """Apply `function` to `argument` or, if it is a tuple, list or slice, to each item in it."""
    if type(argument) is tuple or type(argument) is list:
        return type(argument)([map_arguments(function, item) for item in argument])
    if isinstance(argument, slice):
        return slice(function(argument.start), function(argument.stop), function(argument.step))
    return function(argument)


def iterate_arguments(*arguments: object) -> Iterator[object]:
    """Yield the items that `map_arguments` visits."""
    items: list[object] = []
    map_arguments(items.append, arguments)
    return iter(items)


def _resolve(argument: object) -> object:
    if type(argument) is HostValue:
        return argument.tensor
    if type(argument) is Slot:
        return argument.word.value
    if type(argument) is TracedLayout:
        return argument.current
    return map_arguments(_resolve, argument) if type(argument) in (tuple, list, slice) else argument

"""Convert between torch.nn's recurrent inputs and outputs and the packed form that backends take."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.utils.rnn import PackedSequence

from rnnlab.backends.base import Backend, RecurrentStack
from rnnlab.backends.packing import PackedLayout
from rnnlab.backends.registry import get_backend

SequenceInput = Tensor | PackedSequence
HiddenState = Tensor | tuple[Tensor, ...]
PackedFunction = Callable[[Tensor, PackedLayout, Tensor | None], tuple[Tensor, Tensor]]

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)

logger = logging.getLogger(__name__)


class ShapeError(RuntimeError):
    """An input or initial state doesn't have the shape that the layers take."""


def list_states(hx: HiddenState | None) -> Sequence[Tensor]:
    """Return the tensors of `hx`."""
    if hx is None:
        return ()
    return hx if isinstance(hx, tuple | list) else (hx,)


def record_fx_call(module: torch.nn.Module, input: torch.fx.Proxy, hx: object) -> torch.fx.Proxy:
    """Record a call to `module` as one node, as `fx.symbolic_trace` does for torch.nn's own recurrent layers."""
    tracer = cast(torch.fx.Tracer, input.tracer)
    if tracer.root is module:
        raise torch.fx.proxy.TraceError("fx can't trace inside a recurrent layer; trace a module that contains it")
    return tracer.create_proxy("call_module", tracer.path_of_module(module), (input, hx), {})


def find_fused_backend(stack: RecurrentStack, input: SequenceInput, hx: HiddenState | None) -> Backend | None:
    """Return the fused backend, or None if it doesn't support the cell or these tensors, or if torch is tracing."""
    if torch.compiler.is_compiling() or torch._C._get_tracing_state() or torch.is_autocast_enabled("cpu"):
        return None
    if torch._C._are_functorch_transforms_active():  # even plain tensors can't then enter a custom autograd node
        return None
    data = input.data if isinstance(input, PackedSequence) else input
    if not _are_plain(itertools.chain([data], list_states(hx), *stack.weights)):
        return None
    backend = get_backend("fused")
    if reason := backend.get_unsupported_reason(stack.cell):
        _warn_once(f"The cell '{stack.cell.name}' doesn't run on the fused engine, because {reason}.")
        return None
    return backend


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def _are_plain(tensors: Iterable[Tensor | None]) -> bool:
    """Return whether each of `tensors` is None or an ordinary float32 array on the CPU."""
    may_be_dual = forward_ad._current_level >= 0
    for tensor in tensors:
        if tensor is not None and not (
            type(tensor) in _PLAIN_TYPES
            and tensor.dtype is torch.float32
            and tensor.is_cpu
            and torch._C._has_storage(tensor)
            and not (may_be_dual and forward_ad.unpack_dual(tensor).tangent is not None)
        ):
            return False
    return True


def run_sequence(
    run: PackedFunction,
    stack: RecurrentStack,
    input_size: int,
    batch_first: bool,
    input: SequenceInput,
    hx: HiddenState | None,
) -> tuple[SequenceInput, HiddenState]:
    """Call `run`, which applies `stack`, with the arguments and results of torch.nn.GRU's `forward`."""
    data, layout = _pack_input(input, input_size, batch_first)
    is_unbatched = isinstance(input, Tensor) and input.dim() == 2
    state = None if hx is None else _stack_states(hx, stack, () if is_unbatched else (layout.batch_size,))

    if isinstance(input, PackedSequence):
        if state is not None and input.sorted_indices is not None:
            state = state.index_select(2, input.sorted_indices)
        outputs, state = run(data, layout, state)
        if input.unsorted_indices is not None:
            state = state.index_select(2, input.unsorted_indices)
        return PackedSequence(outputs, *input[1:]), _split_states(state)
    outputs, state = run(data, layout, state)
    if is_unbatched:
        return outputs, _split_states(state.squeeze(2))
    outputs = layout.pad(outputs)
    return outputs.transpose(0, 1) if batch_first else outputs, _split_states(state)


def _pack_input(input: SequenceInput, input_size: int, batch_first: bool) -> tuple[Tensor, PackedLayout]:
    """Return `input` as (token_count, input_size), and its layout."""
    data = input.data if isinstance(input, PackedSequence) else input
    dimensions = (2,) if isinstance(input, PackedSequence) else (2, 3)
    if data.dim() not in dimensions or data.shape[-1] != input_size or not data.numel():
        raise ShapeError(
            f"input: expected a non-empty tensor with {' or '.join(map(str, dimensions))} dimensions, "
            f"the last of size {input_size}, got shape {tuple(data.shape)}"
        )
    if isinstance(input, PackedSequence):
        sizes = input.batch_sizes.tolist()
        if sum(sizes) != len(data) or sizes[-1] < 1 or sizes != sorted(sizes, reverse=True):
            raise ShapeError(f"input.batch_sizes: expected descending positive sizes with a sum of {len(data)}")
        return data, PackedLayout(np.array(sizes, np.int64))
    if data.dim() == 2:
        return data, PackedLayout.dense(len(data), 1)
    if batch_first:
        data = data.transpose(0, 1)
    return data.reshape(-1, input_size), PackedLayout.dense(int(data.shape[0]), int(data.shape[1]))


def _stack_states(hx: HiddenState, stack: RecurrentStack, batch_shape: tuple[int, ...]) -> Tensor:
    """Return `hx` as (layers * directions, states, batch, hidden_size)."""
    states = list_states(hx)
    expected = (len(stack.weights), *batch_shape, stack.hidden_size)
    actual = [tuple(state.shape) for state in states]
    if actual != [expected] * stack.cell.states or isinstance(hx, Tensor) != (stack.cell.states == 1):
        description = "a tensor" if stack.cell.states == 1 else f"a tuple of {stack.cell.states} tensors"
        raise ShapeError(f"hx: expected {description} of shape {expected}, got {actual}")
    state = torch.stack(list(states), 1)
    return state if batch_shape else state.unsqueeze(2)


def _split_states(state: Tensor) -> HiddenState:
    """Return each of the cell's states as a tensor of its own. A view would reject `detach_()`."""
    states = [view.clone(memory_format=torch.contiguous_format) for view in state.unbind(1)]
    return tuple(states) if len(states) > 1 else states[0]

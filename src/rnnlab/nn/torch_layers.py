"""torch.nn's RNN, GRU and LSTM on the fused engine, with the same arguments, inputs, outputs and `state_dict`.

What the engine doesn't cover, a wrong shape included, goes to torch.nn, which runs it or raises its own error.
"""

import copy
import functools
from typing import Any, TypeVar

import torch

from rnnlab.backends.torch_native import TORCH_MODES
from rnnlab.nn.interface import HiddenState, SequenceInput, ShapeError, find_fused_backend, record_fx_call, run_sequence
from rnnlab.nn.stack import get_stack

ModuleT = TypeVar("ModuleT", bound=torch.nn.Module)

_CELLS = {mode: cell for cell, mode in TORCH_MODES.items()}


class _FusedForward(torch.nn.RNNBase):
    def forward(self, input: Any, hx: Any = None) -> Any:  # torch.nn's signatures differ between the three classes
        if isinstance(input, torch.fx.Proxy):
            return record_fx_call(self, input, hx)
        return self._run_fused(input, hx) or super().forward(input, hx)

    def _run_fused(self, input: SequenceInput, hx: HiddenState | None) -> tuple[SequenceInput, HiddenState] | None:
        if self.proj_size or torch.compiler.is_compiling():
            return None
        stack = get_stack(self, _CELLS[self.mode])
        backend = find_fused_backend(stack, input, hx)
        if backend is None:
            return None
        run = functools.partial(backend.run_recurrent, stack)
        try:
            return run_sequence(run, stack, self.input_size, self.batch_first, input, hx)
        except ShapeError:
            return None


class RNN(_FusedForward, torch.nn.RNN):
    """torch.nn.RNN on the fused engine."""


class GRU(_FusedForward, torch.nn.GRU):
    """torch.nn.GRU on the fused engine."""


class LSTM(_FusedForward, torch.nn.LSTM):
    """torch.nn.LSTM on the fused engine."""


_TORCH_CLASSES: dict[type, type[torch.nn.Module]] = {RNN: torch.nn.RNN, GRU: torch.nn.GRU, LSTM: torch.nn.LSTM}


def convert_to_torch(model: ModuleT) -> ModuleT:
    """Return a copy of `model` with torch.nn's RNN, GRU and LSTM, for tools that match classes exactly."""
    model = copy.deepcopy(model)
    for module in model.modules():
        module.__class__ = _TORCH_CLASSES.get(type(module), type(module))
    return model

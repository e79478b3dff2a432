"""Record the states and gates of any cell, at every step of one sequence."""

import sys
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from types import FrameType
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rnnlab.backends.base import RecurrentStack
from rnnlab.backends.packing import PackedLayout, TokenLookup
from rnnlab.backends.reference import ReferenceBackend
from rnnlab.cells import Cell, Tensors
from rnnlab.models.recurrent import RecurrentLayers


class Activations(NamedTuple):
    """Each array is (step_count, units)."""

    states: list[NDArray[np.float32]]
    gates: dict[str, NDArray[np.float32]]  # by the name of the variable in the cell's function


class _RecordingBackend(ReferenceBackend):
    """Runs a cell one step at a time, and keeps the activations of the last `step_count` calls."""

    def __init__(self, cell: Cell, step_count: int) -> None:
        self.cell = cell
        self.steps: deque[Activations] = deque(maxlen=step_count)

    def run_recurrent(
        self,
        stack: RecurrentStack,
        inputs: Tensor | TokenLookup,
        layout: PackedLayout,
        initial_state: Tensor | None = None,
        return_outputs: bool = True,
    ) -> tuple[Tensor, Tensor]:
        recording_stack = replace(stack, cell=replace(self.cell, step=self._record_step))
        return super().run_recurrent(recording_stack, inputs, layout, initial_state)

    def _record_step(self, x: Tensors, h: Tensors, state: Tensors, **parameters: object) -> Tensors:
        variables: dict[str, object] = {}

        def capture_variables(frame: FrameType, event: str, argument: object) -> None:
            nonlocal variables
            if event == "return":  # the cell's own function returns last
                variables = dict(frame.f_locals)

        previous_profiler = sys.getprofile()
        with torch.enable_grad():  # so that `_select_gates` can tell which operation made a tensor
            x, h = ([tensor.detach().requires_grad_() for tensor in tensors] for tensors in (x, h))
            sys.setprofile(capture_variables)
            try:
                new_state = self.cell.step(x, h, state, **parameters)
            finally:
                sys.setprofile(previous_profiler)
        new_state = [tensor.detach() for tensor in new_state]
        gates = _select_gates(variables, new_state[0].shape)
        self.steps.append(Activations([tensor.cpu().numpy() for tensor in new_state], gates))
        return new_state


@torch.no_grad()
def record_activations(recurrent: RecurrentLayers, x: Tensor) -> Activations:
    """Run `recurrent` on `x`, (steps, input_size), and return its top layer's activations; reverse units come last."""
    step_count = len(x)
    backend = _RecordingBackend(recurrent.cell, recurrent.direction_count * step_count)
    recurrent.layers.run_packed(backend, x, PackedLayout.dense(step_count, 1))

    def arrange_steps(rows: list[NDArray[np.float32]]) -> NDArray[np.float32]:
        forward, *reverse = np.split(np.concatenate(rows), recurrent.direction_count)
        return np.concatenate([forward, *(values[::-1] for values in reverse)], 1)

    steps = backend.steps
    gate_names = [name for name in steps[0].gates if all(name in step.gates for step in steps)]
    return Activations(
        states=[arrange_steps([step.states[index] for step in steps]) for index in range(recurrent.cell.states)],
        gates={name: arrange_steps([step.gates[name] for step in steps]) for name in gate_names},
    )


def _select_gates(variables: Mapping[str, object], shape: torch.Size) -> dict[str, NDArray[np.float32]]:
    """Return the `variables` that hold the result of a sigmoid, or whose names end in `_gate`."""
    return {
        name: value.detach().expand(shape).cpu().numpy()
        for name, value in variables.items()
        if isinstance(value, Tensor) and (name.endswith("_gate") or type(value.grad_fn).__name__.startswith("Sigmoid"))
    }

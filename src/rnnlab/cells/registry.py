"""Resolve the name in `model.cell` to a cell, and validate a user's cell."""

import copyreg
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable

import torch
from torch import Tensor

from rnnlab.cells.builtin import BUILT_IN
from rnnlab.cells.specification import Cell
from rnnlab.errors import InputError
from rnnlab.utils.user_code import FILE_MODULE_NAME, load_user_object


def load_cell(name: str, hidden_size: int) -> Cell:
    """Return the cell `name` as `import_cell` does, after validating a user's cell at `hidden_size`."""
    loaded = import_cell(name)
    if name not in BUILT_IN:
        validate_cell(loaded, hidden_size)
    return loaded


def import_cell(name: str) -> Cell:
    """Return the built-in cell `name`, or import `file.py:function` or `module:function`, which runs user code."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    try:
        loaded = load_user_object(name)
    except Exception as error:
        raise InputError(
            f"Can't load the cell '{name}' ({type(error).__name__}: {error}). "
            f"Name it as file.py:function or module:function, or use one of {', '.join(BUILT_IN)}."
        ) from error
    if not isinstance(loaded, Cell):
        raise InputError(f"'{name}' is not a cell. Put @rnnlab.cells.cell(gates=N) above the function.")
    return loaded


def get_built_in_cell(name: str) -> Cell:
    """Return the built-in cell `name`. Unlike `load_cell`, this never runs user code."""
    return BUILT_IN[name]


def _reduce_cell(cell: Cell) -> tuple[Callable[..., Cell], tuple[object, ...]]:
    """Pickle `cell` by name if it has one: the decorator took the name under which pickle would look for its step."""
    module_name = cell.step.__module__
    if BUILT_IN.get(cell.name) is cell:
        return get_built_in_cell, (cell.name,)
    if module_name == FILE_MODULE_NAME:
        return import_cell, (f"{inspect.getfile(cell.step)}:{cell.name}",)
    if getattr(sys.modules.get(module_name), cell.name, None) is cell:
        return import_cell, (f"{module_name}:{cell.name}",)
    return Cell, tuple(getattr(cell, field.name) for field in dataclasses.fields(cell))


copyreg.pickle(Cell, _reduce_cell)


@functools.cache
def validate_cell(cell: Cell, hidden_size: int) -> None:
    """Run one step on zeros, and raise `InputError` if `cell` doesn't match its declaration."""
    operands: list[Tensor] = []

    def project(value: Tensor) -> Tensor:
        operands.append(value)
        return value.clone()

    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices=[]):
            zeros = torch.zeros(2, hidden_size, device="cpu")
            arguments = cell.bind_arguments([zeros[0]] * cell.parameter_rows, project)
            state = cell.step([zeros] * cell.gates, [zeros] * cell.recurrent_gates, [zeros] * cell.states, **arguments)
        shapes = [tensor.shape for tensor in state]
    except Exception as error:
        raise InputError(
            f"The cell '{cell.name}' fails with gates={cell.gates}, recurrent_gates={cell.recurrent_gates}, "
            f"states={cell.states} and a hidden size of {hidden_size} ({type(error).__name__}: {error}). "
            "Declare weights with parameters= or products=."
        ) from error
    if shapes != [zeros.shape] * cell.states:
        raise InputError(f"The cell '{cell.name}' must return a list of states={cell.states} (batch, hidden) tensors.")
    if [operand.shape for operand in operands] != [zeros.shape] * cell.products:
        raise InputError(
            f"The cell '{cell.name}' must call project on a (batch, hidden) tensor exactly products={cell.products} "
            f"times; it has {len(operands)} calls."
        )
    if zeros._version:
        raise InputError(
            f"The cell '{cell.name}' modifies an argument in place, which would overwrite the previous step's values. "
            "Write `c = c + value` instead of `c += value`."
        )
    if any(tensor.requires_grad for tensor in state):
        raise InputError(
            f"The cell '{cell.name}' uses an nn.Parameter of its own, which would be neither trained nor saved. "
            'Declare it, as in @cell(gates=1, parameters={"gain": 1.0}), and take it as an argument.'
        )

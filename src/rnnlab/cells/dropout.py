"""Variational dropout (Gal and Ghahramani, 2016) as a transformation of a cell, so that every backend supports it."""

import functools
from dataclasses import replace

import torch
from torch import Tensor

from rnnlab.cells.specification import Cell, Tensors


@functools.cache
def add_dropout_mask(cell: Cell) -> Cell:
    """Return a cell with the weights of `cell`, whose state is (masked output, *the state of `cell`, mask).

    The mask applies to the output, and so to the operand of `h`, and to the operand of each `project`.
    The state that `cell` carries between steps is not masked.
    """

    def step(x: Tensors, h: Tensors, state: Tensors, **arguments: object) -> Tensors:
        mask = state[-1]
        if callable(project := arguments.get("project")):
            arguments["project"] = lambda operand: project(operand * mask)
        new_state = cell.step(x, h, state[1:-1], **arguments)
        return [new_state[0] * mask, *new_state, mask]

    return replace(cell, step=step, states=cell.states + 2, initial_state=(0, *cell.initial_state, 1))


def attach_mask(state: Tensor, mask: Tensor) -> Tensor:
    """Convert `state`, (layers, states, batch, hidden), for `add_dropout_mask`. `mask`: (layers, 1, batch, hidden)."""
    return torch.cat([state[:, :1] * mask, state, mask], 1)


def detach_mask(state: Tensor) -> Tensor:
    """Invert `attach_mask`."""
    return state[:, 1:-1]

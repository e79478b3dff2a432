"""Recurrent cells: one time step each, as plain tensor code that every engine runs or compiles."""

from rnnlab.cells.builtin import (
    BUILT_IN,
    gru,
    indrnn,
    ln_lstm,
    lstm,
    mgu,
    min_gru,
    peephole_lstm,
    relu,
    slstm,
    tanh,
)
from rnnlab.cells.functions import layer_norm, rms_norm
from rnnlab.cells.specification import Cell, Initializer, Projection, Tensors, cell

__all__ = [
    "BUILT_IN",
    "Cell",
    "Initializer",
    "Projection",
    "Tensors",
    "cell",
    "gru",
    "indrnn",
    "layer_norm",
    "ln_lstm",
    "lstm",
    "mgu",
    "min_gru",
    "peephole_lstm",
    "relu",
    "rms_norm",
    "slstm",
    "tanh",
]

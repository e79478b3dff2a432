"""Recurrent layers for any PyTorch program, on the fused engine."""

import torch

from rnnlab.cells.registry import get_built_in_cell
from rnnlab.nn.recurrent import Recurrent
from rnnlab.nn.torch_layers import GRU, LSTM, RNN, convert_to_torch

__all__ = ["GRU", "LSTM", "RNN", "Recurrent", "convert_to_torch"]

# Constructing these runs no user code, so `torch.load` may do it under its default, `weights_only=True`.
torch.serialization.add_safe_globals([GRU, LSTM, RNN, Recurrent, get_built_in_cell])

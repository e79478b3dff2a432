"""Normalizations for cells. Unlike torch's, they also take one tensor per gate, and normalize them as one vector."""

from typing import cast, overload

import torch
from torch import Tensor

from rnnlab.cells.specification import Tensors


@overload
def rms_norm(values: Tensor, eps: float = ...) -> Tensor: ...
@overload
def rms_norm(values: Tensors, eps: float = ...) -> list[Tensor]: ...
def rms_norm(values: Tensor | Tensors, eps: float = 1e-5) -> Tensor | list[Tensor]:
    """Divide `values`, one or several (batch, hidden) tensors, by their root mean square in each row."""
    if not isinstance(values, list | tuple):
        return rms_norm([cast(Tensor, values)], eps)[0]
    scale = torch.rsqrt(_compute_mean([value * value for value in values]) + eps)
    return [value * scale for value in values]


@overload
def layer_norm(values: Tensor, eps: float = ...) -> Tensor: ...
@overload
def layer_norm(values: Tensors, eps: float = ...) -> list[Tensor]: ...
def layer_norm(values: Tensor | Tensors, eps: float = 1e-5) -> Tensor | list[Tensor]:
    """Standardize `values`, one or several (batch, hidden) tensors, to mean 0 and variance 1 in each row."""
    if not isinstance(values, list | tuple):
        return layer_norm([cast(Tensor, values)], eps)[0]
    mean = _compute_mean(values)
    return rms_norm([value - mean for value in values], eps)


def _compute_mean(values: Tensors) -> Tensor:
    """Return the mean of each row over all `values`: (batch, 1)."""
    return sum(values[1:], values[0]).mean(-1, keepdim=True) / len(values)

"""An embedding lookup whose gradient is both fast and deterministic.

torch's gradient sorts the ids or walks through them serially. Atomic additions are faster, but their order changes a
floating-point sum. Integer addition is associative, so the gradient is accumulated in 64-bit fixed point.
"""

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx, once_differentiable
from torch.nn import functional

_MAX_TABLE_SIZE = 2**22  # elements; for a larger table, clearing the 64-bit sums costs more than the sort
_SUM_BITS = 62
_MIN_MAGNITUDE = 1e-18  # keeps the fixed-point unit a normal float32


class _Context(FunctionCtx):
    saved_tensors: tuple[Tensor, ...]
    table_shape: torch.Size


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: _Context, table: Tensor, ids: Tensor) -> Tensor:
        ctx.save_for_backward(ids)
        ctx.table_shape = table.shape
        return table.index_select(0, ids)

    @staticmethod
    @once_differentiable
    def backward(ctx: _Context, grad_rows: Tensor) -> tuple[Tensor, None]:
        (ids,) = ctx.saved_tensors
        magnitude = torch.linalg.vector_norm(grad_rows, torch.inf).clamp_(min=_MIN_MAGNITUDE)
        unit = magnitude * 2.0 ** (len(ids).bit_length() - _SUM_BITS)  # a NaN or infinity reaches the result through it
        sums = grad_rows.new_zeros(ctx.table_shape, dtype=torch.int64)
        sums.index_add_(0, ids, (grad_rows / unit).long())
        return sums * unit, None


def look_up_rows(table: Tensor, ids: Tensor) -> Tensor:
    """Return `table[ids]`, (*ids.shape, table.shape[1])."""
    if table.numel() > _MAX_TABLE_SIZE:
        return functional.embedding(ids, table)
    rows: Tensor = _Lookup.apply(table, ids.flatten())
    return rows.view(*ids.shape, -1)

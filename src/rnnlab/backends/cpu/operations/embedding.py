"""Embedding lookups, and the checks and preparation of their ids."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rnnlab.backends.cpu.kernels.embedding import gather_rows, scatter_rows
from rnnlab.backends.cpu.operations.base import Context, Gradient, Operation, SparseGradient, get_work
from rnnlab.backends.cpu.runtime.buffers import Buffer, Extent
from rnnlab.backends.cpu.runtime.plan import Argument, Plan


def are_ids_below(ids: NDArray[np.int64], limit: int) -> bool:
    """Return whether all `ids` are from 0 to below `limit`."""
    unsigned = ids.view(np.uint64)
    return not unsigned.size or unsigned.item(unsigned.argmax()) < limit  # a cheaper call than `max`


def check_ids(ids: Tensor, vocabulary_size: int) -> None:
    """Raise `IndexError` unless `ids` are int64, from 0 to below `vocabulary_size`."""
    if ids.dtype is not torch.int64 or not are_ids_below(ids.numpy(), vocabulary_size):
        raise IndexError(f"token ids must be int64 values from 0 to {vocabulary_size - 1}")


def find_distinct_ids(ids: Tensor, vocabulary_size: int) -> tuple[Tensor, Tensor]:
    """Return what `torch.unique` does with `return_inverse`, several times as fast, for checked `ids`."""
    id_array = ids.numpy()
    is_present = np.zeros(vocabulary_size, bool)
    is_present[id_array] = True
    distinct_ids = np.flatnonzero(is_present)
    ranks = np.empty(vocabulary_size, np.int64)
    ranks[distinct_ids] = np.arange(len(distinct_ids))
    return torch.from_numpy(distinct_ids), torch.from_numpy(ranks[id_array])


def _describe_lookup(table: Buffer, ids: Buffer, embeddings: Buffer) -> dict[str, Argument]:
    return {
        "table": table,
        "ids": ids,
        "embeddings": embeddings,
        "token_count": ids.rows,
        "feature_count": ids.columns,
        "embedding_size": table.columns,
    }


def record_scatter(plan: Plan, grad_embeddings: Buffer, ids: Buffer, row_count: Extent) -> Buffer:
    """Return the gradient of a table of `row_count` rows, given that of its lookup by `ids`."""
    grad_table = plan.allocate(row_count, grad_embeddings.columns)
    work = get_work(grad_embeddings) + get_work(grad_table)
    plan.add_call(scatter_rows, work, lookup=_describe_lookup(grad_table, ids, grad_embeddings), row_count=row_count)
    return grad_table


@dataclass(frozen=True)
class Embedding(Operation):
    """(table, checked ids, distinct ids, inverse) → for each token, the sum of its rows of the table.

    The last two inputs are the results of `find_distinct_ids`, for a sparse gradient, or None for a dense one.
    """

    def get_variable_inputs(self) -> Container[int]:
        return (1, 2, 3)

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        table = ctx.get_input(0)
        ids = ctx.get_input(1)
        embeddings = ctx.plan.allocate(ids.rows, table.columns)
        ctx.plan.add_call(gather_rows, get_work(embeddings), lookup=_describe_lookup(table, ids, embeddings))
        return [embeddings]

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        table, ids, distinct_ids, inverse = ctx.inputs
        (grad_embeddings,) = grad_outputs
        assert table is not None and ids is not None and grad_embeddings is not None
        grad_rows = record_scatter(ctx.plan, grad_embeddings, inverse or ids, (distinct_ids or table).rows)
        grad_table = grad_rows if distinct_ids is None else SparseGradient(distinct_ids, grad_rows, int(table.rows))
        return grad_table, None, None, None

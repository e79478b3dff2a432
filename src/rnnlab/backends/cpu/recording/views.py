"""Plan values under other shapes: views, indexing, broadcasting, concatenation and sums over a dimension.

Any function that only rearranges a tensor of constant shape is applied to the indices of its elements, and becomes
a gather with those indices.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from rnnlab.backends.cpu.operations.embedding import Embedding, check_ids
from rnnlab.backends.cpu.operations.pointwise import Concatenation
from rnnlab.backends.cpu.recording.trace import PlanTensor, Trace
from rnnlab.backends.cpu.runtime.buffers import Extent, Shape
from rnnlab.compiler.ir import UntraceableError


def reshape(tensor: PlanTensor, *shape: Extent) -> PlanTensor:
    """Return the same elements in the same order, as `shape`."""
    return PlanTensor.create(tensor.buffer, shape, tensor.node)


def enumerate_elements(shape: Shape) -> Tensor:
    """Return the index of each element of a tensor of `shape`, which must be constant."""
    sizes = [int(size) for size in shape]
    return torch.arange(math.prod(sizes)).view(sizes)


def gather_elements(trace: Trace, tensor: PlanTensor, indices: Tensor, term_count: int = 1) -> PlanTensor:
    """Return the elements `indices` of `tensor`. With `term_count` above 1, sum over their last dimension."""
    shape = tuple(indices.shape[:-1] if term_count > 1 else indices.shape)
    size = tensor.buffer.capacity
    if not indices.numel():
        raise UntraceableError("it uses an empty tensor")
    terms = indices.reshape(-1, term_count).numpy()
    # The longest blocks that are contiguous in both the source and the result are the rows of a lookup.
    run_starts = np.flatnonzero((np.diff(terms, axis=0, prepend=-2) != 1).any(1))
    block_size = int(np.gcd.reduce([size, len(terms), *run_starts, *terms[run_starts].ravel()]))
    if block_size == size == terms.size:
        return reshape(tensor, *shape)
    ids = torch.from_numpy(terms[::block_size] // block_size)
    (rows,) = trace.apply(Embedding(), [reshape(tensor, size // block_size, block_size), ids, None, None])
    return reshape(rows, *shape)


def rearrange(
    trace: Trace, tensor: PlanTensor, function: Callable[[Tensor], Tensor | Sequence[Tensor]]
) -> PlanTensor | tuple[PlanTensor, ...]:
    """Return `function(tensor)`, for a function that only selects, repeats or reorders elements."""
    indices = function(enumerate_elements(tensor.traced_shape))
    if isinstance(indices, Tensor):
        return gather_elements(trace, tensor, indices)
    return tuple(gather_elements(trace, tensor, part) for part in indices)


def select_indices(trace: Trace, input: PlanTensor, dim: int, index: Tensor) -> PlanTensor:
    """Return `input.index_select(dim, index)`, for an `index` that may differ between batches."""
    shape = [int(size) for size in input.traced_shape]
    dim %= len(shape)
    outer_size = math.prod(shape[:dim])
    (index_count,) = trace.get_shape(index)
    ids = trace.run_on_host(_offset_indices, [index, outer_size, shape[dim]], {})
    assert isinstance(ids, Tensor)
    table = reshape(input, outer_size * shape[dim], math.prod(shape[dim + 1 :]))
    (rows,) = trace.apply(Embedding(), [table, ids, None, None])
    return reshape(rows, *shape[:dim], int(index_count), *shape[dim + 1 :])


def _offset_indices(index: Tensor, block_count: int, block_size: int) -> Tensor:
    check_ids(index, block_size)
    return (torch.arange(block_count)[:, None] * block_size + index).flatten()


def sum_dimension(trace: Trace, tensor: PlanTensor, dim: int, keepdim: bool) -> PlanTensor:
    """Return the sum of `tensor` over the dimension `dim`."""
    indices = enumerate_elements(tensor.traced_shape).movedim(dim, -1)
    if keepdim:
        indices = indices.unsqueeze(dim % indices.dim())
    term_count = indices.shape[-1]
    return gather_elements(trace, tensor, indices if term_count > 1 else indices.squeeze(-1), term_count)


def concatenate(trace: Trace, tensors: Sequence[Tensor], dim: int) -> PlanTensor:
    """Return `torch.cat(tensors, dim)`."""
    shapes = [trace.get_shape(tensor) for tensor in tensors]
    dim %= len(shapes[0])
    outer_shape = shapes[0][:dim]
    inner_shape = shapes[0][dim + 1 :]
    if any(len(shape) <= dim or shape[:dim] != outer_shape or shape[dim + 1 :] != inner_shape for shape in shapes):
        raise UntraceableError("it concatenates tensors of different shapes")
    row_count = outer_shape[0] if dim == 1 else math.prod(map(int, outer_shape))
    matrices = []
    for tensor, shape in zip(tensors, shapes, strict=True):
        matrix_shape = (row_count, math.prod(map(int, shape[dim:])))
        value = trace.find_plan_value(tensor)
        matrix = (
            trace.run_on_host(torch.reshape, [tensor, matrix_shape], {})
            if value is None
            else reshape(value, *matrix_shape)
        )
        assert isinstance(matrix, Tensor)
        matrices.append(matrix)
    (result,) = trace.apply(Concatenation(), matrices)
    return reshape(result, *outer_shape, sum(int(shape[dim]) for shape in shapes), *inner_shape)

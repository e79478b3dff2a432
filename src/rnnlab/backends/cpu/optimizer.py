"""The optimizer on kernels."""

import struct
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from rnnlab.backends.cpu.codegen.target import get_host_target
from rnnlab.backends.cpu.kernels.optimizer import (
    PARTIAL_SUM_SIZE,
    accumulate_squares,
    compute_norm,
    create_update_kernel,
)
from rnnlab.backends.cpu.operations.base import SparseGradient, allocate_filled
from rnnlab.backends.cpu.runtime.allocator import Arena
from rnnlab.backends.cpu.runtime.buffers import Buffer, BufferReference, Slot
from rnnlab.backends.cpu.runtime.plan import Argument, Plan
from rnnlab.backends.optimizer import Optimizer, UpdateScalars
from rnnlab.config.schema import TrainerConfig

_WORK_PER_WEIGHT = 32
_SCALARS_FORMAT = struct.Struct(f"{len(UpdateScalars._fields)}f")


class CpuOptimizer(Optimizer):
    """Updates contiguous float32 parameters on the CPU, in a plan of its own or at the end of a step's plan."""

    def __init__(self, named_parameters: Iterable[tuple[str, Tensor]], config: TrainerConfig) -> None:
        super().__init__(named_parameters, config)
        self._scalars = torch.zeros(len(UpdateScalars._fields), dtype=torch.float32)
        self._scalar_array = self._scalars.numpy()
        self._norm = torch.zeros(1, dtype=torch.float32)
        self._norm_array = self._norm.numpy()

    def _set_states(self, names: list[str]) -> None:
        super()._set_states(names)
        self._weights = [BufferReference(state.weight.shape, torch.float32) for state in self.states.values()]
        self._eager_updates: dict[tuple[int | bool, ...], _EagerUpdate] = {}
        for name, state in self.states.items():
            if not state.weight.is_contiguous():
                raise ValueError(f"parameter {name} must be contiguous, got strides {state.weight.stride()}")

    def record_update(self, plan: Plan, grads: Sequence[Buffer | SparseGradient]) -> None:
        """Add the calls that clip and apply `grads`, one for each of `states`."""
        sizes = [(grad if isinstance(grad, Buffer) else grad.values).capacity for grad in grads]
        work = sum(sizes) * _WORK_PER_WEIGHT
        partition_count = plan.get_partition_count(work)
        partial_sums = allocate_filled(plan, partition_count, PARTIAL_SUM_SIZE)
        norm = Buffer.from_tensor(self._norm)
        for grad in grads:
            plan.add_call(accumulate_squares, work, grad=_describe_gradient(grad), partial_sums=partial_sums)
        plan.add_call(compute_norm, 0, partial_sums=partial_sums, partition_count=partition_count, norm=norm)
        for state, weight, grad in zip(self.states.values(), self._weights, grads, strict=True):
            plan.add_call(
                create_update_kernel(self.rule),
                work,
                grad=_describe_gradient(grad),
                weight=weight.buffer,
                exp_avg=Buffer.from_tensor(state.exp_avg),
                exp_avg_sq=Buffer.from_tensor(state.exp_avg_sq),
                norm=norm,
                scalars=Buffer.from_tensor(self._scalars),
            )

    def run_plan(self, plan: Plan, lr: float, step: int) -> float:
        """Run `plan`, which `record_update` has added to, and return the gradients' norm before clipping."""
        _SCALARS_FORMAT.pack_into(self._scalar_array.data, 0, *self.get_scalars(lr, step))
        for state, weight in zip(self.states.values(), self._weights, strict=True):
            if not weight.bind_if_moved(state.weight):
                raise RuntimeError(f"a parameter is no longer a float32 CPU tensor of shape {tuple(weight.shape)}")
        plan.run()
        return float(self._norm_array[0])

    def _update(self, grads: list[Tensor], lr: float, step: int) -> float:
        key = (torch.get_num_threads(), *(grad.is_sparse for grad in grads))
        if key not in self._eager_updates:
            self._eager_updates[key] = _EagerUpdate(self, grads)
        return self._eager_updates[key].run(grads, lr, step)


def _describe_gradient(grad: Buffer | SparseGradient) -> dict[str, Argument]:
    if isinstance(grad, Buffer):
        return {"values": grad, "row_indices": None, "row_count": 1, "column_count": grad.capacity}
    values = grad.values
    return {"values": values, "row_indices": grad.row_indices, "row_count": values.rows, "column_count": values.columns}


class _EagerUpdate:
    """A plan that applies gradients from autograd, which are sparse where those in `grads` are."""

    def __init__(self, optimizer: CpuOptimizer, grads: Sequence[Tensor]) -> None:
        self._optimizer = optimizer
        self._values: list[BufferReference] = []
        self._row_indices: dict[int, tuple[BufferReference, Slot]] = {}  # by the index of the gradient
        grad_buffers: list[Buffer | SparseGradient] = []
        for index, grad in enumerate(grads):
            if grad.is_sparse:
                row_count = Slot(len(grad))
                row_indices = BufferReference((row_count,), torch.int64)
                self._row_indices[index] = (row_indices, row_count)
                self._values.append(BufferReference((row_count, *grad.shape[1:]), grad.dtype))
                grad_buffers.append(SparseGradient(row_indices.buffer, self._values[-1].buffer, len(grad)))
            else:
                self._values.append(BufferReference(grad.shape, grad.dtype))
                grad_buffers.append(self._values[-1].buffer)
        self._plan = Plan(get_host_target(), Arena())
        optimizer.record_update(self._plan, grad_buffers)

    def run(self, grads: Sequence[Tensor], lr: float, step: int) -> float:
        """Apply `grads`, and return their norm."""
        for values, grad in zip(self._values, grads, strict=True):
            values.bind(grad.values() if grad.is_sparse else grad)
        for index, (row_indices, row_count) in self._row_indices.items():
            row_indices.bind(grads[index].indices()[0])
            row_count.word.value = len(grads[index].values())
        grad_norm = self._optimizer.run_plan(self._plan, lr, step)
        for values in self._values:
            values.tensor = None
        return grad_norm

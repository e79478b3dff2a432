"""Run the CUDA backend on a GPU or, without one, on the CPU in Triton's interpreter."""

import copy
import importlib.util
import os

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from rnnlab.backends.cuda.backend import CudaBackend
from rnnlab.backends.cuda.schedule import select_schedule
from rnnlab.backends.packing import PackedLayout
from rnnlab.backends.reference import ReferenceBackend
from rnnlab.cells import cell
from rnnlab.nn.stack import StackedCells

_is_available = torch.cuda.is_available
_VISIBLE_DEVICES = os.environ.get("CUDA_VISIBLE_DEVICES", "0")

HAS_GPU = _is_available()
DEVICE = torch.device("cuda" if HAS_GPU else "cpu")

requires_triton = pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="needs Triton")


@pytest.fixture(autouse=True)
def visible_gpu(monkeypatch):
    """Undo `hidden_gpu` for the tests whose conftest imports this."""
    monkeypatch.setattr(torch.cuda, "is_available", _is_available)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", _VISIBLE_DEVICES)


@cell(gates=2, recurrent_gates=0, products=2, parameters={"gain": 1.0})
def every_operation(x, h, state, project, gain):
    """Use the primitives and the combination of products that no built-in cell does."""
    gate = torch.sigmoid(x[0] + project(state[0]))
    candidate = torch.nn.functional.gelu(x[1] + project(gate * state[0]))
    energy = (candidate.square() + 1).log().sum(-1, keepdim=True)
    return [gain * candidate.clamp(max=float("inf")) / (1 + energy).sqrt()]


class ScheduledBackend(CudaBackend):
    """The CUDA backend on any device, with the `resident` or the `stepwise` schedule at every size."""

    def __init__(self, kind="resident"):
        super().__init__()
        self.kind = kind

    def run_recurrent(self, stack, inputs, layout, initial_state=None, return_outputs=True):
        """Skip the self-check, which would double the time in the interpreter."""
        return self.run_kernels(stack, inputs, layout, initial_state)

    def get_schedule(self, stack, batch_size):
        is_stepwise = self.kind == "stepwise" and stack.cell.recurrent_blocks > 0
        matrix_count = 0 if is_stepwise else stack.cell.recurrent_blocks
        schedule = select_schedule(matrix_count, stack.hidden_size, batch_size, stack.direction_count, 132)
        if is_stepwise:
            return schedule._replace(is_resident=False)
        return schedule._replace(groups=min(schedule.groups, 2))  # a program then runs several sequences


class _RejectHostAccess(TorchDispatchMode):
    """Reject the operators that wait for a device or read host memory, as a real capture does."""

    REJECTED = ("_local_scalar_dense", "nonzero", "masked_select", "_unique2", "equal", "lift_fresh")

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        has_mask = name == "index" and any(index is not None and index.dtype == torch.bool for index in args[1])
        assert name not in self.REJECTED and not has_mask, f"a CUDA graph can't capture {operator}"
        return operator(*args, **(kwargs or {}))


class CheckingPool:
    """Replaces `GraphPool` on a CPU: it checks that a function could be captured, and returns it to be called."""

    def __init__(self, device):
        pass

    def capture(self, function):
        with torch.random.fork_rng([]):
            function()
            with _RejectHostAccess():
                function()
        return function


def create_layout(batch_size, max_length, seed=0):
    """Return a layout of random lengths, of which the first is `max_length`."""
    lengths = np.random.default_rng(seed).integers(1, max_length + 1, batch_size)
    lengths[0] = max_length
    return PackedLayout.from_lengths(np.sort(lengths)[::-1].copy())


def measure_error(backend, tested_cell, hidden_size, layout, **options):
    """Return the largest relative error of the outputs, the state and the gradients against the float64 reference."""
    torch.manual_seed(0)
    layers = StackedCells(tested_cell, 5, hidden_size, **options)
    inputs = torch.randn(layout.token_count, 5)
    state = layers.create_initial_state(layout.batch_size)
    state[:, 0].normal_()
    grad_outputs = torch.randn(layout.token_count, layers.output_size)
    grad_state = torch.randn_like(state)

    def compute_results(backend, device, dtype):
        module = copy.deepcopy(layers).to(device, dtype)
        arguments = [tensor.to(device, dtype).requires_grad_() for tensor in (inputs.clone(), state.clone())]
        results = backend.run_recurrent(module.get_stack(), arguments[0], layout, arguments[1])
        seeds = [grad_outputs.to(device, dtype), grad_state.to(device, dtype)]
        grads = torch.autograd.grad(results, [*arguments, *module.parameters()], seeds)
        return [tensor.detach().cpu().double() for tensor in (*results, *grads)]

    actual = compute_results(backend, DEVICE, torch.float32)
    expected = compute_results(ReferenceBackend(), DEVICE, torch.float64)
    errors = [(first - second).norm() / (second.norm() + 1e-3) for first, second in zip(actual, expected, strict=True)]
    return float(torch.stack(errors).max())

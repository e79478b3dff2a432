"""Generation one token at a time, with plans that are recorded once."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import Module

from rnnlab.backends.base import Stepper, TensorFunction
from rnnlab.backends.cpu.codegen.target import Target
from rnnlab.backends.cpu.operations.base import Context, record_copy
from rnnlab.backends.cpu.operations.recurrent import Recurrent
from rnnlab.backends.cpu.recording.hooks import has_global_hooks, has_module_hooks
from rnnlab.backends.cpu.recording.mode import record_calls
from rnnlab.backends.cpu.recording.trace import PlanTensor, Trace
from rnnlab.backends.cpu.runtime.allocator import Arena
from rnnlab.backends.cpu.runtime.buffers import Buffer
from rnnlab.backends.cpu.runtime.plan import Plan

logger = logging.getLogger(__name__)


def create_stepper(
    operation: Recurrent, target: Target, weights: Sequence[Tensor | None], vocabulary_size: int, initial_state: Tensor
) -> Stepper:
    """Return a function that advances a copy of `initial_state` by one token. It reuses the tensor that it returns."""
    ids = torch.zeros(1, dtype=torch.int64)
    id_array = ids.numpy()
    state = initial_state.detach().clone(memory_format=torch.contiguous_format)
    tensors = [ids, torch.arange(2), state, None, *weights]
    buffers = [None if tensor is None else Buffer.from_tensor(tensor) for tensor in tensors]
    ctx = Context(Plan(target, Arena()), buffers, [False] * len(buffers))
    operation.check_shapes(ctx)
    outputs = torch.empty(1, operation.hidden_size, dtype=torch.float32)
    record_copy(ctx.plan, Buffer.from_tensor(outputs), operation.record_layers(ctx, Buffer.from_tensor(state)))

    def step(token: int) -> Tensor:
        if not 0 <= token < vocabulary_size:
            raise IndexError(f"token id ({token}) must be from 0 to {vocabulary_size - 1}")
        id_array[0] = token
        ctx.plan.run()
        return outputs

    return step


def record_function(function: TensorFunction, target: Target, model: Module, example: Tensor) -> TensorFunction:
    """Return `function` as one plan for inputs shaped as `example`, or `function` itself if it can't be recorded."""
    if has_global_hooks() or has_module_hooks(model):
        return function
    trace = Trace(Plan(target, Arena()), model.parameters())
    placeholder = example.detach().clone()
    input_value = trace.add_host_value(placeholder)
    try:
        with torch.no_grad(), record_calls(trace):
            result = function(placeholder)
    except Exception as error:  # if the fault is the function's own, calling it raises that again
        logger.debug("The function is not recorded: %r", error)
        return function
    if not isinstance(result, PlanTensor):
        return function
    outputs = torch.empty(tuple(map(int, result.traced_shape)), dtype=torch.float32)
    record_copy(trace.plan, Buffer.from_tensor(outputs), result.buffer)

    def run(inputs: Tensor) -> Tensor:
        input_value.assign(inputs)
        trace.host.run()
        trace.plan.run()
        return outputs

    return run

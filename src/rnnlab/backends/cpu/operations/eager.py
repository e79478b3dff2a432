"""Run an operation at once, as one node of torch's autograd graph. Its plans are cached by the inputs' shapes."""

import functools
import operator
import threading
from collections.abc import Callable, Sequence
from ctypes import c_int64
from typing import NamedTuple, Protocol, cast

import torch
from torch import Tensor

from rnnlab.backends.cpu.codegen.target import Target
from rnnlab.backends.cpu.operations.base import Context, Gradient, Operation, SparseGradient
from rnnlab.backends.cpu.runtime import launch
from rnnlab.backends.cpu.runtime.allocator import Arena, allocate_tensor
from rnnlab.backends.cpu.runtime.buffers import Buffer, Extent, Shape, Slot, round_up_capacity
from rnnlab.backends.cpu.runtime.plan import Plan

_MAX_CACHED_PROGRAMS = 256

OptionalTensors = Sequence[Tensor | None]
_Description = tuple[tuple[int, ...], torch.dtype, bool, bool] | None

_describe_tensor = operator.attrgetter("shape", "dtype", "requires_grad", "is_cpu")


class _Signature(NamedTuple):
    """All that an operation's plans depend on."""

    operation: Operation
    target: Target
    thread_count: int
    inputs: tuple[tuple[tuple[int, ...], torch.dtype] | None, ...]  # a variable row count is given by its capacity
    needs_grad: tuple[bool, ...]


class _EagerPlan(Plan):
    """A plan whose inputs are the caller's tensors, and whose results are new tensors in each run."""

    def __init__(self, target: Target, arena: Arena, thread_count: int) -> None:
        super().__init__(target, arena, thread_count)
        self._results: list[tuple[Slot, c_int64, tuple[int, ...]]] = []  # (address, row count, shape of a row)
        self._inputs: list[tuple[int, c_int64, c_int64 | None]] = []  # (index, address, row count if it varies)
        self._tensor_indices: dict[Slot, int] = {}  # by address: the index among the inputs and then the results

    def allocate(self, *shape: Extent) -> Buffer:
        buffer = _create_unbound_buffer(shape, torch.float32)
        row_count = buffer.rows.word if isinstance(buffer.rows, Slot) else c_int64(buffer.rows)
        self._results.append((buffer.base, row_count, buffer.row_shape))
        return buffer

    def declare_inputs(self, inputs: Sequence[Buffer | None]) -> None:
        """Declare the buffers that `run_on` binds to its tensors. Call this after the last `allocate`."""
        for index, buffer in enumerate(inputs):
            if buffer is not None:
                self._tensor_indices[buffer.base] = index
                self._inputs.append(
                    (index, buffer.base.word, buffer.rows.word if isinstance(buffer.rows, Slot) else None)
                )
        for index, (address, _, _) in enumerate(self._results, len(inputs)):
            self._tensor_indices[address] = index

    def run_on(self, inputs: OptionalTensors, outputs: Sequence[Gradient]) -> list[Tensor | None]:
        """Run on `inputs`, whose shapes the caller has checked, and return the tensors of `outputs`."""
        tensors = cast("list[Tensor]", list(inputs))
        for index, address_word, row_count in self._inputs:
            tensors[index] = tensor = tensors[index].contiguous()
            address_word.value = tensor.data_ptr()
            if row_count is not None:
                row_count.value = tensor.shape[0]
        for address, row_count, row_shape in self._results:
            tensor = allocate_tensor((row_count.value, *row_shape))
            address.word.value = tensor.data_ptr()
            tensors.append(tensor)
        self.run()
        return [None if output is None else self._get_tensor(tensors, output) for output in outputs]

    def _get_tensor(self, tensors: Sequence[Tensor], output: Buffer | SparseGradient) -> Tensor:
        if isinstance(output, Buffer):
            return tensors[self._tensor_indices[output.base]]
        row_indices = self._get_tensor(tensors, output.row_indices)
        values = self._get_tensor(tensors, output.values)
        shape = (output.row_count, *values.shape[1:])
        return torch.sparse_coo_tensor(row_indices[None], values, shape, check_invariants=False, is_coalesced=True)


def _create_unbound_buffer(shape: Shape, dtype: torch.dtype) -> Buffer:
    return Buffer.create(Slot(), 0, shape, dtype, owner=None)


class _Program:
    """The forward plan of a signature, and a backward plan for each set of outputs that have a gradient."""

    def __init__(self, arena: Arena, signature: _Signature) -> None:
        self.signature = signature
        self.requires_grad = any(signature.needs_grad)
        self._create_plan = functools.partial(_EagerPlan, signature.target, arena, signature.thread_count)
        self._backward_plans: dict[tuple[bool, ...], tuple[_EagerPlan, Sequence[Gradient]]] = {}
        variable_inputs = signature.operation.get_variable_inputs()
        inputs: list[Buffer | None] = [None] * len(signature.inputs)
        for index, description in enumerate(signature.inputs):
            if description is not None:
                shape, dtype = description
                is_variable = shape and index in variable_inputs
                inputs[index] = _create_unbound_buffer((Slot(shape[0]), *shape[1:]) if is_variable else shape, dtype)
        self._plan = self._create_plan()
        self._ctx = Context(self._plan, inputs, signature.needs_grad)
        self._outputs = signature.operation.forward(self._ctx)
        self._plan.declare_inputs(inputs)
        self._results = [*self._outputs, *self._ctx.saved]

    def run_forward(self, inputs: OptionalTensors) -> tuple[Sequence[Tensor], OptionalTensors]:
        """Return the outputs, and the tensors that `run_backward` needs."""
        results = self._plan.run_on(inputs, self._results)
        output_count = len(self._outputs)
        return cast("list[Tensor]", results[:output_count]), results[output_count:]

    def run_backward(self, inputs_and_saved: OptionalTensors, grad_outputs: OptionalTensors) -> OptionalTensors:
        """Return the gradients of the inputs."""
        has_grad = tuple([grad is not None for grad in grad_outputs])
        if has_grad not in self._backward_plans:
            self._backward_plans[has_grad] = self._record_backward(has_grad)
        plan, grads = self._backward_plans[has_grad]
        return plan.run_on([*inputs_and_saved, *grad_outputs], grads)

    def _record_backward(self, has_grad: Sequence[bool]) -> tuple[_EagerPlan, Sequence[Gradient]]:
        ctx = self._ctx
        plan = self._create_plan()
        grad_outputs = [
            _create_unbound_buffer(output.shape, output.dtype) if is_present else None
            for output, is_present in zip(self._outputs, has_grad, strict=True)
        ]
        grads = self.signature.operation.backward(Context(plan, ctx.inputs, ctx.needs_grad, ctx.saved), grad_outputs)
        plan.declare_inputs([*ctx.inputs, *ctx.saved, *grad_outputs])
        return plan, grads


class _ThreadState(threading.local):
    """Each thread has its own plans, since a run writes to their slots and their arena."""

    def __init__(self) -> None:
        cache = functools.lru_cache(_MAX_CACHED_PROGRAMS)
        self.get_program: Callable[[_Signature], _Program] = cache(functools.partial(_Program, Arena()))
        self.find_program: Callable[..., _Program] = cache(self._find_program)

    def _find_program(
        self, operation: Operation, target: Target, thread_count: int, is_grad_enabled: bool, *inputs: _Description
    ) -> _Program:
        """Return the program for exactly these `inputs`. Similar row counts share one."""
        variable_inputs = operation.get_variable_inputs()
        descriptions: list[tuple[tuple[int, ...], torch.dtype] | None] = [None] * len(inputs)
        needs_grad = [False] * len(inputs)
        for index, description in enumerate(inputs):
            if description is not None:
                shape, dtype, requires_grad, is_cpu = description
                if not is_cpu:
                    raise RuntimeError(f"the fused CPU engine needs tensors on the CPU, and input {index} is not")
                if shape and index in variable_inputs:
                    shape = (round_up_capacity(shape[0]), *shape[1:])
                descriptions[index] = (shape, dtype)
                needs_grad[index] = is_grad_enabled and requires_grad
        return self.get_program(_Signature(operation, target, thread_count, tuple(descriptions), tuple(needs_grad)))


_thread_state = _ThreadState()


def run_eagerly(operation: Operation, target: Target, inputs: OptionalTensors) -> Sequence[Tensor]:
    """Return the outputs of `operation` on `inputs`."""
    descriptions = [None if tensor is None else _describe_tensor(tensor) for tensor in inputs]
    thread_count = launch.get_thread_count()
    program = _thread_state.find_program(operation, target, thread_count, torch.is_grad_enabled(), *descriptions)
    if program.requires_grad:
        return cast("Sequence[Tensor]", _OperationFunction.apply(program, *inputs))
    return program.run_forward(inputs)[0]


class _AutogradContext(Protocol):
    signature: _Signature
    saved_tensors: tuple[Tensor | None, ...]

    def save_for_backward(self, *tensors: Tensor | None) -> None: ...

    def set_materialize_grads(self, value: bool) -> None: ...


def _has_storage(tensor: Tensor | None) -> bool:
    """Return False for the batched gradients of `vmap`."""
    return tensor is None or bool(torch._C._has_storage(tensor))


class _OperationFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: _AutogradContext, program: _Program, *inputs: Tensor | None) -> tuple[Tensor, ...]:
        outputs, saved = program.run_forward(inputs)
        ctx.signature = program.signature  # the backward pass may run in another thread
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs, *saved)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: _AutogradContext, *grad_outputs: Tensor | None) -> tuple[Tensor | None, ...]:
        operation, _, _, _, needs_grad = ctx.signature
        tensors = ctx.saved_tensors
        if all(grad is None for grad in grad_outputs):
            return (None,) * (1 + len(needs_grad))
        if torch.is_grad_enabled() or not all(map(_has_storage, grad_outputs)):
            return None, *_differentiate_reference(operation, tensors[: len(needs_grad)], needs_grad, grad_outputs)
        return None, *_thread_state.get_program(ctx.signature).run_backward(tensors, grad_outputs)


def _differentiate_reference(
    operation: Operation,
    inputs: Sequence[Tensor | None],
    needs_grad: Sequence[bool],
    grad_outputs: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """Return the gradients of `inputs` through torch, with their own graph if `create_graph` was given."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # A view is a node of its own, so an input that is passed twice gets each part of its gradient once.
        views = [tensor if tensor is None else tensor.view_as(tensor) for tensor in inputs]
        pairs = zip(operation.run_reference(views), grad_outputs, strict=True)
    outputs, present_grads = zip(*((output, grad) for output, grad in pairs if grad is not None), strict=True)
    leaves = [view for view, is_needed in zip(views, needs_grad, strict=True) if is_needed and view is not None]
    grads = iter(torch.autograd.grad(outputs, leaves, present_grads, create_graph=create_graph, allow_unused=True))
    return [next(grads) if is_needed else None for is_needed in needs_grad]

"""The state of a recording: which tensors are host or plan values, and the tape of operations to differentiate."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from rnnlab.backends.cpu.operations.base import Context, Gradient, Operation, SparseGradient, allocate_filled
from rnnlab.backends.cpu.operations.pointwise import record_addition
from rnnlab.backends.cpu.recording.host import (
    HostProgram,
    HostValue,
    TracedLayout,
    call_with_current_values,
    iterate_arguments,
    map_arguments,
    to_tensors,
)
from rnnlab.backends.cpu.runtime.buffers import Buffer, Extent, Shape, Slot
from rnnlab.backends.cpu.runtime.plan import Plan
from rnnlab.compiler.ir import UntraceableError


@dataclass(eq=False)
class _GradientNode:
    """Collects the gradient of a value. It doesn't refer to the value, whose memory can be reused before."""

    shape: Shape
    grad: Gradient = None


class PlanTensor(Tensor):
    """Stands for a float32 value that kernels compute. It has no data."""

    buffer: Buffer
    traced_shape: Shape
    node: _GradientNode | None  # None if it needs no gradient

    @staticmethod
    def create(buffer: Buffer, shape: Shape, node: _GradientNode | None) -> "PlanTensor":
        """Return the tensor whose elements, in order, are those of `buffer`."""
        tensor = torch.empty(0, device="meta").as_subclass(PlanTensor)
        tensor.buffer = buffer.reshape(*shape)
        tensor.traced_shape = shape
        tensor.node = node
        return tensor


class _TapeEntry(NamedTuple):
    operation: Operation
    ctx: Context
    input_nodes: Sequence[_GradientNode | None]
    output_nodes: Sequence[_GradientNode | None]


class Trace:
    """Records operations in `plan`, and torch calls on host values in `host`. `parameters` are the trainable ones."""

    def __init__(self, plan: Plan, parameters: Iterable[Tensor]) -> None:
        self.plan = plan
        self.host = HostProgram()
        self.cache: dict[object, object] = {}  # results that a later call may reuse
        self._tape: list[_TapeEntry] = []
        self._host_values: dict[int, tuple[Tensor, HostValue]] = {}  # by `id`, which the tensor keeps in use
        self._parameters = {
            id(tensor): PlanTensor.create(
                self.host.add_constant(tensor).buffer, tuple(tensor.shape), _GradientNode(tuple(tensor.shape))
            )
            for tensor in parameters
        }

    def add_host_value(self, tensor: Tensor, rows: Extent | None = None, defines_rows: bool = False) -> HostValue:
        """Make `tensor` a host value. The arguments are those of `HostProgram.add_value`."""
        value = self.host.add_value(tensor, rows, defines_rows)
        self._host_values[id(tensor)] = (tensor, value)
        return value

    def find_plan_value(self, argument: object) -> PlanTensor | None:
        """Return the plan value that `argument` is or, as a trainable parameter, stands for."""
        return argument if isinstance(argument, PlanTensor) else self._parameters.get(id(argument))

    def get_shape(self, tensor: Tensor) -> Shape:
        """Return the shape of any tensor, with a slot for a row count that varies."""
        if isinstance(tensor, PlanTensor):
            return tensor.traced_shape
        return self._host_values[id(tensor)][1].shape if id(tensor) in self._host_values else tuple(tensor.shape)

    def run_on_host(
        self,
        function: Callable[..., object],
        args: Sequence[object],
        kwargs: Mapping[str, object],
        max_rows: int | None = None,
    ) -> object:
        """Call `function` now, and again before each run. With `max_rows`, its first result's row count varies."""
        arguments = list(iterate_arguments(*args, *kwargs.values()))
        if any(self.find_plan_value(argument) is not None for argument in arguments):
            raise UntraceableError(f"it has no kernel for {function.__name__}")
        recorded_args = [map_arguments(self._to_placeholder, argument) for argument in args]
        recorded_kwargs = {name: map_arguments(self._to_placeholder, value) for name, value in kwargs.items()}
        returned = call_with_current_values(function, recorded_args, recorded_kwargs)
        if any(returned is argument for argument in arguments if isinstance(argument, Tensor)):
            return returned  # a conversion that had nothing to do
        slots = [rows for rows in map(self._get_rows, arguments) if isinstance(rows, Slot)]
        results: list[HostValue] = []
        for tensor in to_tensors(returned):
            if max_rows is not None and not results:
                results.append(self.add_host_value(tensor, Slot(max_rows), defines_rows=True))
            else:  # a guess, which each run checks
                matches = [slot for slot in slots if tensor.shape[:1] == (slot.word.value,)]
                results.append(self.add_host_value(tensor, matches[0] if matches else None))
        self.host.add_call(function, recorded_args, recorded_kwargs, results)
        return returned

    def apply(self, operation: Operation, inputs: Sequence[Tensor | None]) -> list[PlanTensor]:
        """Record `operation` on `inputs`, and return its outputs."""
        values = [self.find_plan_value(tensor) for tensor in inputs]
        nodes = [value.node if value is not None and torch.is_grad_enabled() else None for value in values]
        ctx = Context(self.plan, [self._get_buffer(tensor) for tensor in inputs], [node is not None for node in nodes])
        outputs = [
            PlanTensor.create(buffer, buffer.shape, _GradientNode(buffer.shape) if any(nodes) else None)
            for buffer in operation.forward(ctx)
        ]
        if any(nodes):
            self._tape.append(_TapeEntry(operation, ctx, nodes, [output.node for output in outputs]))
        return outputs

    def record_backward(self, loss: PlanTensor) -> list[Buffer | SparseGradient]:
        """Record the backward pass of the scalar `loss`, and return the gradient of each parameter."""
        self.cache.clear()
        self._add_gradient(loss.node, allocate_filled(self.plan, 1, value=1))
        while self._tape:
            self._record_entry_backward(self._tape.pop())
        nodes = [parameter.node for parameter in self._parameters.values() if parameter.node is not None]
        return [node.grad or allocate_filled(self.plan, *node.shape) for node in nodes]

    def _record_entry_backward(self, entry: _TapeEntry) -> None:
        grad_outputs: list[Buffer | None] = []
        for node in filter(None, entry.output_nodes):
            if isinstance(node.grad, SparseGradient):
                raise UntraceableError("it has a sparse gradient for a table that is not a parameter")
            grad_outputs.append(node.grad and node.grad.reshape(*node.shape))
            node.grad = None
        if any(grad_outputs):
            for input_node, grad in zip(
                entry.input_nodes, entry.operation.backward(entry.ctx, grad_outputs), strict=True
            ):
                self._add_gradient(input_node, grad)

    def _add_gradient(self, node: _GradientNode | None, grad: Gradient) -> None:
        if node is None or grad is None:
            return
        if node.grad is None:
            node.grad = grad
        elif isinstance(node.grad, Buffer) and isinstance(grad, Buffer):
            node.grad = record_addition(self.plan, node.grad, grad)
        else:
            raise UntraceableError("it uses a table with a sparse gradient twice")

    def _get_buffer(self, tensor: Tensor | None) -> Buffer | None:
        if tensor is None:
            return None
        if (plan_value := self.find_plan_value(tensor)) is not None:
            return plan_value.buffer
        placeholder = self._to_placeholder(tensor)
        if isinstance(placeholder, HostValue):
            return self.host.get_reference(placeholder).buffer
        return self.host.add_constant(tensor).buffer

    def _to_placeholder(self, argument: object) -> object:
        if id(argument) in self._host_values:
            return self._host_values[id(argument)][1]
        if isinstance(argument, Tensor) and argument.requires_grad:
            raise UntraceableError("it uses a tensor that requires a gradient and is not a parameter")
        return argument

    def _get_rows(self, argument: object) -> object:
        if isinstance(argument, TracedLayout):
            return argument.token_count
        return next(iter(self.get_shape(argument)), None) if isinstance(argument, Tensor) else argument

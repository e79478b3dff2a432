"""Launch the kernels for one layer, forward and backward."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rnnlab.backends.cuda import kernels
from rnnlab.backends.cuda.codegen import generate_cell_functions
from rnnlab.backends.cuda.precision import use_cudnn_precision
from rnnlab.backends.cuda.schedule import Schedule
from rnnlab.backends.cuda.static_batch import StaticLayout
from rnnlab.backends.packing import PackedLayout, to_device
from rnnlab.cells import Cell

_MAX_REGISTERS = 255  # without an explicit limit, ptxas spills almost everything once it has to spill anything


class Gradients(NamedTuple):
    """The gradients of the arguments of `Recurrence.run_forward`."""

    x: Tensor
    weight: Tensor | None
    parameters: Tensor
    initial_state: Tensor


def get_compile_arguments(cell: Cell, hidden_size: int, schedule: Schedule) -> dict[str, object]:
    """Return the compile-time arguments and compiler options that both kernels take, apart from `CELL`."""
    return {
        "GATES": cell.gates,
        "RECURRENT": cell.recurrent_gates,
        "INNER": cell.products,
        "STATES": cell.states,
        "PARAMETERS": cell.gates + cell.recurrent_blocks + cell.parameter_rows,
        "SAVED": generate_cell_functions(cell).saved_count,
        "HIDDEN": hidden_size,
        "BLOCK": schedule.block,
        "RESIDENT": schedule.is_resident,
        "CHUNK": schedule.chunk,
        "num_warps": schedule.warps,
        "num_stages": 1,
        "maxnreg": _MAX_REGISTERS,
    }


class Recurrence:
    """The recurrence of `cell` on one batch. The layers of a stack share it. Shapes are those of `kernels`."""

    def __init__(
        self,
        cell: Cell,
        hidden_size: int,
        direction_count: int,
        layout: PackedLayout,
        schedule: Schedule,
        device: torch.device,
    ) -> None:
        self.cell = cell
        self.hidden_size = hidden_size
        self.direction_count = direction_count
        self.layout = layout
        self.schedule = schedule
        self.device = device
        self.functions = generate_cell_functions(cell)
        self.state_shape = (direction_count, cell.states, layout.batch_size, hidden_size)
        self.grid = (schedule.groups, direction_count)
        self.arguments = get_compile_arguments(cell, hidden_size, schedule) | _get_layout_arguments(layout, device)

    def run_forward(
        self, x: Tensor, weight: Tensor | None, parameters: Tensor, initial_state: Tensor | None, saves: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the output, the final state and, if `saves`, the values that `run_backward` needs.

        `x` is the projected input without its bias, and `weight` is (directions, blocks * hidden, hidden).
        """
        output = self._create_token_array(1)
        saved = self._create_token_array(self.functions.saved_count) if saves else output
        state = x.new_empty(self.state_shape)
        arguments = {"x": x, "parameters": parameters, "output": output, "saved": saved, "has_saved": int(saves)}
        arguments = {**self.arguments, **arguments, "CELL": self.functions.forward}
        if weight is not None and not self.schedule.is_resident:
            state = state.zero_() if initial_state is None else state.copy_(initial_state)
            self._run_forward_stepwise(arguments, weight, state)
        else:
            kernels.forward_kernel[self.grid](
                **arguments,
                **self._get_resident_arguments(weight, transposed=False),
                initial_state=state if initial_state is None else initial_state.contiguous(),
                has_state=int(initial_state is not None),
                final_state=state,
            )
        return output, state, saved

    def run_backward(
        self,
        saved: Tensor,
        weight: Tensor | None,
        parameters: Tensor,
        grad_output: Tensor | None,
        grad_final_state: Tensor | None,
    ) -> Gradients:
        """Return the gradients, given those of the results of `run_forward`. None stands for zeros."""
        grad_x = self._create_token_array(self.cell.gates)
        is_shared = self.functions.has_shared_gradient
        grad_products = grad_x if is_shared else self._create_token_array(self.cell.recurrent_blocks)
        grad_state = saved.new_empty(self.state_shape)
        group_sums = saved.new_empty(self.schedule.groups, *parameters.shape)
        arguments = {
            **self.arguments,
            "CELL": self.functions.backward,
            "saved": saved,
            "parameters": parameters,
            "grad_output": grad_x if grad_output is None else grad_output.contiguous(),
            "has_grad_output": int(grad_output is not None),
            "grad_x": grad_x,
            "grad_products": None if is_shared else grad_products,
        }
        if weight is not None and not self.schedule.is_resident:
            grad_state = grad_state.zero_() if grad_final_state is None else grad_state.copy_(grad_final_state)
            self._run_backward_stepwise(arguments, weight, grad_state, group_sums.zero_())
        else:
            kernels.backward_kernel[self.grid](
                **arguments,
                **self._get_resident_arguments(weight, transposed=True),
                grad_final_state=grad_state if grad_final_state is None else grad_final_state.contiguous(),
                has_state=int(grad_final_state is not None),
                grad_initial_state=grad_state,
                grad_parameters=group_sums,
            )
        grad_weight = None if weight is None else self._compute_weight_gradient(weight, grad_products, saved)
        return Gradients(grad_x, grad_weight, group_sums.sum(0), grad_state)

    def _create_token_array(self, vector_count: int) -> Tensor:
        """Return a (tokens, directions * vector_count * hidden) array. The kernels skip padding tokens: those are 0."""
        create = torch.zeros if isinstance(self.layout, StaticLayout) else torch.empty
        column_count = self.direction_count * vector_count * self.hidden_size
        return create(self.layout.token_count, column_count, dtype=torch.float32, device=self.device)

    def _get_product_rows(self) -> list[slice]:
        """Return the rows of `weight_hh` that multiply each operand. The first range is empty if there is no `h`."""
        stops = [(self.cell.recurrent_gates + index) * self.hidden_size for index in range(1 + self.cell.products)]
        return [slice(start, stop) for start, stop in zip([0, *stops], stops, strict=False)]

    def _get_resident_arguments(self, weight: Tensor | None, transposed: bool) -> dict[str, object]:
        """Return the arguments of a launch that keeps `weight` in registers and runs every step."""
        if weight is not None:
            weight = weight.unflatten(1, (-1, self.hidden_size))
            weight = weight.mT if transposed else weight
            padding = self.schedule.block - self.hidden_size
            weight = (functional.pad(weight, (0, padding, 0, padding)) if padding else weight).contiguous()
        steps = {"start": 0, "stop": self.layout.max_length}
        return {"weights": weight, "products": None, "operands": None, **steps}

    def _create_step_buffers(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """Return zeroed `products` and `operands`, each with its vectors flattened or indexed as cuBLAS needs them."""
        leading_shape = (self.direction_count, self.layout.batch_size)
        products = weight.new_zeros(*leading_shape, weight.shape[1])
        return products, weight.new_zeros(*leading_shape, 1 + self.cell.products, self.hidden_size)

    def _run_forward_stepwise(self, arguments: Mapping[str, object], weight: Tensor, state: Tensor) -> None:
        """Update `state` in place. Each inner product takes a trial launch, which only supplies its operand."""
        products, operands = self._create_step_buffers(weight)
        operands[:, :, 0] = state[:, 0]
        factors = [
            (operands[:, :, index], weight[:, rows].mT, products[:, :, rows])
            for index, rows in enumerate(self._get_product_rows())
        ]
        final_states = [torch.empty_like(state)] * self.cell.products + [state]
        buffers = {"weights": None, "products": products, "operands": operands}
        with use_cudnn_precision():
            for step in range(self.layout.max_length):
                for (operand, matrix, product), final_state in zip(factors, final_states, strict=True):
                    torch.bmm(operand, matrix, out=product)
                    kernels.forward_kernel[self.grid](
                        **arguments,
                        **buffers,
                        initial_state=state,
                        has_state=1,
                        final_state=final_state,
                        start=step,
                        stop=step + 1,
                    )

    def _run_backward_stepwise(
        self, arguments: Mapping[str, object], weight: Tensor, grad_state: Tensor, group_sums: Tensor
    ) -> None:
        """Update `grad_state` and `group_sums` in place, with trial launches as in the forward pass."""
        products, operands = self._create_step_buffers(weight)
        factors = [
            (products[:, :, rows], weight[:, rows], operands[:, :, index])
            for index, rows in enumerate(self._get_product_rows())
        ]
        trial_results = (torch.empty_like(grad_state), torch.empty_like(group_sums))
        results = [trial_results] * self.cell.products + [(grad_state, group_sums)]
        buffers = {"weights": None, "products": products, "operands": operands}
        with use_cudnn_precision():
            for step in reversed(range(self.layout.max_length)):
                for (product, matrix, operand), (new_grad_state, sums) in zip(factors[::-1], results, strict=True):
                    kernels.backward_kernel[self.grid](
                        **arguments,
                        **buffers,
                        grad_final_state=grad_state,
                        has_state=1,
                        grad_initial_state=new_grad_state,
                        grad_parameters=sums,
                        start=step,
                        stop=step + 1,
                    )
                    torch.bmm(product, matrix, out=operand)
        grad_state[:, 0] += operands[:, :, 0]

    def _compute_weight_gradient(self, weight: Tensor, grad_products: Tensor, saved: Tensor) -> Tensor:
        """Multiply each product's gradient by its operand; the operands are the first saved values."""
        grad_products = grad_products.unflatten(1, (self.direction_count, -1))
        operands = saved.unflatten(1, (self.direction_count, -1, self.hidden_size))
        product_rows = [rows for rows in self._get_product_rows() if rows.stop]
        grad_weight = torch.empty_like(weight, memory_format=torch.contiguous_format)
        with use_cudnn_precision():
            for direction in range(self.direction_count):  # cuBLAS splits the long sum only in unbatched products
                for index, rows in enumerate(product_rows):
                    grad_product = grad_products[:, direction, rows]
                    torch.mm(grad_product.T, operands[:, direction, index], out=grad_weight[direction, rows])
        return grad_weight


def _get_layout_arguments(layout: PackedLayout, device: torch.device) -> dict[str, object]:
    if layout.is_dense:
        lengths = offsets = torch.empty(1, dtype=torch.int64, device=device)  # never read
    else:
        lengths = layout.get_lengths(device)
        offsets = layout.device_offsets if isinstance(layout, StaticLayout) else to_device(layout.offsets, device)
    dense_length = layout.max_length if layout.is_dense else 0
    return {"lengths": lengths, "offsets": offsets, "dense_length": dense_length, "batch_size": layout.batch_size}

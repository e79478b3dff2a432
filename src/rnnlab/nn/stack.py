"""The weights of stacked layers of any cell, and their forward pass over packed sequences."""

import functools
from dataclasses import replace

import torch
from torch import Tensor

from rnnlab.backends import reference
from rnnlab.backends.base import Backend, LayerWeights, RecurrentStack, Stepper
from rnnlab.backends.packing import PackedLayout, TokenLookup
from rnnlab.cells import Cell, Initializer
from rnnlab.cells.dropout import add_dropout_mask, attach_mask, detach_mask


@functools.cache
def _get_weight_names(layer_count: int, bidirectional: bool) -> list[list[str]]:
    """Return torch.nn's names for the fields of each `LayerWeights`."""
    suffixes = ["", "_reverse"] if bidirectional else [""]
    return [
        [f"{field}_l{layer_index}{suffix}" for field in LayerWeights._fields]
        for layer_index in range(layer_count)
        for suffix in suffixes
    ]


def get_stack(module: "StackedCells | torch.nn.RNNBase", cell: Cell) -> RecurrentStack:
    """Return the current weights of `module`, which holds them under torch.nn's names."""
    weights = []
    for weight_ih, weight_hh, bias_ih, bias_hh, parameters in _get_weight_names(
        module.num_layers, module.bidirectional
    ):
        layer_weights = LayerWeights(
            weight_ih=getattr(module, weight_ih),
            weight_hh=getattr(module, weight_hh) if cell.recurrent_blocks else None,
            bias_ih=getattr(module, bias_ih) if module.bias else None,
            bias_hh=getattr(module, bias_hh) if module.bias and cell.recurrent_blocks else None,
            cell_parameters=getattr(module, parameters) if cell.parameter_rows else None,
        )
        weights.append(layer_weights)
    return RecurrentStack(cell, weights, 2 if module.bidirectional else 1, module.dropout if module.training else 0)


class StackedCells(torch.nn.Module):
    """Layers of `cell`, with torch.nn.GRU's attributes, weight names and initialization.

    `recurrent_dropout` drops the same units of a layer's output at every step of a sequence. With `residual`, each
    layer above the first adds its output to a running sum, and a LayerNorm of that sum is what is passed upward.
    """

    def __init__(
        self,
        cell: Cell,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        dropout: float = 0.0,
        bidirectional: bool = False,
        recurrent_dropout: float = 0.0,
        residual: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.cell = cell
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.bias = bias
        self.dropout = dropout
        self.bidirectional = bidirectional
        self.recurrent_dropout = recurrent_dropout
        self.residual = residual
        self.direction_count = 2 if bidirectional else 1
        self.output_size = self.direction_count * hidden_size

        gate_size = cell.gates * hidden_size
        recurrent_size = cell.recurrent_blocks * hidden_size
        for index, names in enumerate(_get_weight_names(num_layers, bidirectional)):
            shapes = [
                (gate_size, input_size if index < self.direction_count else self.output_size),
                (recurrent_size, hidden_size),
                (gate_size if bias else 0,),
                (recurrent_size if bias else 0,),
                (cell.parameter_rows, hidden_size),
            ]
            for name, shape in zip(names, shapes, strict=True):
                if shape[0]:
                    self.register_parameter(name, torch.nn.Parameter(torch.empty(shape, device=device, dtype=dtype)))
        if residual:
            norms = [torch.nn.LayerNorm(self.output_size, device=device, dtype=dtype) for _ in range(num_layers)]
            self.norms = torch.nn.ModuleList(norms)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Initialize the matrices and biases as torch.nn does, then apply the cell's own initial values."""
        bound = self.hidden_size**-0.5
        for weights in self.get_stack().weights:
            for tensor in (weights.weight_ih, weights.weight_hh, weights.bias_ih, weights.bias_hh):
                if tensor is not None:
                    tensor.uniform_(-bound, bound)
            if weights.bias_ih is not None:
                self.add_gate_biases(weights.bias_ih)
            if weights.cell_parameters is not None:
                for row, initializer in zip(weights.cell_parameters, self.cell.initializers, strict=True):
                    _initialize_row(row, initializer)

    def add_gate_biases(self, bias_ih: Tensor) -> None:
        """Add `cell.gate_biases` to `bias_ih`, (gates * hidden_size,), in place."""
        bias_ih.view(self.cell.gates, -1).add_(bias_ih.new_tensor(self.cell.gate_biases)[:, None])

    def get_stack(self) -> RecurrentStack:
        """Return the current weights."""
        return get_stack(self, self.cell)

    def create_initial_state(self, batch_size: int) -> Tensor:
        """Return `cell.initial_state` as (num_layers * direction_count, states, batch_size, hidden_size)."""
        shape = (self.num_layers * self.direction_count, batch_size, self.hidden_size)
        weight = self.get_stack().weights[0].weight_ih
        return torch.stack([weight.new_full(shape, value) for value in self.cell.initial_state], 1)

    @property
    def is_output_in_state(self) -> bool:
        """Return whether the top layer's first state is the output, with no mask or residual applied to it."""
        return not self.residual and not (self.training and self.recurrent_dropout)

    def run_packed(
        self,
        backend: Backend,
        inputs: Tensor | TokenLookup,
        layout: PackedLayout,
        state: Tensor | None = None,
        return_outputs: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """Run all layers on `backend`. The other arguments and the results are those of `Backend.run_recurrent`."""
        stack = self.get_stack()
        is_masked = self.training and self.recurrent_dropout > 0
        if state is None and (is_masked or any(self.cell.initial_state)):
            state = self.create_initial_state(layout.batch_size)
        if state is not None and is_masked:
            stack = replace(stack, cell=add_dropout_mask(self.cell))
            state = attach_mask(
                state, torch.nn.functional.dropout(torch.ones_like(state[:, :1]), self.recurrent_dropout)
            )
        if self.residual:
            outputs, state = self._run_residual(backend, stack, inputs, layout, state)
        else:
            outputs, state = backend.run_recurrent(stack, inputs, layout, state, return_outputs)
        return outputs, detach_mask(state) if is_masked else state

    def _run_residual(
        self,
        backend: Backend,
        stack: RecurrentStack,
        inputs: Tensor | TokenLookup,
        layout: PackedLayout,
        state: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        total: Tensor | None = None
        norms = iter(self.norms)

        def run_layer(
            layer: RecurrentStack, inputs: Tensor | TokenLookup, layout: PackedLayout, state: Tensor | None
        ) -> tuple[Tensor, Tensor]:
            nonlocal total
            outputs, final_state = backend.run_recurrent(layer, inputs, layout, state)
            total = outputs if total is None else total + outputs
            return next(norms)(total), final_state

        def apply_dropout(outputs: Tensor, layer_index: int) -> Tensor:
            return backend.dropout(outputs, stack.dropout)

        return reference.run_stack(stack, inputs, layout, state, apply_dropout, run_layer)

    def create_stepper(self, backend: Backend, lookup: TokenLookup, state: Tensor) -> Stepper:
        """Return `Backend.create_stepper` for these layers."""
        if self.residual:
            return reference.create_stepper(functools.partial(self.run_packed, backend), lookup, state)
        return backend.create_stepper(self.get_stack(), lookup, state)


def _initialize_row(row: Tensor, initializer: Initializer) -> None:
    if callable(initializer):
        result = initializer(row)
        if isinstance(result, Tensor):  # an initializer such as torch.randn_like returns the values
            row.copy_(result)
    else:
        row.fill_(initializer)

"""A model's recurrent layers. Every backend runs the same weights, stored under torch.nn's names."""

import torch
from torch import Tensor

from rnnlab import cells
from rnnlab.backends.base import Backend, LayerWeights, RecurrentStack
from rnnlab.backends.packing import PackedLayout, TokenLookup
from rnnlab.cells.registry import load_cell
from rnnlab.config.schema import ModelConfig
from rnnlab.models.layers import BackendModule
from rnnlab.nn.stack import StackedCells


class RecurrentLayers(BackendModule):
    """The layers that `config` describes. Their state is (layers * direction_count, cell.states, batch, hidden)."""

    def __init__(self, config: ModelConfig, input_size: int) -> None:
        super().__init__()
        self.cell = load_cell(config.cell, config.hidden)
        self.layers = StackedCells(
            self.cell,
            input_size,
            config.hidden,
            config.layers,
            dropout=config.dropout if config.layers > 1 else 0,
            bidirectional=config.bidirectional,
            recurrent_dropout=config.recurrent_dropout,
            residual=config.residual and config.layers > 1,
        )
        self.direction_count = self.layers.direction_count
        self.output_size = self.layers.output_size
        for weights in self.get_stack().weights:
            self._initialize_weights(weights, config)

    @torch.no_grad()
    def _initialize_weights(self, weights: LayerWeights, config: ModelConfig) -> None:
        assert weights.bias_ih is not None
        if config.init == "orthogonal":
            torch.nn.init.xavier_uniform_(weights.weight_ih)
            self.layers.add_gate_biases(weights.bias_ih.zero_())
            if weights.weight_hh is not None and weights.bias_hh is not None:
                weights.bias_hh.zero_()
                for block in weights.weight_hh.split(config.hidden):
                    torch.nn.init.orthogonal_(block)
        if self.cell is cells.lstm:
            weights.bias_ih[: 2 * config.hidden] += config.gate_bias

    def set_backend(self, backend: Backend) -> None:
        super().set_backend(backend)
        backend.prepare_weights(self.get_stack())

    def get_stack(self) -> RecurrentStack:
        """Return the current weights."""
        return self.layers.get_stack()

    def forward(
        self,
        inputs: Tensor | TokenLookup,
        layout: PackedLayout,
        state: Tensor | None = None,
        return_outputs: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """Return the outputs, (token_count, output_size), and the final state.

        Without `return_outputs`, the outputs are only valid as an argument of `get_final_output`.
        """
        return_outputs = return_outputs or not self.layers.is_output_in_state
        return self.layers.run_packed(self.backend, inputs, layout, state, return_outputs)

    def get_final_output(self, outputs: Tensor, state: Tensor, layout: PackedLayout) -> Tensor:
        """Return the output at the last step of each direction, (batch, output_size), from the results of `forward`."""
        if self.layers.is_output_in_state:
            return state[-1, 0] if self.direction_count == 1 else state[-2:, 0].transpose(0, 1).flatten(1)
        padded = layout.pad(outputs)
        rows = torch.arange(layout.batch_size, device=outputs.device)
        last_outputs = padded[layout.get_lengths(outputs.device) - 1, rows]
        hidden_size = self.layers.hidden_size
        return torch.cat([last_outputs[:, :hidden_size], padded[0, :, hidden_size:]], 1)

"""The model of every kind but transduce: embedding → recurrent layers → pooling → head."""

import torch
from torch import Tensor

from rnnlab.backends.base import Stepper
from rnnlab.backends.packing import PackedLayout, TokenLookup
from rnnlab.config.schema import ModelConfig
from rnnlab.models.base import RecurrentModel
from rnnlab.models.convolutions import ConvolutionalEmbedding
from rnnlab.models.embeddings import FeatureEmbedding, TokenEmbedding
from rnnlab.models.heads import create_head
from rnnlab.models.recurrent import RecurrentLayers


class SequenceModel(RecurrentModel):
    """Gives one row of outputs for each sequence if it is `pooled`, and otherwise one for each token."""

    def __init__(
        self, config: ModelConfig, embedding: TokenEmbedding | FeatureEmbedding, output_size: int, pooled: bool
    ) -> None:
        super().__init__()
        self.pooling = config.pooling if pooled else None
        self.input = embedding
        self.recurrent = RecurrentLayers(config, embedding.output_size)
        feature_count = self.recurrent.output_size * (2 if self.pooling == "mean_max" else 1)
        self.head = create_head(config, feature_count, output_size, embedding)

    def forward(self, inputs: Tensor, layout: PackedLayout, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the outputs, (batch or token_count, output_size), and the final recurrent state."""
        features, state = self.encode(inputs, layout, state)
        return self.head(features), state

    def encode(self, inputs: Tensor, layout: PackedLayout, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the input of the head, and the final recurrent state."""
        if isinstance(self.input, ConvolutionalEmbedding):
            features, layout = self.input.embed(inputs, layout)
        else:
            features = self.input(inputs)
        outputs, final_state = self.recurrent(features, layout, state, self.pooling != "last")
        if self.pooling is None:
            return outputs, final_state
        if self.pooling == "last":
            return self.recurrent.get_final_output(outputs, final_state, layout), final_state
        return self.backend.pool(outputs, layout, self.pooling), final_state

    def create_stepper(self, state: Tensor) -> Stepper:
        """Return a function from the next token of one sequence to the input of the head, starting at `state`."""
        assert isinstance(self.input, TokenEmbedding)
        table = None if self.input.embedding is None else self.input.embedding.weight
        lookup = TokenLookup(torch.empty(0), self.input.vocabulary_size, table)
        return self.recurrent.layers.create_stepper(self.backend, lookup, state)

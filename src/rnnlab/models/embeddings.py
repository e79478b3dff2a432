"""The input of the first recurrent layer: one-hot tokens, embeddings, or numeric features."""

import torch
from torch import Tensor

from rnnlab.backends.base import Backend
from rnnlab.backends.packing import TokenLookup
from rnnlab.config.schema import ModelConfig
from rnnlab.models.layers import BackendModule, Dropout, Linear

_MAX_DENSE_TABLE_SIZE = 2_000_000  # values; above this, a step on a CPU updates only the rows that it read
_MAX_SAMPLE_ROWS = 100_003  # a prime, so that the sample doesn't fall in step with a period in the data
_MIN_STD = 1e-20


class TokenEmbedding(BackendModule):
    """Maps token ids to embeddings of size `config.embedding`, or to one-hot vectors if that is 0."""

    def __init__(self, config: ModelConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.vocabulary_size = vocabulary_size
        self.output_size = config.embedding or vocabulary_size
        self.dropout_rate = config.input_dropout
        self.embedding: torch.nn.Embedding | None = None
        if config.embedding:
            is_sparse = vocabulary_size * config.embedding > _MAX_DENSE_TABLE_SIZE
            self.embedding = torch.nn.Embedding(vocabulary_size, config.embedding, sparse=is_sparse)
            if config.init == "orthogonal":
                torch.nn.init.uniform_(self.embedding.weight, -0.05, 0.05)

    def set_backend(self, backend: Backend) -> None:
        super().set_backend(backend)
        if self.embedding is not None and not self.embedding.weight.is_cpu:
            self.embedding.sparse = False

    def forward(self, ids: Tensor) -> Tensor | TokenLookup:
        """Embed `ids`: (token_count,), or (token_count, features), whose embeddings are summed."""
        if self.embedding is None:
            return TokenLookup(ids, self.vocabulary_size)
        dropout = self.dropout_rate if self.training else 0
        return self.backend.embed(self.embedding.weight, ids, sparse=self.embedding.sparse, dropout=dropout)


class FeatureEmbedding(torch.nn.Module):
    """Standardizes numeric features, and projects them if `config.embedding` is above 0."""

    center: Tensor
    scale: Tensor

    def __init__(self, config: ModelConfig, feature_count: int) -> None:
        super().__init__()
        self.output_size = config.embedding or feature_count
        self.register_buffer("center", torch.zeros(feature_count))
        self.register_buffer("scale", torch.ones(feature_count))
        self.projection = Linear(feature_count, config.embedding) if config.embedding else None
        self.dropout = Dropout(config.input_dropout)

    def fit(self, values: Tensor) -> None:
        """Set `center` and `scale` from `values`, (token_count, feature_count).

        Pixels share one scale, so that a border that is nearly always blank isn't amplified.
        """
        sample_size = min(len(values), _MAX_SAMPLE_ROWS)
        sample = values[torch.linspace(0, len(values) - 1, sample_size, dtype=torch.float64).long()].cpu().double()
        if values.dtype == torch.uint8:
            sample = sample.reshape(-1, 1)
        std = sample.std(0, correction=0)
        self.center[:] = sample.mean(0)
        self.scale[:] = 1 / torch.where(std > _MIN_STD, std, 1)

    def forward(self, values: Tensor) -> Tensor:
        """Map (token_count, feature_count) to (token_count, output_size)."""
        features = (values.float() - self.center) * self.scale
        if self.projection is not None:
            features = self.projection(features).relu()
        outputs: Tensor = self.dropout(features)
        return outputs

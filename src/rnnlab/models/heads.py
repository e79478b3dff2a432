"""The output head, which maps the recurrent layers' output to logits or values."""

import torch
from torch import Tensor

from rnnlab.config.schema import ModelConfig
from rnnlab.errors import InputError
from rnnlab.models.embeddings import TokenEmbedding
from rnnlab.models.layers import Dropout, Linear

_TIED_INIT_BOUND = 0.1  # an embedding's default of unit variance would saturate the softmax


class TiedLinear(Linear):
    """An output layer whose weight is that of `embedding` (Press and Wolf, 2017). It owns only its bias."""

    def __init__(self, embedding: torch.nn.Embedding) -> None:
        torch.nn.Module.__init__(self)
        self.in_features = embedding.embedding_dim
        self.out_features = embedding.num_embeddings
        self.bias = torch.nn.Parameter(torch.zeros(self.out_features))
        self._embedding = (embedding,)  # not a submodule, so that a checkpoint stores the weight once
        embedding.sparse = False
        torch.nn.init.uniform_(embedding.weight, -_TIED_INIT_BOUND, _TIED_INIT_BOUND)

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        return self._embedding[0].weight


def create_head(
    config: ModelConfig, input_size: int, output_size: int, embedding: torch.nn.Module | None = None
) -> torch.nn.Sequential:
    """Return the modules that `config.head` names, from (rows, input_size) to (rows, output_size).

    `embedding` embeds the output tokens, and is used if `config.tie_embeddings` is set.
    """
    head = torch.nn.Sequential()
    if config.dropout:
        head.add_module("dropout", Dropout(config.dropout))
    if config.head == "none":
        if input_size != output_size:
            raise InputError(
                f"With model.head=none the state is the output, so it must be {output_size} wide, and it is "
                f"{input_size}. Change model.hidden, or use model.head=linear."
            )
        return head
    if config.head == "mlp":
        head.add_module("norm", torch.nn.LayerNorm(input_size))
        head.add_module("hidden", Linear(input_size, config.hidden))
        head.add_module("relu", torch.nn.ReLU())
        input_size = config.hidden
    if not config.tie_embeddings:
        head.add_module("output", Linear(input_size, output_size))
        return head
    assert isinstance(embedding, TokenEmbedding) and embedding.embedding is not None
    if input_size != embedding.output_size:
        head.add_module("projection", Linear(input_size, embedding.output_size))
    head.add_module("output", TiedLinear(embedding.embedding))
    return head

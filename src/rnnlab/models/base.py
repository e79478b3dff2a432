"""What all models have in common."""

import torch

from rnnlab.models.embeddings import FeatureEmbedding, TokenEmbedding
from rnnlab.models.layers import BackendModule
from rnnlab.models.recurrent import RecurrentLayers


class RecurrentModel(BackendModule):
    """A model that reads its input through `input` and `recurrent`, and ends in `head`."""

    input: TokenEmbedding | FeatureEmbedding
    recurrent: RecurrentLayers
    head: torch.nn.Sequential

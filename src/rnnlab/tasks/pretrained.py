"""Initialize a model from the static token embeddings of `model.pretrained`."""

import torch
from torch import Tensor
from torch.nn import functional

from rnnlab.data.preprocessing.subwords import SubwordTokenizer
from rnnlab.data.preprocessing.text import TextEncoder
from rnnlab.data.readers.pretrained import read_token_vectors
from rnnlab.errors import InputError
from rnnlab.models.classifier import Classifier

_EMBEDDING_STD = 0.5  # large beside a step of the optimizer, so that seen and unseen tokens stay comparable


def load_pretrained_vectors(model: torch.nn.Module, encoder: TextEncoder, name: str) -> None:
    """Give the SVM the vectors of the model `name`, and start the embedding from their principal components."""
    vectors = _read_vocabulary_vectors(encoder, name)
    if isinstance(model, Classifier) and model.ngrams:
        model.ngrams.vectors = (vectors / vectors.abs().max().clamp(min=1e-12)).half()
    embedding = model.get_parameter("input.embedding.weight").data
    directions = functional.normalize(vectors)  # a vector's norm is its token's weight in a mean
    components = torch.linalg.eigh(directions.t() @ directions).eigenvectors.flip(1)[:, : embedding.shape[1]]
    projected = directions @ components
    embedding[: len(projected), : projected.shape[1]] = projected * (_EMBEDDING_STD / projected.std().clamp(min=1e-12))


def _read_vocabulary_vectors(encoder: TextEncoder, name: str) -> Tensor:
    """Return a vector for each token of `encoder`: zero for rnnlab's own special tokens."""
    assert isinstance(encoder.tokenizer, SubwordTokenizer)
    token_ids = encoder.tokenizer.get_token_ids()
    table = read_token_vectors(name)
    if max(token_ids.values()) >= len(table):
        raise InputError(
            f"model.pretrained={name} has {len(table):,} vectors, and its tokenizer has ids up to "
            f"{max(token_ids.values()):,}. Use the tokenizer that belongs to those vectors."
        )
    vectors = functional.pad(table, (0, 0, 0, 1))[[token_ids.get(token, -1) for token in encoder.vocabulary]]
    vectors[0] = 0  # an unknown token says nothing about a text
    return vectors

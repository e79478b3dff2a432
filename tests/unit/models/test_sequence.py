"""`SequenceModel` with tied embeddings, residual layers and recurrent dropout."""

import copy

import pytest
import torch

from rnnlab.backends.packing import PackedLayout
from rnnlab.backends.registry import get_backend
from rnnlab.config.schema import ModelConfig
from rnnlab.models.embeddings import TokenEmbedding
from rnnlab.models.layers import prepare_model
from rnnlab.models.sequence import SequenceModel
from tests.helpers.recurrent import create_layout

VOCABULARY_SIZE = 13


def create_model(pooled=False, **options):
    config = ModelConfig(**{"cell": "gru", "hidden": 8, "embedding": 8, **options})
    model = SequenceModel(config, TokenEmbedding(config, VOCABULARY_SIZE), VOCABULARY_SIZE, pooled)
    prepare_model(model, torch.device("cpu"), get_backend("fused"))
    return model


@pytest.mark.parametrize("hidden_size", [8, 10])
def test_tied_head_trains_the_embedding_and_stores_it_once(hidden_size):
    model = copy.deepcopy(create_model(tie_embeddings=True, hidden=hidden_size))
    table = model.input.embedding.weight
    assert model.head.output.weight is table
    assert [name for name, tensor in model.state_dict().items() if tensor.shape == table.shape] == [
        "input.embedding.weight"
    ]
    logits, _ = model(torch.zeros(3, dtype=torch.int64), PackedLayout.dense(3, 1))
    logits[:, 5].sum().backward()
    assert table.grad.abs().sum(1).nonzero().flatten().tolist() == [0, 5]


@pytest.mark.parametrize("options", [{}, {"residual": True}, {"recurrent_dropout": 0.5}])
def test_last_pooling_reads_the_output_at_each_direction_end(options):
    model = create_model(pooled=True, layers=2, bidirectional=True, **options)
    layout = create_layout([5, 2])
    ids = torch.randint(VOCABULARY_SIZE, (7,))
    torch.manual_seed(0)
    outputs = layout.pad(model.recurrent(model.input(ids), layout)[0])
    torch.manual_seed(0)
    actual, _ = model.encode(ids, layout)
    torch.testing.assert_close(actual, torch.cat([outputs[[4, 1], [0, 1], :8], outputs[0, :, 8:]], 1))


@torch.no_grad()
def test_stepper_matches_the_whole_sequence_with_residual_layers():
    model = create_model(layers=3, residual=True, recurrent_dropout=0.5).eval()
    ids = torch.randint(VOCABULARY_SIZE, (6,))
    step = model.create_stepper(model.recurrent.layers.create_initial_state(1))
    actual = torch.cat([step(token) for token in ids.tolist()])
    torch.testing.assert_close(actual, model.encode(ids, PackedLayout.dense(6, 1))[0])

"""The ten workloads, and a whole training step on each in rnnlab and in tuned plain PyTorch."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence

GATE_COUNTS = {"tanh": 1, "relu": 1, "gru": 3, "lstm": 4}


@dataclass
class Workload:
    name: str
    cell: str
    layer_count: int
    hidden_size: int
    batch_size: int
    length: int  # 0 is ragged, as news titles are
    class_count: int
    feature_count: int = 0
    vocabulary_size: int = 0
    embedding_size: int = 0
    bidirectional: bool = False
    is_token_level: bool = False

    def generate_batch(self):
        """Return padded inputs (length, batch, ...), descending lengths, and targets. Tokens follow Zipf's law."""
        rng = np.random.default_rng(0)
        title_lengths = np.sort(rng.normal(22, 7, self.batch_size).clip(4, 50).astype(np.int64))[::-1].copy()
        lengths = np.full(self.batch_size, self.length, np.int64) if self.length else title_lengths
        shape = (lengths[0], self.batch_size)
        if self.feature_count:
            inputs = rng.normal(size=(*shape, self.feature_count)).astype(np.float32)
        else:
            frequencies = 1 / np.arange(3, self.vocabulary_size + 3)
            inputs = rng.choice(self.vocabulary_size, shape, p=frequencies / frequencies.sum()).astype(np.int64)
        target_count = math.prod(shape) if self.is_token_level else self.batch_size
        return inputs, lengths, rng.integers(self.class_count, size=target_count)

    @property
    def input_size(self):
        return self.feature_count or self.embedding_size or self.vocabulary_size

    @property
    def direction_count(self):
        return 2 if self.bidirectional else 1

    @property
    def flop_count(self):
        """Count the products that no engine can skip: those with the state, with features, and between layers."""
        depth = self.hidden_size * (2 * self.layer_count - 1) * 3 + self.feature_count * 2
        token_count = self.generate_batch()[1].sum()
        return 2 * token_count * GATE_COUNTS[self.cell] * self.hidden_size * self.direction_count * depth

    @property
    def torch_layouts(self):
        """Return how PyTorch may take the batch. Padding would change what a reverse direction reads."""
        if self.length:
            return ["padded"]
        return ["packed"] if self.bidirectional else ["packed", "padded"]


_NEWS = {"vocabulary_size": 4000, "embedding_size": 128, "bidirectional": True}
WORKLOADS = [
    Workload("image, ReLU", "relu", 2, 128, 64, 28, 10, feature_count=28),
    Workload("image, GRU", "gru", 2, 128, 64, 28, 10, feature_count=28),
    Workload("image, LSTM", "lstm", 2, 128, 64, 28, 10, feature_count=28),
    Workload("news, one-hot", "relu", 2, 128, 128, 0, 15, vocabulary_size=2000),
    Workload("news, BiLSTM", "lstm", 1, 128, 128, 0, 15, **_NEWS),
    Workload("news, BiGRU", "gru", 1, 128, 128, 0, 15, **_NEWS),
    Workload("IMDB, tanh", "tanh", 2, 64, 128, 80, 2, vocabulary_size=10000, embedding_size=100),
    Workload("characters", "lstm", 2, 256, 32, 64, 65, vocabulary_size=65, embedding_size=64, is_token_level=True),
    Workload("counting", "lstm", 1, 8, 16, 40, 4, vocabulary_size=4, embedding_size=8, is_token_level=True),
    Workload("image by pixel", "gru", 1, 64, 32, 784, 10, feature_count=1),
]


class TorchModel(torch.nn.Module):
    """The model of `workload` on torch.nn. Every candidate starts from its weights."""

    def __init__(self, workload):
        super().__init__()
        torch.manual_seed(0)
        self.workload = workload
        self.embedding = None
        if workload.embedding_size:
            self.embedding = torch.nn.Embedding(workload.vocabulary_size, workload.embedding_size)
        layer_class = {"gru": torch.nn.GRU, "lstm": torch.nn.LSTM}.get(workload.cell, torch.nn.RNN)
        options = {"nonlinearity": workload.cell} if layer_class is torch.nn.RNN else {}
        sizes = (workload.input_size, workload.hidden_size, workload.layer_count)
        self.layers = layer_class(*sizes, bidirectional=workload.bidirectional, **options)
        self.head = torch.nn.Linear(workload.hidden_size * workload.direction_count, workload.class_count)

    def embed(self, inputs):
        if self.embedding:
            return self.embedding(inputs)
        if self.workload.feature_count:
            return inputs
        one_hot = inputs.new_zeros((*inputs.shape, self.workload.input_size), dtype=torch.float32)
        return one_hot.scatter_(-1, inputs[..., None], 1)

    def forward(self, inputs, lengths):
        workload = self.workload
        if not isinstance(inputs, torch.Tensor):
            state = self.layers(inputs._replace(data=self.embed(inputs.data)))[1]
            state = state[0] if workload.cell == "lstm" else state
            return self.head(torch.cat(list(state[-workload.direction_count :]), 1))
        outputs = self.layers(self.embed(inputs))[0]
        if workload.is_token_level:
            return self.head(outputs.flatten(0, 1))
        return self.head(outputs[-1] if workload.length else outputs[lengths - 1, torch.arange(len(lengths))])


def create_torch_step(workload, layout, device="cpu"):
    """Return a function that takes one step in plain PyTorch, and returns its loss."""
    model = TorchModel(workload).to(device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    inputs, lengths, targets = map(torch.from_numpy, workload.generate_batch())
    inputs = (pack_padded_sequence(inputs, lengths) if layout == "packed" else inputs).to(device)
    targets = targets.to(device)

    def step():
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(inputs, lengths), targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        return loss.detach()

    return step


def create_rnnlab_step(workload, device="cpu", engine="auto", precision="fp32"):
    """Return a function that takes one step with the backend's `TrainStep`, and returns its loss."""
    # Imported here, so that the `memory` section's PyTorch process doesn't load rnnlab.
    from rnnlab.backends.packing import PackedLayout
    from rnnlab.backends.registry import select_backend
    from rnnlab.config.schema import ModelConfig, TrainerConfig
    from rnnlab.data.datasets import Batch
    from rnnlab.metrics.losses import CrossEntropyLoss
    from rnnlab.models.embeddings import FeatureEmbedding, TokenEmbedding
    from rnnlab.models.layers import prepare_model
    from rnnlab.models.sequence import SequenceModel

    config = ModelConfig(
        cell=workload.cell,
        hidden=workload.hidden_size,
        layers=workload.layer_count,
        bidirectional=workload.bidirectional,
        embedding=workload.embedding_size,
        engine=engine,
    )
    if workload.feature_count:
        embedding = FeatureEmbedding(config, workload.feature_count)
    else:
        embedding = TokenEmbedding(config, workload.vocabulary_size)
    model = SequenceModel(config, embedding, workload.class_count, pooled=not workload.is_token_level)
    for parameter, initial_value in zip(model.parameters(), TorchModel(workload).parameters(), strict=True):
        parameter.data.copy_(initial_value)
    backend = select_backend(config, torch.device(device))
    prepare_model(model, torch.device(device), backend)
    loss = CrossEntropyLoss()

    def compute_loss(model, batch, state):
        return loss(model(batch.inputs, batch.layout, state)[0], batch.targets)

    train_step = backend.create_train_step(model, compute_loss, TrainerConfig(precision=precision), capturable=True)
    inputs, lengths, targets = workload.generate_batch()
    layout = PackedLayout.from_lengths(lengths)
    inputs = layout.unpad(torch.from_numpy(inputs)).to(device)
    batch = Batch(np.arange(workload.batch_size), inputs, layout, torch.from_numpy(targets).to(device))
    step_numbers = itertools.count(1)
    return lambda: train_step(batch, None, lr=0.001, step=next(step_numbers)).loss

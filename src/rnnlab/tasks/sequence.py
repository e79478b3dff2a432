"""What every kind shares that encodes its inputs as sequences of tokens or feature vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import torch

from rnnlab.config.schema import TaskConfig
from rnnlab.config.scopes import InputType
from rnnlab.data.datasets import Dataset, RaggedArray
from rnnlab.data.examples import Examples, Inputs
from rnnlab.data.preprocessing.base import Preprocessor
from rnnlab.data.preprocessing.encoders import Encoder
from rnnlab.data.preprocessing.text import TextEncoder
from rnnlab.metrics.losses import Loss
from rnnlab.metrics.specs import MetricSpec
from rnnlab.models.convolutions import ConvolutionalEmbedding
from rnnlab.models.embeddings import FeatureEmbedding, TokenEmbedding
from rnnlab.tasks.base import ModelT, Task, get_device
from rnnlab.tasks.results import Metrics
from rnnlab.tasks.targets.base import Target
from rnnlab.utils.typing import JsonObject


@dataclass(frozen=True)
class SequencePreprocessor(Preprocessor):
    """An encoder for the inputs, and a target."""

    encoder: Encoder
    target: Target

    def to_dict(self) -> JsonObject:
        return {**super().to_dict(), "input": self.encoder.to_dict(), **self.target.to_dict()}

    @property
    def input_type(self) -> InputType:
        return self.encoder.input_type

    def transform(self, examples: Examples) -> Dataset:
        return self.create_dataset(examples, self.encoder.transform(examples.input_sequence))

    def create_dataset(self, examples: Examples, inputs: RaggedArray) -> Dataset:
        """Return the dataset of `examples`, whose `inputs` are already encoded."""
        return Dataset(examples, inputs, self.target.encode(examples, inputs))

    def transform_inputs(self, inputs: Sequence[object]) -> Dataset:
        return Dataset(Examples(cast(Inputs, inputs), ()), self.encoder.transform(inputs))

    def resolve_config(self, config: TaskConfig) -> TaskConfig:
        if not isinstance(self.encoder, TextEncoder):
            return config
        return replace(config, tokens="char" if self.encoder.tokenizer.unit == "char" else "word")

    def describe(self, train: Examples) -> str:
        return self.encoder.describe(train.inputs[0])


class SequenceTask(Task[ModelT]):
    """A task whose output size, loss and primary metric are those of its target."""

    preprocessor: SequencePreprocessor

    @property
    def input_size(self) -> int:
        return self.preprocessor.encoder.input_size

    @property
    def primary_metric(self) -> MetricSpec:
        return self.preprocessor.target.primary_metric

    @cached_property
    def loss(self) -> Loss | None:
        return self.preprocessor.target.create_loss(self.config)

    @property
    def supports_graph_capture(self) -> bool:
        """The convolutions compute their layouts on the host."""
        return super().supports_graph_capture and not self._has_convolutions

    @property
    def _has_convolutions(self) -> bool:
        return bool(self.config.model.convolutions) and self.input_type in ("numeric", "audio")

    def build_input_layer(self, is_pooled: bool = True) -> TokenEmbedding | FeatureEmbedding:
        """Return the layer that maps encoded inputs to vectors, for a model that `is_pooled` or outputs each step."""
        config = self.config.model
        if self._has_convolutions:
            return ConvolutionalEmbedding(config, self.input_size, is_causal=not (is_pooled or config.bidirectional))
        layer_class = TokenEmbedding if self.input_type == "text" else FeatureEmbedding
        return layer_class(config, self.input_size)

    def initialize_model(self, model: ModelT, train: Dataset, val: Dataset) -> None:
        if isinstance(model.input, FeatureEmbedding):
            model.input.fit(train.inputs.values)

    def compute_input_metrics(self, data: Dataset) -> Metrics:
        """Return the out-of-vocabulary rate of `data`, for a model that reads words."""
        encoder = self.preprocessor.encoder
        if isinstance(encoder, TextEncoder) and encoder.tokenizer.unit != "char":
            return {"oov_rate": encoder.compute_oov_rate(data.inputs.values)}
        return {}

    def encode_inputs(self, model: torch.nn.Module, inputs: Sequence[object]) -> Dataset:
        """Return the dataset of unlabeled `inputs`, with batches on the device of `model`."""
        return replace(self.preprocessor.transform_inputs(inputs), device=get_device(model))

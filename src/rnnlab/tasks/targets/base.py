"""The interface of a target."""

from abc import ABC, abstractmethod

from torch import Tensor

from rnnlab.config.schema import Config
from rnnlab.data.datasets import RaggedArray
from rnnlab.data.examples import Examples
from rnnlab.metrics.losses import CrossEntropyLoss, Loss
from rnnlab.metrics.specs import MetricSpec
from rnnlab.utils.typing import JsonObject


class Target(ABC):
    """A frozen description of the training targets. Each subclass also has `fit` and `from_dict`."""

    @abstractmethod
    def to_dict(self) -> JsonObject:
        """Return the keys that this target adds to the stored preprocessor."""

    @property
    @abstractmethod
    def output_size(self) -> int: ...

    @property
    @abstractmethod
    def primary_metric(self) -> MetricSpec: ...

    @abstractmethod
    def encode(self, examples: Examples, inputs: RaggedArray) -> Tensor | RaggedArray:
        """Return the targets of `examples`: one for each example, or one for each step of the encoded `inputs`."""

    def create_loss(self, config: Config) -> Loss:
        """Return the training loss."""
        return CrossEntropyLoss(config.trainer.label_smoothing)

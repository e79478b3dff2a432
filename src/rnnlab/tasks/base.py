"""The interface between a kind of task and the trainer, the predictor and the exporter."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor

from rnnlab.config.schema import Config
from rnnlab.config.scopes import InputType
from rnnlab.data.datasets import Batch, Dataset
from rnnlab.data.preprocessing.base import Preprocessor
from rnnlab.metrics.losses import Loss, LossOutput
from rnnlab.metrics.specs import MetricSpec
from rnnlab.tasks.loading import ExampleLoader
from rnnlab.tasks.results import Baseline, Prediction, Probe, Scores

ModelT = TypeVar("ModelT", bound=torch.nn.Module)

VALIDATION_LOSS = MetricSpec("loss", "min")


class Task(ABC, Generic[ModelT]):
    """Builds, trains and applies the model of one kind. It changes neither `config` nor `preprocessor`."""

    loader_class: ClassVar[type[ExampleLoader]] = ExampleLoader
    preprocessor_class: ClassVar[type[Preprocessor]]

    def __init__(self, config: Config, preprocessor: Preprocessor) -> None:
        self.config = config
        self.preprocessor = preprocessor

    @classmethod
    def create(cls, config: Config, preprocessor: Preprocessor) -> "AnyTask":
        """Return the task for `preprocessor`. A kind with several types of target chooses the class here."""
        return cls(config, preprocessor)

    @property
    def loader(self) -> ExampleLoader:
        """The loader that reads further files as the training data was read."""
        return self.loader_class(self.config.task, self.preprocessor.schema)

    @property
    def input_type(self) -> InputType:
        return self.preprocessor.input_type

    @property
    @abstractmethod
    def input_size(self) -> int:
        """The vocabulary size, or the number of features in a step."""

    @property
    @abstractmethod
    def primary_metric(self) -> MetricSpec: ...

    @property
    def metric_specs(self) -> tuple[MetricSpec, ...]:
        """The metrics that rank epochs and runs; each later one breaks ties."""
        return tuple(dict.fromkeys([self.primary_metric, VALIDATION_LOSS]))

    @property
    def loss(self) -> Loss | None:
        """The loss, if `compute_loss` only applies it to the outputs of a `SequenceModel`."""
        return None

    @property
    def supports_graph_capture(self) -> bool:
        """Whether `compute_loss` neither copies from the host nor synchronizes with it."""
        return self.loss is not None

    @abstractmethod
    def build_model(self) -> ModelT:
        """Return a model with random weights."""

    def initialize_model(self, model: ModelT, train: Dataset, val: Dataset) -> None:
        """Set the parts of a new `model` that are fitted directly on the data."""

    def count_parameters(self, model: ModelT) -> dict[str, int]:
        """Return the parameter count of each component of `model`."""
        return {"network": sum(parameter.numel() for parameter in model.parameters())}

    def compute_loss(self, model: torch.nn.Module, batch: Batch, state: Tensor | None) -> LossOutput:
        """Return the mean loss of `batch` from the recurrent `state`. `model` may be wrapped: only call it."""
        if self.loss is None:
            raise NotImplementedError(f"{type(self).__name__} must define `loss` or override `compute_loss`.")
        outputs, final_state = model(batch.inputs, batch.layout, state)
        return self.loss(outputs, batch.targets, final_state)

    def validate(self, model: ModelT, data: Dataset) -> Scores:
        """Fit whatever `model` calibrates on the validation split `data`, and evaluate it there."""
        return self.evaluate(model, data)

    @abstractmethod
    def evaluate(self, model: ModelT, data: Dataset) -> Scores:
        """Return the scores of `model` on `data`."""

    @abstractmethod
    def evaluate_baseline(self, data: Dataset) -> Baseline:
        """Return the scores of a naive predictor on `data`."""

    @abstractmethod
    def predict(self, model: ModelT, inputs: Sequence[object], batch_size: int | None) -> list[Prediction]:
        """Return one prediction for each of `inputs`."""

    @abstractmethod
    def probe(self, model: ModelT, input: object) -> Probe:
        """Return the step-by-step behavior of `model` on one `input`."""


AnyTask = Task[Any]


def get_device(model: torch.nn.Module) -> torch.device:
    """Return the device of `model`'s parameters."""
    return next(model.parameters()).device

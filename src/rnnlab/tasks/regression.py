"""Predict a number or a vector, for a sequence or for each of its steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rnnlab.backends.packing import IndexArray
from rnnlab.config.schema import Config
from rnnlab.data.datasets import Dataset
from rnnlab.data.preprocessing.base import Preprocessor, Splits, load_schema
from rnnlab.data.preprocessing.encoders import fit_encoder, load_encoder
from rnnlab.metrics.intervals import Interval, compute_ratio_interval
from rnnlab.models.sequence import SequenceModel
from rnnlab.reporting import regression_figures
from rnnlab.reporting.figures import Figure
from rnnlab.tasks.base import AnyTask
from rnnlab.tasks.results import Baseline, Prediction, Probe, Scores
from rnnlab.tasks.sequence import SequencePreprocessor
from rnnlab.tasks.sequence_level import SequenceLevelTask, describe_input
from rnnlab.tasks.targets.numbers import NumericTarget
from rnnlab.utils.typing import JsonObject


@dataclass(frozen=True)
class RegressionPreprocessor(SequencePreprocessor):
    target: NumericTarget

    @classmethod
    def fit_transform(cls, config: Config, splits: Splits) -> tuple[RegressionPreprocessor, Dataset]:
        target = NumericTarget.fit(splits.train.targets)
        encoder, inputs = fit_encoder(config, splits)
        preprocessor = cls(splits.schema, encoder, target)
        return preprocessor, preprocessor.create_dataset(splits.train, inputs)

    @classmethod
    def from_dict(cls, stored: JsonObject, config: Config) -> RegressionPreprocessor:
        return cls(load_schema(stored), load_encoder(stored["input"]), NumericTarget.from_dict(stored))


class RegressionTask(SequenceLevelTask[SequenceModel]):
    preprocessor_class = RegressionPreprocessor
    preprocessor: RegressionPreprocessor

    @classmethod
    def create(cls, config: Config, preprocessor: Preprocessor) -> AnyTask:
        assert isinstance(preprocessor, RegressionPreprocessor)
        return (StepRegressionTask if preprocessor.target.is_per_step else RegressionTask)(config, preprocessor)

    def build_model(self) -> SequenceModel:
        target = self.preprocessor.target
        is_pooled = not target.is_per_step
        return SequenceModel(self.config.model, self.build_input_layer(is_pooled), target.output_size, is_pooled)

    def count_rows(self, data: Dataset) -> IndexArray:
        """Return how many rows of `compute_all_outputs` belong to each example of `data`."""
        return np.ones(len(data), np.int64)

    def evaluate(self, model: SequenceModel, data: Dataset) -> Scores:
        target = self.preprocessor.target
        predictions = target.decode(self.compute_all_outputs(model, data))
        targets = target.get_values(data.examples)
        owners = np.repeat(np.arange(len(data)), self.count_rows(data))
        rows, columns = np.nonzero(~np.isnan(targets))

        def compute_confidence_interval() -> Interval | None:
            errors = (predictions - targets) / (target.std if target.primary_metric.name == "loss" else 1)
            sums = np.bincount(owners[rows], errors[rows, columns] ** 2, len(data))
            return compute_ratio_interval(sums, np.bincount(owners[rows], minlength=len(data)))

        def describe_value(index: int) -> str:
            owner = int(owners[rows[index]])
            step = f", step {rows[index] - owners.searchsorted(owner) + 1}" if target.is_per_step else ""
            output = f", output {columns[index] + 1}" if target.output_size > 1 else ""
            return describe_input(data.examples.texts, owner) + step + output

        def create_figures() -> list[Figure]:
            values = targets[rows, columns], predictions[rows, columns]
            return regression_figures.create_error_figures(*values, describe_value)

        metrics = {**target.compute_metrics(predictions, targets), **self.compute_input_metrics(data)}
        return Scores(
            {"examples": len(data), **metrics}, create_figures, compute_confidence_interval=compute_confidence_interval
        )

    def evaluate_baseline(self, data: Dataset) -> Baseline:
        target = self.preprocessor.target
        return target.evaluate_baseline(target.get_values(data.examples))

    def predict(self, model: SequenceModel, inputs: Sequence[object], batch_size: int | None) -> list[Prediction]:
        target = self.preprocessor.target
        data = self.encode_inputs(model, inputs)
        values = target.squeeze(target.decode(self.compute_all_outputs(model, data, batch_size)))
        if target.is_per_step:
            return [{"prediction": steps.tolist()} for steps in np.split(values, data.inputs.lengths.cumsum()[:-1])]
        return [{"prediction": value} for value in values.tolist()]

    def create_prefix_figures(self, outputs: Tensor, lengths: list[int], tokens: list[str]) -> list[Figure]:
        """Show the first of the target's values."""
        predictions = self.preprocessor.target.decode(outputs)[:, 0].tolist()
        return regression_figures.create_prefix_figures(predictions, lengths, tokens)


class StepRegressionTask(RegressionTask):
    """The outputs have a row for each step."""

    def count_rows(self, data: Dataset) -> IndexArray:
        return data.inputs.lengths

    def compute_all_outputs(self, model: SequenceModel, data: Dataset, batch_size: int | None = None) -> Tensor:
        outputs = torch.empty(data.token_count, self.preprocessor.target.output_size)
        for batch in data.iterate_batches(batch_size):
            indices = data.get_step_indices(batch)
            outputs[indices] = self.compute_outputs(model, batch).float().cpu()
        return outputs

    def probe(self, model: SequenceModel, input: object) -> Probe:
        batch = next(self.encode_inputs(model, [input]).iterate_batches())
        step_names = self.preprocessor.encoder.get_step_names(input)
        with torch.no_grad():
            outputs = self.compute_outputs(model, batch).cpu()
        figures = self.create_prefix_figures(outputs, list(range(1, len(step_names) + 1)), step_names)
        return Probe(step_names, figures, lambda: self.compute_outputs(model, batch)[-1, 0])

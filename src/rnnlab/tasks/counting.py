"""A language model of `3 0…0 1…1 2`, with n zeros and n ones, scored by the largest n that it counts to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from rnnlab.config.schema import Config, FileConfig, TaskConfig
from rnnlab.data.datasets import Dataset
from rnnlab.data.examples import SPLITS, Examples, RawSplits
from rnnlab.data.preprocessing.base import Splits
from rnnlab.data.preprocessing.encoders import fit_text_encoder
from rnnlab.data.preprocessing.text import require_text
from rnnlab.data.readers.source import DataSource
from rnnlab.errors import InputError
from rnnlab.metrics.specs import MetricSpec
from rnnlab.models.sequence import SequenceModel
from rnnlab.reporting.counting_figures import CountingResult, create_counting_figures
from rnnlab.reporting.figures import Figure
from rnnlab.tasks.language import LanguageModelingTask, LanguagePreprocessor
from rnnlab.tasks.loading import ExampleLoader
from rnnlab.tasks.results import Baseline, Scores
from rnnlab.tasks.targets.next_token import NextTokenTarget

_START_TOKEN = "3"


class CountingLoader(ExampleLoader):
    def read_file(self, source: DataSource, options: FileConfig) -> Examples:
        raise InputError("The counting task generates its own data. Score it further with task.test_max=N.")

    def complete_splits(self, splits: RawSplits) -> dict[str, Examples]:
        return {name: getattr(splits, name) for name in SPLITS}


@dataclass(frozen=True)
class CountingPreprocessor(LanguagePreprocessor):
    """Each example is one sequence, which already begins with the start token. A symbol's id is its digit."""

    @classmethod
    def fit_transform(cls, config: Config, splits: Splits) -> tuple[CountingPreprocessor, Dataset]:
        encoder, sequences = fit_text_encoder(config, splits, "char")
        preprocessor = cls(splits.schema, encoder, NextTokenTarget.fit(sequences, encoder.input_size, _START_TOKEN))
        return preprocessor, preprocessor.transform(splits.train)

    def resolve_config(self, config: TaskConfig) -> TaskConfig:
        return config

    def transform_train(self, examples: Examples) -> Dataset:
        return self.transform(examples)

    def transform(self, examples: Examples) -> Dataset:
        sequences = self.encoder.transform(examples.texts)
        return self.create_dataset(examples, replace(sequences, lengths=sequences.lengths - 1))

    def transform_inputs(self, inputs: Sequence[object]) -> Dataset:
        return super().transform_inputs([require_text(text).removeprefix(_START_TOKEN) for text in inputs])


class CountingTask(LanguageModelingTask):
    """An example's target is its n. The end of the zeros is unpredictable, so only what follows the first 1 counts."""

    loader_class = CountingLoader
    preprocessor_class = CountingPreprocessor

    default_length = 20_000
    stop_token = "2"
    banned_token = _START_TOKEN

    @property
    def metric_specs(self) -> tuple[MetricSpec, ...]:
        return (MetricSpec("counts_to", "max"), *super().metric_specs)

    def evaluate(self, model: SequenceModel, data: Dataset) -> Scores:
        class_ids, losses = self.classify_steps(model, data)
        outputs = np.split(class_ids, np.cumsum(data.inputs.lengths)[:-1])
        counts = cast(Sequence[int], data.examples.targets)
        error_counts = [
            int((output[n + 1 : -1] != 1).sum() + (output[-1] != 2)) for n, output in zip(counts, outputs, strict=True)
        ]
        counts_to = next((n - 1 for n, errors in zip(counts, error_counts, strict=True) if errors), counts[-1])

        def create_figures() -> list[Figure]:
            targets = [text.removeprefix(_START_TOKEN) for text in data.examples.texts]
            results = [CountingResult(*row) for row in zip(counts, outputs, targets, error_counts, strict=True)]
            return create_counting_figures(results, counts_to)

        metrics = {
            "examples": len(data),
            **self.preprocessor.target.compute_metrics(losses.mean()),
            "counts_to": counts_to,
            "error_rate": sum(error_counts) / sum(counts),
        }
        return Scores(metrics, create_figures)

    def evaluate_baseline(self, data: Dataset) -> Baseline:
        baseline = super().evaluate_baseline(data)
        return replace(baseline, metrics={**baseline.metrics, "counts_to": 0})

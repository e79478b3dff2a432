"""A sequence of any length for each example."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from rapidfuzz.distance.Levenshtein import distance

from rnnlab.config.schema import TaskConfig
from rnnlab.data.datasets import RaggedArray
from rnnlab.data.examples import Examples
from rnnlab.data.preprocessing.text import UNKNOWN, TextEncoder
from rnnlab.data.preprocessing.tokenizer import Tokenizer, Unit
from rnnlab.metrics.specs import MetricSpec
from rnnlab.models.seq2seq import END_ID
from rnnlab.tasks.results import Baseline, Metrics
from rnnlab.tasks.targets.base import Target
from rnnlab.utils.typing import JsonObject

END_TOKEN = "[END]"

References = Mapping[str, list[list[str]]]  # each input's correct answers, as symbols


@dataclass(frozen=True)
class AnswerTarget(Target):
    """An input may occur in several rows, and any of their answers is correct."""

    encoder: TextEncoder
    max_extra_length: int  # the most by which a training answer exceeds twice its input's length

    @staticmethod
    def fit(
        examples: Examples, inputs: RaggedArray, unit: Unit, config: TaskConfig, inherited: JsonObject | None = None
    ) -> AnswerTarget:
        """Fit on the answers of `examples`. The vocabulary extends that of an `inherited` stored preprocessor."""
        symbols = tuple(inherited["output"]["vocabulary"]) if inherited and "output" in inherited else ()
        encoder = TextEncoder(Tokenizer(unit), symbols or (UNKNOWN, END_TOKEN))
        encoder, answers = encoder.fit_transform(examples.labels, len(symbols) + config.vocab_size, config.min_count)
        return AnswerTarget(encoder, int((answers.lengths - 2 * inputs.lengths).max()))

    @staticmethod
    def from_dict(stored: JsonObject) -> AnswerTarget:
        return AnswerTarget(TextEncoder.from_dict(stored["output"]), stored["growth"])

    def to_dict(self) -> JsonObject:
        return {"output": self.encoder.to_dict(), "growth": self.max_extra_length}

    @property
    def output_size(self) -> int:
        return len(self.encoder.vocabulary)

    @property
    def primary_metric(self) -> MetricSpec:
        return MetricSpec("exact_match", "max")

    def encode(self, examples: Examples, inputs: RaggedArray) -> RaggedArray:
        """Return each answer followed by the end token. In `values`, one also precedes the first answer."""
        answers = self.encoder.transform(examples.labels)
        values = np.insert(answers.values.numpy(), [*answers.starts, len(answers.values)], END_ID)
        starts = answers.starts + np.arange(len(answers)) + 1
        return RaggedArray(torch.from_numpy(values), starts, answers.lengths + 1)

    def get_references(self, examples: Examples) -> References:
        references: dict[str, list[list[str]]] = {}
        for text, answer in zip(examples.texts, examples.labels, strict=True):
            references.setdefault(text, []).append(self.encoder.tokenizer.split(answer))
        return references

    def compute_metrics(self, predictions: Mapping[str, list[str]], references: References) -> Metrics:
        """Compare each input's predicted symbols with its nearest reference."""
        nearest = [
            min((distance(predictions[text], answer), len(answer)) for answer in answers)
            for text, answers in references.items()
        ]
        distances, lengths = np.array(nearest, np.int64).T
        return {
            "exact_match": float((distances == 0).mean()),
            "symbol_error_rate": float(distances.sum() / lengths.sum()),
        }

    def evaluate_baseline(self, examples: Examples) -> Baseline:
        """Return the better of two baselines. A checkpoint stores no answer, so both come from `examples`."""
        references = self.get_references(examples)
        split = self.encoder.tokenizer.split
        most_frequent_answer = split(Counter(examples.labels).most_common(1)[0][0])
        candidates = {
            "copy the input": {text: split(text) for text in references},
            "most frequent answer": dict.fromkeys(references, most_frequent_answer),
        }
        baselines = [Baseline(name, self.compute_metrics(answers, references)) for name, answers in candidates.items()]
        return max(baselines, key=lambda baseline: baseline.metrics["exact_match"])

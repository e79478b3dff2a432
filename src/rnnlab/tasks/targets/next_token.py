"""The following token of the input, at each step."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch

from rnnlab.data.datasets import Dataset, RaggedArray
from rnnlab.data.examples import Examples
from rnnlab.metrics.specs import MetricSpec
from rnnlab.tasks.results import Baseline, Metrics
from rnnlab.tasks.targets.base import Target
from rnnlab.utils.typing import JsonObject

_MAX_EXPONENT = 700  # math.exp overflows above 709


@dataclass(frozen=True)
class NextTokenTarget(Target):
    start_token: str  # precedes every text
    token_counts: tuple[int, ...]  # in the training split, by token id

    @staticmethod
    def fit(text: RaggedArray, vocabulary_size: int, start_token: str) -> NextTokenTarget:
        return NextTokenTarget(start_token, tuple(torch.bincount(text.values, minlength=vocabulary_size).tolist()))

    @staticmethod
    def from_dict(stored: JsonObject) -> NextTokenTarget:
        return NextTokenTarget(stored["start"], tuple(stored["counts"]))

    def to_dict(self) -> JsonObject:
        return {"start": self.start_token, "counts": list(self.token_counts)}

    @property
    def output_size(self) -> int:
        return len(self.token_counts)

    @property
    def primary_metric(self) -> MetricSpec:
        return MetricSpec("loss", "min")

    def encode(self, examples: Examples, inputs: RaggedArray) -> RaggedArray:
        """Return `inputs` shifted by one step. In `inputs.values`, a token must follow each sequence."""
        return RaggedArray(inputs.values, inputs.starts + 1, inputs.lengths)

    def compute_metrics(self, loss: float) -> Metrics:
        """Return the mean `loss` with its perplexity."""
        return {"loss": float(loss), "perplexity": math.exp(min(loss, _MAX_EXPONENT))}

    def evaluate_baseline(self, data: Dataset) -> Baseline:
        counts = np.array(self.token_counts, np.int64) + 1
        losses = torch.from_numpy(-np.log(counts / counts.sum()))
        loss_sum = sum(losses[batch.targets.cpu()].sum().item() for batch in data.iterate_batches())
        metrics = self.compute_metrics(loss_sum / data.token_count)
        return Baseline("unigram", {**metrics, "uniform_perplexity": float(len(counts))})

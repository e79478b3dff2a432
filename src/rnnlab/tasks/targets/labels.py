"""One class for each example."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rnnlab.config.schema import Config
from rnnlab.data.datasets import RaggedArray
from rnnlab.data.examples import Examples
from rnnlab.metrics.confusion import ConfusionMatrix
from rnnlab.metrics.losses import IGNORE_INDEX, CrossEntropyLoss
from rnnlab.metrics.specs import MetricSpec
from rnnlab.tasks.results import Baseline, Metrics, Prediction
from rnnlab.tasks.targets.base import Target
from rnnlab.utils.typing import JsonObject

logger = logging.getLogger(__name__)


def unify_spellings(labels: Sequence[str], known_labels: Iterable[str] = ()) -> list[str]:
    """Spell equal `labels`, such as 1 and 1.0 or TRUE and true, as `known_labels` does, or else as they first occur."""
    spelling_by_key: dict[str, str] = {}
    spellings = {}
    for label in dict.fromkeys([*known_labels, *labels]):
        integer = re.fullmatch(r"(-?\d+)(\.0+)?", label)
        key = integer[1] if integer else label.lower() if label.lower() in ("true", "false") else label
        spellings[label] = spelling_by_key.setdefault(key, label)
    return [spellings[label] for label in labels]


@dataclass(frozen=True)
class LabelTarget(Target):
    labels: tuple[str, ...]
    label_counts: tuple[int, ...]  # in the training split

    @staticmethod
    def fit(labels: Iterable[str]) -> LabelTarget:
        counts = Counter(labels)
        sorted_labels = tuple(sorted(counts))
        return LabelTarget(sorted_labels, tuple(counts[label] for label in sorted_labels))

    @staticmethod
    def from_dict(stored: JsonObject) -> LabelTarget:
        return LabelTarget(tuple(stored["labels"]), tuple(stored["label_counts"]))

    def to_dict(self) -> JsonObject:
        return {"labels": list(self.labels), "label_counts": list(self.label_counts)}

    @property
    def output_size(self) -> int:
        return len(self.labels)

    @property
    def primary_metric(self) -> MetricSpec:
        return MetricSpec("accuracy", "max")

    @cached_property
    def _class_ids(self) -> dict[str, int]:
        return {label: class_id for class_id, label in enumerate(self.labels)}

    def get_labels(self, examples: Examples) -> list[str]:
        """Return the labels of `examples`, spelled as in the training split."""
        return unify_spellings(examples.labels, self.labels)

    def get_class_ids(self, labels: Sequence[str]) -> Tensor:
        """Return the id of each of `labels`, or `IGNORE_INDEX` for one that is not a class."""
        return torch.from_numpy(np.array([self._class_ids.get(label, IGNORE_INDEX) for label in labels], np.int64))

    def encode(self, examples: Examples, inputs: RaggedArray) -> Tensor:
        labels = self.get_labels(examples)
        if unseen_labels := [label for label in labels if label not in self._class_ids]:
            logger.warning(
                f"{len(unseen_labels):,} row(s) have a label that training never saw, and count as "
                f"wrong: {', '.join(sorted(set(unseen_labels))[:10])}"
            )
        return self.get_class_ids(labels)

    def compute_class_weights(self, config: Config) -> Tensor | None:
        """Return each class's inverse relative frequency if `task.balance` is set."""
        counts = torch.tensor(self.label_counts, dtype=torch.float32)
        return counts.mean() / counts if config.task.balance else None

    def create_loss(self, config: Config) -> CrossEntropyLoss:
        return CrossEntropyLoss(config.trainer.label_smoothing, self.compute_class_weights(config))

    def decode_labels(self, logits: Tensor) -> list[str]:
        """Return the most probable label for each row of `logits`, (example_count, class_count)."""
        return [self.labels[class_id] for class_id in logits.argmax(1).tolist()]

    def decode(self, logits: Tensor) -> list[Prediction]:
        """Return the prediction for each row of `logits`."""
        rows = zip(self.decode_labels(logits), logits.double().softmax(1).tolist(), strict=True)
        return [
            {"prediction": label, "probabilities": dict(zip(self.labels, probabilities, strict=True))}
            for label, probabilities in rows
        ]

    def compute_metrics(self, logits: Tensor, labels: Sequence[str]) -> Metrics:
        """Return the loss, accuracy and macro-F1 of `logits` against `labels`."""
        loss = cross_entropy(logits.double(), self.get_class_ids(labels)).item()
        return {"loss": loss, **_compare_labels(labels, self.decode_labels(logits))}

    def evaluate_baseline(self, labels: Sequence[str]) -> Baseline:
        majority_label = self.labels[int(np.argmax(self.label_counts))]
        return Baseline("majority class", _compare_labels(labels, [majority_label] * len(labels)))


def _compare_labels(targets: Sequence[str], predictions: Sequence[str]) -> Metrics:
    confusion = ConfusionMatrix(targets, predictions)
    return {"accuracy": confusion.accuracy, "macro_f1": confusion.macro_f1}

"""Any number of labels for each example."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from rnnlab.config.schema import Config
from rnnlab.data.datasets import RaggedArray
from rnnlab.data.examples import Examples
from rnnlab.metrics.losses import BinaryCrossEntropyLoss
from rnnlab.metrics.multilabel import MultiHot, compute_f1_scores
from rnnlab.metrics.specs import MetricSpec
from rnnlab.tasks.results import Baseline, Metrics, Prediction
from rnnlab.tasks.targets.base import Target
from rnnlab.tasks.targets.labels import unify_spellings
from rnnlab.utils.typing import JsonObject

LabelSet = tuple[str, ...]

logger = logging.getLogger(__name__)


def get_label_sets(examples: Examples, known_labels: Iterable[str] = ()) -> list[LabelSet]:
    """Return the labels of each of `examples`, with equal integers spelled as in `known_labels`."""
    label_sets = cast(Sequence[LabelSet], examples.targets)
    labels = iter(unify_spellings(list(chain.from_iterable(label_sets)), known_labels))
    return [tuple(sorted(set(islice(labels, len(label_set))))) for label_set in label_sets]


@dataclass(frozen=True)
class MultiLabelTarget(Target):
    labels: tuple[str, ...]
    label_counts: tuple[int, ...]  # in the training split
    example_count: int

    @staticmethod
    def fit(examples: Examples) -> MultiLabelTarget:
        counts = Counter(chain.from_iterable(get_label_sets(examples)))
        labels = tuple(sorted(counts))
        return MultiLabelTarget(labels, tuple(counts[label] for label in labels), len(examples))

    @staticmethod
    def from_dict(stored: JsonObject) -> MultiLabelTarget:
        return MultiLabelTarget(tuple(stored["labels"]), tuple(stored["label_counts"]), stored["example_count"])

    def to_dict(self) -> JsonObject:
        return {
            "multilabel": True,
            "labels": list(self.labels),
            "label_counts": list(self.label_counts),
            "example_count": self.example_count,
        }

    @property
    def output_size(self) -> int:
        return len(self.labels)

    @property
    def primary_metric(self) -> MetricSpec:
        return MetricSpec("macro_f1", "max")

    def compute_prior_logits(self) -> Tensor:
        """Return the log-odds of each label in the training split."""
        return torch.logit((torch.tensor(self.label_counts) + 0.5) / (self.example_count + 1))

    def get_multi_hot(self, examples: Examples) -> tuple[MultiHot, list[str]]:
        """Return the targets of `examples`, and their columns: `labels`, followed by any that training never saw."""
        label_sets = get_label_sets(examples, self.labels)
        labels = [*self.labels, *sorted(set(chain.from_iterable(label_sets)) - set(self.labels))]
        columns = {label: column for column, label in enumerate(labels)}
        multi_hot = np.zeros((len(examples), len(labels)), bool)
        rows = np.repeat(np.arange(len(examples)), [len(label_set) for label_set in label_sets])
        multi_hot[rows, [columns[label] for label in chain.from_iterable(label_sets)]] = True
        return multi_hot, labels

    def encode(self, examples: Examples, inputs: RaggedArray) -> Tensor:
        multi_hot, labels = self.get_multi_hot(examples)
        if unseen_labels := labels[self.output_size :]:
            logger.warning(f"Labels that training never saw count as missed: {', '.join(unseen_labels[:10])}")
        return torch.from_numpy(multi_hot[:, : self.output_size]).float()

    def create_loss(self, config: Config) -> BinaryCrossEntropyLoss:
        return BinaryCrossEntropyLoss(config.trainer.label_smoothing)

    def decode(self, logits: Tensor, thresholds: Tensor) -> list[Prediction]:
        """Return the prediction for each row of `logits`, (example_count, label_count)."""
        rows = zip((logits >= thresholds).tolist(), logits.double().sigmoid().tolist(), strict=True)
        return [
            {
                "prediction": list(compress(self.labels, is_predicted)),
                "probabilities": dict(zip(self.labels, probabilities, strict=True)),
            }
            for is_predicted, probabilities in rows
        ]

    def apply_thresholds(self, logits: Tensor, thresholds: Tensor, targets: MultiHot) -> MultiHot:
        """Return the predictions in the shape of `targets`, which has further columns for unseen labels."""
        return np.pad((logits >= thresholds).numpy(), ((0, 0), (0, targets.shape[1] - self.output_size)))

    def compute_metrics(self, logits: Tensor, thresholds: Tensor, targets: MultiHot) -> Metrics:
        """Return the loss and the F1 scores of `logits`."""
        known_targets = torch.from_numpy(targets[:, : self.output_size]).double()
        loss = binary_cross_entropy_with_logits(logits.double(), known_targets).item()
        return {"loss": loss, **compute_f1_scores(targets, self.apply_thresholds(logits, thresholds, targets))}

    def evaluate_baseline(self, targets: MultiHot) -> Baseline:
        """Predict every label always, which has the highest macro-F1 of any constant prediction."""
        predictions = np.broadcast_to(np.arange(targets.shape[1]) < self.output_size, targets.shape)
        return Baseline("every label", compute_f1_scores(targets, predictions))

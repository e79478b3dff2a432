"""One class for each step."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.datasets import RaggedArray
from rnnlab.data.examples import Examples
from rnnlab.data.preprocessing.tokenizer import Tokenizer
from rnnlab.errors import InputError
from rnnlab.metrics.confusion import ConfusionMatrix
from rnnlab.metrics.entities import are_entity_tags, compute_entity_f1, count_entity_matches, have_start_tags
from rnnlab.metrics.intervals import Interval, compute_ratio_interval
from rnnlab.metrics.losses import IGNORE_INDEX
from rnnlab.metrics.specs import MetricSpec
from rnnlab.tasks.results import Baseline, Metrics
from rnnlab.tasks.targets.base import Target
from rnnlab.utils.formatting import truncate_text
from rnnlab.utils.typing import JsonObject

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TagTarget(Target):
    labels: tuple[str, ...]
    most_frequent_label: str
    tokenizer: Tokenizer  # splits an example's target into tags
    ignored_tag: str | None = None  # steps with this target count in neither the loss nor the metrics
    is_constrained: bool = False  # whether the training entities start with `B-`, so that predictions must too

    @staticmethod
    def fit(
        targets: Sequence[str], tokenizer: Tokenizer, alphabet: str | None = None, ignored_tag: str | None = None
    ) -> TagTarget:
        counts = Counter(chain.from_iterable(map(tokenizer.split, targets)))
        if ignored_tag is not None and not counts.pop(ignored_tag, 0):
            raise InputError(f"task.ignore_tag={ignored_tag} is not a tag in the training data. Correct or remove it.")
        labels = tuple(alphabet or sorted(counts))
        is_constrained = are_entity_tags(labels) and have_start_tags(map(tokenizer.split, targets))
        return TagTarget(
            labels, max(labels, key=counts.__getitem__, default=""), tokenizer, ignored_tag, is_constrained
        )

    @staticmethod
    def from_dict(stored: JsonObject, whitespace: bool, ignored_tag: str | None = None) -> TagTarget:
        tokenizer = Tokenizer(stored["tag_unit"], whitespace=whitespace)
        return TagTarget(
            tuple(stored["labels"]), stored["commonest"], tokenizer, ignored_tag, stored.get("constrained", False)
        )

    def to_dict(self) -> JsonObject:
        return {
            "labels": list(self.labels),
            "commonest": self.most_frequent_label,
            "tag_unit": self.tokenizer.unit,
            "constrained": self.is_constrained,
        }

    @property
    def output_size(self) -> int:
        return len(self.labels)

    @property
    def has_entities(self) -> bool:
        return are_entity_tags(self.labels)

    @property
    def primary_metric(self) -> MetricSpec:
        return MetricSpec("entity_f1" if self.has_entities else "accuracy", "max")

    def get_tags(self, examples: Examples) -> list[list[str]]:
        """Return the tags of each of `examples`."""
        return [self.tokenizer.split(target) for target in examples.labels]

    def select_scored(self, sentences: list[list[str]], targets: list[list[str]]) -> list[list[str]]:
        """Return `sentences` without the steps at which `targets` has the ignored tag."""
        if self.ignored_tag is None:
            return sentences
        return [
            [tag for tag, target in zip(tags, target_tags, strict=True) if target != self.ignored_tag]
            for tags, target_tags in zip(sentences, targets, strict=True)
        ]

    def encode(self, examples: Examples, inputs: RaggedArray) -> RaggedArray:
        sentences = self.get_tags(examples)
        for text, length, tags in zip(examples.texts, inputs.lengths.tolist(), sentences, strict=True):
            if length != len(tags):
                raise InputError(
                    f"{truncate_text(str(text))!r} has {length} tokens and {len(tags)} tags. Tagging needs one for "
                    "each: correct that row or task.tokens, or use task=transduce for pairs of different lengths."
                )
            if set(tags) == {self.ignored_tag}:
                raise InputError(
                    f"Every tag of {truncate_text(str(text))!r} is task.ignore_tag={self.ignored_tag}. Remove it."
                )
        all_tags = list(chain.from_iterable(sentences))
        class_ids = {label: class_id for class_id, label in enumerate(self.labels)}
        if unseen_tags := sorted(set(all_tags) - {*class_ids, self.ignored_tag}):
            logger.warning(f"Tags that training never saw count as wrong: {', '.join(unseen_tags[:10])}")
        values = np.array([class_ids.get(tag, IGNORE_INDEX) for tag in all_tags], np.int64)
        return RaggedArray.from_lengths(values, inputs.lengths)

    def decode(self, class_ids: NDArray[np.int64], lengths: NDArray[np.int64]) -> list[list[str]]:
        """Return the tags of sentences of `lengths`, from their concatenated `class_ids`."""
        tags = iter(np.array(self.labels, object)[class_ids].tolist())
        return [list(islice(tags, length)) for length in lengths.tolist()]

    def compute_metrics(self, predictions: list[list[str]], targets: list[list[str]]) -> Metrics:
        """Return the accuracy of tags and of whole sentences and, for entity tags, the entity F1."""
        confusion = ConfusionMatrix(chain.from_iterable(targets), chain.from_iterable(predictions))
        match_count = sum(actual == expected for actual, expected in zip(predictions, targets, strict=True))
        metrics = {"accuracy": confusion.accuracy, "exact_match": match_count / len(targets)}
        if self.has_entities:
            metrics["entity_f1"] = compute_entity_f1(targets, predictions)
        return metrics

    def compute_interval(self, predictions: list[list[str]], targets: list[list[str]]) -> Interval | None:
        """Return the confidence interval of the primary metric, by resampling sentences."""
        count_matches = count_entity_matches if self.has_entities else _count_tag_matches
        numerators, denominators = zip(*map(count_matches, targets, predictions), strict=True)
        return compute_ratio_interval(numerators, denominators)

    def evaluate_baseline(self, targets: list[list[str]]) -> Baseline:
        predictions = [[self.most_frequent_label] * len(tags) for tags in targets]
        return Baseline("most frequent tag", self.compute_metrics(predictions, targets))


def _count_tag_matches(targets: Sequence[str], predictions: Sequence[str]) -> tuple[int, int]:
    return sum(expected == actual for expected, actual in zip(targets, predictions, strict=True)), len(targets)

"""What classification with one label and with several labels shares."""

from __future__ import annotations

import copy
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TypeVar, cast

from torch import Tensor

from rnnlab.config.schema import Config, TaskConfig
from rnnlab.data.datasets import Batch, Dataset
from rnnlab.data.examples import Examples, RawSplits
from rnnlab.data.preprocessing.base import Splits, load_schema
from rnnlab.data.preprocessing.encoders import fit_encoder, load_encoder
from rnnlab.errors import InputError
from rnnlab.models.classifier import Classifier
from rnnlab.models.ngram_svm import NgramSVM
from rnnlab.models.svm_training import DEFAULT_COST, fit_svm
from rnnlab.tasks.loading import ExampleLoader
from rnnlab.tasks.results import Metrics
from rnnlab.tasks.sequence import SequencePreprocessor
from rnnlab.tasks.sequence_level import SequenceLevelTask
from rnnlab.tasks.targets.label_sets import LabelSet, MultiLabelTarget, get_label_sets
from rnnlab.tasks.targets.labels import LabelTarget, unify_spellings
from rnnlab.utils.limits import require_memory
from rnnlab.utils.typing import JsonObject

ClassifierT = TypeVar("ClassifierT", bound=Classifier)

_MAX_CLASS_COUNT = 10_000
_BYTES_PER_MULTI_HOT_VALUE = 12  # the targets, and their copies while the SVM is fitted

logger = logging.getLogger(__name__)


class ClassificationLoader(ExampleLoader):
    @cached_property
    def _source_labels(self) -> set[str]:
        """The labels that have been read, before `task.mapping`."""
        return set()

    def read_raw_splits(self) -> RawSplits:
        is_new_run = self.schema is None
        splits = super().read_raw_splits()
        if is_new_run and self.config.mapping and not self.config.source:  # a named task maps several notations
            _check_mapping(self.config.mapping, self._source_labels)
        return splits

    def normalize_targets(self, examples: Examples) -> Examples:
        mapping = self.config.mapping or {}
        if not _has_label_sets(examples):
            self._source_labels.update(examples.labels)
            return replace(examples, targets=unify_spellings([mapping.get(label, label) for label in examples.labels]))
        label_sets = cast(Sequence[LabelSet], examples.targets)
        self._source_labels.update(chain.from_iterable(label_sets))
        mapped_sets = [tuple(mapping.get(label, label) for label in label_set) for label_set in label_sets]
        return replace(examples, targets=get_label_sets(replace(examples, targets=mapped_sets)))

    def complete_splits(self, splits: RawSplits) -> dict[str, Examples]:
        if _has_label_sets(splits.train):
            _check_label_sets(get_label_sets(splits.train))
            return super().complete_splits(splits)
        _check_labels(splits.train.labels)
        classes = dict.fromkeys(splits.train.labels)
        return {
            name: replace(examples, targets=unify_spellings(examples.labels, classes))
            for name, examples in super().complete_splits(splits).items()
        }


def _has_label_sets(examples: Examples) -> bool:
    return isinstance(examples.targets[0], tuple)


def _check_mapping(mapping: Mapping[str, str], labels: set[str]) -> None:
    """Report the keys of `mapping` that are not in `labels`, and raise an `InputError` if none is."""
    unmatched_keys = [key for key in mapping if key not in labels]
    message = f"no row has the label(s) {unmatched_keys[:10]}. The labels include {sorted(labels)[:10]}."
    if len(unmatched_keys) == len(mapping):
        raise InputError(f"task.mapping has no effect: {message} Correct it, or remove it.")
    if unmatched_keys:
        logger.warning(f"A part of task.mapping has no effect: {message}")


def _check_labels(labels: Sequence[str]) -> None:
    classes = set(labels)
    if len(classes) < 2:
        raise InputError(
            f"There is only one class, {labels[0]!r}, and classifying needs two. "
            "Check the file, or choose another column with task.target=."
        )
    if len(classes) > min(_MAX_CLASS_COUNT, max(0.9 * len(labels), 4)):
        raise InputError(
            f"The {len(labels):,} rows have {len(classes):,} different labels, such as {labels[0]!r}, and "
            f"a class needs several rows (there may be {_MAX_CLASS_COUNT:,} classes). Choose another column with "
            "task.target=, or use task=regress for numbers and task=transduce for texts."
        )
    _warn_of_case_variants(classes)


def _check_label_sets(label_sets: list[LabelSet]) -> None:
    labels = set(chain.from_iterable(label_sets))
    if len(set(label_sets)) < 2:
        raise InputError(
            f"Every row has the same labels, {list(label_sets[0])}. Check the file, or choose other columns with "
            "task.target=."
        )
    if len(labels) > _MAX_CLASS_COUNT:
        raise InputError(
            f"There are {len(labels):,} different labels, and the limit is {_MAX_CLASS_COUNT:,}. Remove the rare ones."
        )
    size = _BYTES_PER_MULTI_HOT_VALUE * len(labels) * len(label_sets)
    require_memory(size, f"{len(label_sets):,} rows of {len(labels):,} labels", "Remove the rare labels.")
    _warn_of_case_variants(labels)


def _warn_of_case_variants(labels: set[str]) -> None:
    spelling_counts = Counter(label.casefold() for label in labels)
    if variants := sorted(label for label in labels if spelling_counts[label.casefold()] > 1):
        logger.warning(f"These count as different labels: {', '.join(variants[:10])}. task.mapping can merge them.")


@dataclass(frozen=True)
class ClassificationPreprocessor(SequencePreprocessor):
    target: LabelTarget | MultiLabelTarget

    @classmethod
    def fit_transform(cls, config: Config, splits: Splits) -> tuple[ClassificationPreprocessor, Dataset]:
        train = splits.train
        if config.model.may_infer_spelling and _has_label_sets(train):
            config = config.with_values({"model.spelling": True})  # a rare label has too few examples of each word
        encoder, inputs = fit_encoder(config, splits)
        target = MultiLabelTarget.fit(train) if _has_label_sets(train) else LabelTarget.fit(train.labels)
        preprocessor = cls(splits.schema, encoder, target)
        return preprocessor, preprocessor.create_dataset(train, inputs)

    @classmethod
    def from_dict(cls, stored: JsonObject, config: Config) -> ClassificationPreprocessor:
        target = MultiLabelTarget.from_dict(stored) if stored.get("multilabel") else LabelTarget.from_dict(stored)
        return cls(load_schema(stored), load_encoder(stored["input"]), target)

    def resolve_config(self, config: TaskConfig) -> TaskConfig:
        config = super().resolve_config(config)
        return replace(config, multilabel=True) if isinstance(self.target, MultiLabelTarget) else config

    def describe(self, train: Examples) -> str:
        if isinstance(self.target, LabelTarget):
            return f"{self.target.output_size:,} classes. {super().describe(train)}\n  label: {train.labels[0]}"
        labels = ", ".join(get_label_sets(train.take([0]))[0])
        return f"{self.target.output_size:,} labels, several to a row. {super().describe(train)}\n  labels: {labels}"


class ClassifierTask(SequenceLevelTask[ClassifierT]):
    """A task whose model is a network, alone or in an ensemble with an n-gram SVM."""

    loader_class = ClassificationLoader
    preprocessor_class = ClassificationPreprocessor

    def get_class_weights(self) -> Tensor | None:
        """Return the weight of each class's examples, or None if they are equal."""
        return None

    def initialize_model(self, model: ClassifierT, train: Dataset, val: Dataset) -> None:
        super().initialize_model(model, train, val)
        if model.ngrams:
            model.ngrams = self.select_svm(model.ngrams, train, val)
            logger.info(f"Fitted the n-gram SVM on {len(model.ngrams.buckets):,} n-grams.")

    def select_svm(self, initial_svm: NgramSVM, train: Dataset, val: Dataset) -> NgramSVM:
        """Return the model's SVM, which starts from `initial_svm` and is fitted on `train`."""
        return self.fit_svm_copy(initial_svm, train, DEFAULT_COST)

    def fit_svm_copy(self, initial_svm: NgramSVM, train: Dataset, cost: float) -> NgramSVM:
        svm = copy.deepcopy(initial_svm)
        batches = ((batch.inputs, batch.layout, batch.targets) for batch in train.iterate_batches())
        fit_svm(svm, batches, self.get_class_weights(), cost)
        return svm

    def count_parameters(self, model: ClassifierT) -> dict[str, int]:
        counts = super().count_parameters(model)
        return {**counts, "svm": model.ngrams.count_weights()} if model.ngrams else counts

    def compute_outputs(self, model: ClassifierT, batch: Batch) -> Tensor:
        return model.combine_logits(model.compute_component_logits(batch.inputs, batch.layout))

    def compute_component_logits(self, model: ClassifierT, data: Dataset) -> Tensor:
        """Return the logits of each component for all of `data`: (example_count, class_count, component_count)."""
        return data.map_batches(lambda batch: model.compute_component_logits(batch.inputs, batch.layout))


def name_components(network: Metrics, svm: Metrics) -> dict[str, Metrics]:
    """Return an ensemble's `Scores.components`. The SVM has no loss, as its margins are not logits."""
    return {"network": network, "svm": {name: value for name, value in svm.items() if name != "loss"}}

"""Predict any number of labels for a sequence."""

from collections.abc import Sequence
from itertools import compress
from typing import cast

import numpy as np
import torch
from torch import Tensor

from rnnlab.data.datasets import Dataset
from rnnlab.errors import InputError
from rnnlab.metrics.multilabel import (
    MultiHot,
    compute_macro_f1_interval,
    compute_mean_average_precision,
    fit_thresholds,
)
from rnnlab.models.classifier import MultiLabelClassifier
from rnnlab.models.ensemble import fit_sigmoid_ensemble
from rnnlab.models.ngram_svm import NgramSVM
from rnnlab.models.svm_training import DEFAULT_COST
from rnnlab.reporting.classification_figures import create_label_table, create_prefix_figures
from rnnlab.reporting.figures import Figure
from rnnlab.reporting.sequence_figures import create_mistakes_table
from rnnlab.tasks.classifier import ClassifierTask, name_components
from rnnlab.tasks.results import Baseline, Prediction, Scores
from rnnlab.tasks.sequence_level import describe_input
from rnnlab.tasks.targets.label_sets import MultiLabelTarget

_SVM_COSTS = (DEFAULT_COST, 0.1)


class MultiLabelTask(ClassifierTask[MultiLabelClassifier]):
    @property
    def target(self) -> MultiLabelTarget:
        return cast(MultiLabelTarget, self.preprocessor.target)

    def build_model(self) -> MultiLabelClassifier:
        model = MultiLabelClassifier(self.config.model, self.build_input_layer(), self.target.output_size)
        if self.config.model.head != "none":
            model.get_parameter("head.output.bias").data[:] = self.target.compute_prior_logits()
        return model

    def select_svm(self, initial_svm: NgramSVM, train: Dataset, val: Dataset) -> NgramSVM:
        """Choose the cost on `val`: noisy labels need a stronger regularizer."""

        def compute_score(svm: NgramSVM) -> float:
            margins = val.map_batches(lambda batch: svm(batch.inputs, batch.layout))
            return compute_mean_average_precision(margins.numpy(), self._get_known_targets(val))

        return max((self.fit_svm_copy(initial_svm, train, cost) for cost in _SVM_COSTS), key=compute_score)

    def _get_known_targets(self, data: Dataset) -> MultiHot:
        return self.target.get_multi_hot(data.examples)[0][:, : self.target.output_size]

    def validate(self, model: MultiLabelClassifier, data: Dataset) -> Scores:
        targets = self._get_known_targets(data)
        if not targets.any():
            raise InputError("The validation data has none of the training data's labels. Check task.val_path.")
        component_logits = self.compute_component_logits(model, data)
        if model.ngrams:
            prior_logits = self.target.compute_prior_logits()
            model.set_ensemble_weights(fit_sigmoid_ensemble(component_logits, torch.from_numpy(targets), prior_logits))
            for index, logits in enumerate(component_logits.unbind(2)):
                model.component_thresholds[:, index] = torch.from_numpy(fit_thresholds(logits.numpy(), targets))
        model.thresholds[:] = torch.from_numpy(fit_thresholds(model.combine_logits(component_logits).numpy(), targets))
        return self._compute_scores(model, component_logits, data)

    def evaluate(self, model: MultiLabelClassifier, data: Dataset) -> Scores:
        return self._compute_scores(model, self.compute_component_logits(model, data), data)

    def _compute_scores(self, model: MultiLabelClassifier, component_logits: Tensor, data: Dataset) -> Scores:
        target = self.target
        targets, labels = target.get_multi_hot(data.examples)
        logits = model.combine_logits(component_logits)
        thresholds = model.thresholds.cpu()
        predictions = target.apply_thresholds(logits, thresholds, targets)
        components = {}
        if model.ngrams:
            pairs = zip(component_logits.unbind(2), model.component_thresholds.cpu().unbind(1), strict=True)
            components = name_components(*(target.compute_metrics(*pair, targets) for pair in pairs))

        def create_figures() -> list[Figure]:
            mistakes = [
                (
                    describe_input(data.examples.inputs, row),
                    ", ".join(compress(labels, targets[row])),
                    ", ".join(compress(labels, predictions[row])),
                )
                for row in np.flatnonzero((targets != predictions).any(1))[:10].tolist()
            ]
            label_table = create_label_table(labels, targets, predictions, thresholds.sigmoid().tolist())
            return [label_table, create_mistakes_table("labels", mistakes)]

        metrics = target.compute_metrics(logits, thresholds, targets)
        return Scores(
            metrics={"examples": len(data), **metrics, **self.compute_input_metrics(data)},
            create_figures=create_figures,
            components=components,
            compute_confidence_interval=lambda: compute_macro_f1_interval(targets, predictions),
        )

    def evaluate_baseline(self, data: Dataset) -> Baseline:
        return self.target.evaluate_baseline(self.target.get_multi_hot(data.examples)[0])

    def predict(
        self, model: MultiLabelClassifier, inputs: Sequence[object], batch_size: int | None
    ) -> list[Prediction]:
        logits = self.compute_all_outputs(model, self.encode_inputs(model, inputs), batch_size)
        return self.target.decode(logits, model.thresholds.cpu())

    def create_prefix_figures(self, outputs: Tensor, lengths: list[int], tokens: list[str]) -> list[Figure]:
        return create_prefix_figures(outputs.sigmoid().numpy(), self.target.labels, lengths, tokens)

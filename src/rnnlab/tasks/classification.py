"""Predict one label for a sequence."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from rnnlab.config.schema import Config
from rnnlab.data.datasets import Dataset
from rnnlab.data.examples import Examples
from rnnlab.data.preprocessing.base import Preprocessor
from rnnlab.errors import InputError
from rnnlab.metrics.confusion import ConfusionMatrix
from rnnlab.metrics.intervals import compute_wilson_interval
from rnnlab.metrics.losses import IGNORE_INDEX
from rnnlab.models.classifier import Classifier
from rnnlab.models.ensemble import fit_softmax_ensemble
from rnnlab.reporting import classification_figures
from rnnlab.reporting.figures import Figure
from rnnlab.tasks.base import AnyTask
from rnnlab.tasks.classifier import ClassificationPreprocessor, ClassifierTask, name_components
from rnnlab.tasks.multilabel import MultiLabelTask
from rnnlab.tasks.results import Baseline, Prediction, Scores
from rnnlab.tasks.sequence_level import describe_input
from rnnlab.tasks.targets.labels import LabelTarget


class ClassificationTask(ClassifierTask[Classifier]):
    @classmethod
    def create(cls, config: Config, preprocessor: Preprocessor) -> AnyTask:
        has_one_label = isinstance(cast(ClassificationPreprocessor, preprocessor).target, LabelTarget)
        return (cls if has_one_label else MultiLabelTask)(config, preprocessor)

    @property
    def target(self) -> LabelTarget:
        return cast(LabelTarget, self.preprocessor.target)

    def get_class_weights(self) -> Tensor | None:
        return self.target.compute_class_weights(self.config)

    def build_model(self) -> Classifier:
        return Classifier(self.config.model, self.build_input_layer(), self.target.output_size)

    def validate(self, model: Classifier, data: Dataset) -> Scores:
        class_ids = self.target.get_class_ids(self.target.get_labels(data.examples))
        is_known = class_ids != IGNORE_INDEX
        if not is_known.any():
            raise InputError("The validation data has none of the training data's labels. Check task.val_path.")
        component_logits = self.compute_component_logits(model, data)
        if model.ngrams:
            counts = torch.tensor(self.target.label_counts)
            model.set_ensemble_weights(
                fit_softmax_ensemble(component_logits[is_known], class_ids[is_known], counts, self.get_class_weights())
            )
        return self._compute_scores(model, component_logits, data)

    def evaluate(self, model: Classifier, data: Dataset) -> Scores:
        return self._compute_scores(model, self.compute_component_logits(model, data), data)

    def _compute_scores(self, model: Classifier, component_logits: Tensor, data: Dataset) -> Scores:
        labels = self.target.get_labels(data.examples)
        logits = model.combine_logits(component_logits)
        metrics = self.target.compute_metrics(logits, labels)
        components = {}
        if model.ngrams:
            components = name_components(*(self.target.compute_metrics(x, labels) for x in component_logits.unbind(2)))
        return Scores(
            metrics={"examples": len(data), **metrics, **self.compute_input_metrics(data)},
            create_figures=lambda: self._create_figures(logits, labels, data.examples),
            components=components,
            compute_confidence_interval=lambda: compute_wilson_interval(metrics["accuracy"], len(data)),
        )

    def _create_figures(self, logits: Tensor, labels: list[str], examples: Examples) -> list[Figure]:
        predictions = self.target.decode_labels(logits)
        confidences = logits.softmax(1).amax(1).numpy()
        is_correct = np.array([actual == expected for actual, expected in zip(predictions, labels, strict=True)])
        is_image = self.input_type == "image"
        mistakes = [
            classification_figures.Mistake(
                input=examples.inputs[row] if is_image else describe_input(examples.inputs, row),
                label=labels[row],
                prediction=predictions[row],
                probability=float(confidences[row]),
            )
            for row in np.flatnonzero(~is_correct).tolist()
        ]
        return [
            *classification_figures.create_confusion_figures(ConfusionMatrix(labels, predictions)),
            *classification_figures.create_coverage_figures(confidences, is_correct),
            classification_figures.create_mistakes_figure(mistakes, as_gallery=is_image),
        ]

    def evaluate_baseline(self, data: Dataset) -> Baseline:
        return self.target.evaluate_baseline(self.target.get_labels(data.examples))

    def predict(self, model: Classifier, inputs: Sequence[object], batch_size: int | None) -> list[Prediction]:
        return self.target.decode(self.compute_all_outputs(model, self.encode_inputs(model, inputs), batch_size))

    def create_prefix_figures(self, outputs: Tensor, lengths: list[int], tokens: list[str]) -> list[Figure]:
        probabilities = outputs.softmax(1).numpy()
        return classification_figures.create_prefix_figures(probabilities, self.target.labels, lengths, tokens)

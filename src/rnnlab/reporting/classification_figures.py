"""Figures of a classifier's errors and probabilities."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnnlab.metrics.confusion import ConfusionMatrix
from rnnlab.metrics.entities import extract_entities
from rnnlab.metrics.multilabel import MultiHot
from rnnlab.reporting.figures import Chart, Figure, Gallery, Heatmap, Table
from rnnlab.reporting.sequence_figures import create_step_table
from rnnlab.utils.formatting import truncate_text

_MAX_HEATMAP_LABELS = 30
_MAX_TABLE_LABELS = 100
_SCORE_COLUMNS = ("precision", "recall", "F1", "examples")
_COVERAGE_THRESHOLDS = (0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


class Mistake(NamedTuple):
    input: object  # a description, or an image
    label: str
    prediction: str
    probability: float


def create_confusion_figures(confusion: ConfusionMatrix) -> list[Figure]:
    """Show the confusion matrix, the scores of the most frequent classes, and the most frequent confusions."""
    labels = sorted(confusion.labels, key=lambda label: -confusion.target_counts[label])
    class_rows = [
        [
            label,
            confusion.compute_precision(label),
            confusion.compute_recall(label),
            confusion.compute_f1(label),
            confusion.target_counts[label],
        ]
        for label in sorted(labels[:_MAX_TABLE_LABELS])
    ]
    confusion_rows = [
        [target, prediction, count]
        for (target, prediction), count in confusion.pair_counts.most_common()
        if target != prediction
    ]
    return [
        _create_heatmap(confusion, sorted(labels[:_MAX_HEATMAP_LABELS])),
        Table(f"Each class{_describe_subset(len(class_rows), len(labels))}", ["label", *_SCORE_COLUMNS], class_rows),
        Table("Most frequent confusions", ["label", "predicted", "count"], confusion_rows[:8]),
    ]


def create_label_table(labels: list[str], targets: MultiHot, predictions: MultiHot, thresholds: list[float]) -> Table:
    """Tabulate the scores of the most frequent `labels`. Those beyond `thresholds` were not in the training split."""
    rows = []
    for column in np.argsort(-targets.sum(0), kind="stable")[:_MAX_TABLE_LABELS].tolist():
        target_count = int(targets[:, column].sum())
        prediction_count = int(predictions[:, column].sum())
        match_count = int((targets[:, column] & predictions[:, column]).sum())
        threshold = thresholds[column] if column < len(thresholds) else None
        rows.append([labels[column], *_compute_scores(match_count, prediction_count, target_count), threshold])
    return Table(f"Each label{_describe_subset(len(rows), len(labels))}", ["label", *_SCORE_COLUMNS, "threshold"], rows)


def create_entity_table(targets: Sequence[Sequence[str]], predictions: Sequence[Sequence[str]]) -> Table:
    """Tabulate the scores of each entity type, from the tags of each sentence."""
    expected, actual = (
        {(row, entity) for row, tags in enumerate(sentences) for entity in extract_entities(tags)}
        for sentences in (targets, predictions)
    )
    counts = [Counter(entity.label for _, entity in entities) for entities in (expected & actual, actual, expected)]
    labels = sorted({entity.label for _, entity in expected | actual})
    rows = [[label, *_compute_scores(*(counter[label] for counter in counts))] for label in labels]
    return Table("Each entity type, by exact match", ["type", *_SCORE_COLUMNS], rows)


def _compute_scores(match_count: int, prediction_count: int, target_count: int) -> list[float]:
    """Return the values of `_SCORE_COLUMNS`."""
    f1 = 2 * match_count / (target_count + prediction_count or 1)
    return [match_count / (prediction_count or 1), match_count / (target_count or 1), f1, target_count]


def _describe_subset(shown_count: int, label_count: int) -> str:
    """Return the suffix of a title for a figure that shows `shown_count` of `label_count` labels."""
    return f" (the {shown_count} most frequent of {label_count:,})" if shown_count < label_count else ""


def _create_heatmap(confusion: ConfusionMatrix, labels: list[str]) -> Heatmap:
    fractions = []
    texts = []
    for target in labels:
        counts = [confusion.pair_counts[target, prediction] for prediction in labels]
        fractions.append([count / (confusion.target_counts[target] or 1) for count in counts])
        texts.append([str(count or "") for count in counts])
    subset = _describe_subset(len(labels), len(confusion.labels))
    title = f"Confusion matrix{subset}: labels down, predictions across, colored by the fraction of the row"
    return Heatmap(title, labels, labels, fractions, texts)


def create_mistakes_figure(mistakes: Sequence[Mistake], as_gallery: bool) -> Figure:
    """Show the `mistakes` with the highest probability."""
    title = "Most confident mistakes"
    mistakes = sorted(mistakes, key=lambda mistake: -mistake.probability)[:16]
    if as_gallery:
        captions = [f"{mistake.label}, predicted {mistake.prediction}" for mistake in mistakes]
        return Gallery(title, [np.asarray(mistake.input) for mistake in mistakes], captions)
    rows = [
        [truncate_text(str(mistake.input)), mistake.label, mistake.prediction, mistake.probability]
        for mistake in mistakes[:10]
    ]
    return Table(title, ["input", "label", "predicted", "probability"], rows)


def create_coverage_figures(confidences: NDArray[np.float32], is_correct: NDArray[np.bool_]) -> list[Figure]:
    """Show the accuracy of the predictions whose probability reaches a threshold, against their fraction of all."""
    order = np.argsort(-confidences, kind="stable")
    accuracies = np.cumsum(is_correct[order]) / np.arange(1, len(order) + 1)
    counts = np.unique(np.linspace(0.05 * len(order), len(order), 96).astype(np.int64).clip(min=1))
    line = ((counts / len(order)).tolist(), accuracies[counts - 1].tolist())
    rows = [
        [str(threshold), count / len(order), float(accuracies[count - 1])]
        for threshold in _COVERAGE_THRESHOLDS
        if (count := int((confidences >= threshold).sum()))
    ]
    return [
        Chart("Accuracy against coverage, most probable predictions first", "coverage", {"accuracy": line}),
        Table("Accuracy against coverage, by threshold", ["probability at least", "coverage", "accuracy"], rows),
    ]


def create_prefix_figures(
    probabilities: NDArray[np.float32], labels: Sequence[str], lengths: list[int], tokens: list[str]
) -> list[Figure]:
    """Show `probabilities`, (prefix_count, class_count), for an input's prefixes of `lengths` that end in `tokens`."""
    top_class_ids = np.argsort(-probabilities[-1])[:5].tolist()
    lines = {labels[class_id]: (lengths, probabilities[:, class_id].tolist()) for class_id in top_class_ids}
    columns = {
        "token": tokens,
        "prediction": [labels[class_id] for class_id in probabilities.argmax(1)],
        "probability": probabilities.max(1).tolist(),
    }
    return [
        Chart("The most probable labels, as the input is read", "step", lines),
        create_step_table(lengths, columns),
    ]

"""Classification metrics from the counts of (target, prediction) pairs."""

from collections import Counter
from collections.abc import Iterable
from statistics import fmean


class ConfusionMatrix:
    """A sparse confusion matrix over every label that is a target or a prediction."""

    def __init__(self, targets: Iterable[str], predictions: Iterable[str]) -> None:
        self.pair_counts = Counter(zip(targets, predictions, strict=True))
        self.target_counts: Counter[str] = Counter()
        self.prediction_counts: Counter[str] = Counter()
        for (target, prediction), count in self.pair_counts.items():
            self.target_counts[target] += count
            self.prediction_counts[prediction] += count
        self.labels = sorted(self.target_counts | self.prediction_counts)

    @property
    def accuracy(self) -> float:
        return sum(self.pair_counts[label, label] for label in self.target_counts) / self.target_counts.total()

    @property
    def macro_f1(self) -> float:
        return fmean(map(self.compute_f1, self.labels))

    def compute_precision(self, label: str) -> float:
        return self.pair_counts[label, label] / (self.prediction_counts[label] or 1)

    def compute_recall(self, label: str) -> float:
        return self.pair_counts[label, label] / (self.target_counts[label] or 1)

    def compute_f1(self, label: str) -> float:
        return 2 * self.pair_counts[label, label] / (self.target_counts[label] + self.prediction_counts[label])

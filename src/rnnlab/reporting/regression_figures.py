"""Figures of a regression model's errors."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rnnlab.reporting.figures import Chart, Figure, Table
from rnnlab.reporting.sequence_figures import create_step_table
from rnnlab.utils.formatting import truncate_text

_MAX_BIN_COUNT = 20


def create_error_figures(
    targets: NDArray[np.float64], predictions: NDArray[np.float64], describe_input: Callable[[int], str]
) -> list[Figure]:
    """Show the mean prediction for each quantile bin of `targets`, and the largest errors."""
    bins = np.array_split(np.argsort(targets), min(_MAX_BIN_COUNT, len(targets)))
    mean_targets = [float(targets[rows].mean()) for rows in bins]
    mean_predictions = [float(predictions[rows].mean()) for rows in bins]
    lines = {"prediction": (mean_targets, mean_predictions), "ideal": (mean_targets, mean_targets)}
    error_rows = [
        [truncate_text(describe_input(row)), float(targets[row]), float(predictions[row])]
        for row in np.argsort(-abs(predictions - targets))[:10].tolist()
    ]
    return [
        Chart("Mean prediction against the target", "target", lines),
        Table("Largest errors", ["input", "target", "prediction"], error_rows),
    ]


def create_prefix_figures(predictions: list[float], lengths: list[int], tokens: list[str]) -> list[Figure]:
    """Show the `predictions` for an input's prefixes of `lengths` that end in `tokens`."""
    return [
        Chart("The prediction, as the input is read", "step", {"prediction": (lengths, predictions)}),
        create_step_table(lengths, {"token": tokens, "prediction": predictions}),
    ]

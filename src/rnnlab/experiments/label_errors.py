"""Out-of-fold predictions, ranked by how strongly the model disagrees with each target."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch
from rapidfuzz.distance import Hamming, Levenshtein

from rnnlab.data.examples import Examples, Target
from rnnlab.reporting.spreadsheets import escape_formula
from rnnlab.tasks.base import AnyTask
from rnnlab.tasks.regression import RegressionPreprocessor
from rnnlab.tasks.results import Prediction
from rnnlab.tasks.tagging import TaggingTask
from rnnlab.utils.filesystem import replace_atomically


class OutOfFoldRow(TypedDict):
    line: int | None  # in the data file
    fold: int
    input: str  # the name of the example's file, or else its text, or empty
    target: str
    prediction: str
    error: float


def predict_fold(task: AnyTask, model: torch.nn.Module, examples: Examples, fold_number: int) -> list[OutOfFoldRow]:
    """Return a row for each of `examples`, on which `model` was not trained."""
    predictions = task.predict(model, list(examples.inputs), None)
    lines = [None] * len(examples) if examples.lines is None else list(map(int, examples.lines))
    inputs = examples.file_names or [item if isinstance(item, str) else "" for item in examples.inputs]
    return [
        OutOfFoldRow(
            line=line,
            fold=fold_number,
            input=item,
            target=_format_answer(target),
            prediction=_format_answer(prediction["prediction"]),
            error=round(compute_error(task, target, prediction), 6),
        )
        for line, item, target, prediction in zip(lines, inputs, examples.targets, predictions, strict=True)
    ]


def compute_error(task: AnyTask, target: Target, prediction: Prediction) -> float:
    """Return how far `prediction` is from `target`: in probability, in tags, in edits, or in the target's unit.

    A vector's components count in standard deviations, so that the one with the largest unit doesn't decide.
    """
    answer = prediction["prediction"]
    if isinstance(target, tuple):
        probabilities = prediction["probabilities"]
        labels = {*probabilities, *map(str, target)}
        return max(abs((label in target) - probabilities.get(label, 0.0)) for label in labels)
    if not isinstance(target, str):
        assert isinstance(task.preprocessor, RegressionPreprocessor)
        std = task.preprocessor.target.std
        errors = np.asarray(answer, np.float64).ravel() - np.asarray(target, np.float64).ravel()
        return float(np.nanmean(np.abs(errors.reshape(-1, len(std))) / (std if len(std) > 1 else 1)))
    if "probabilities" in prediction:
        return 1 - prediction["probabilities"].get(target, 0.0)
    if isinstance(task, TaggingTask):
        tag_target = task.preprocessor.target
        tags = tag_target.tokenizer.split(target)
        return Hamming.normalized_distance(*tag_target.select_scored([tags, prediction["tags"]], [tags, tags]))
    if " " in target:
        return Levenshtein.normalized_distance(target.split(), str(answer).split())
    return Levenshtein.normalized_distance(target, str(answer))


def write_out_of_fold_file(path: Path, rows: Sequence[OutOfFoldRow]) -> None:
    """Write `rows` as CSV, the largest error first."""
    with (
        replace_atomically(path) as partial_path,
        partial_path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(rows[0])
        for row in sorted(rows, key=lambda row: (-row["error"], row["line"] or 0)):
            writer.writerow(map(escape_formula, row.values()))


def _format_answer(answer: object) -> str:
    if isinstance(answer, tuple | list | np.ndarray):
        return ", ".join(map(_format_answer, answer))
    return f"{answer:.7g}" if isinstance(answer, float) else str(answer)

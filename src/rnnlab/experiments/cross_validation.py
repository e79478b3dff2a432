"""`task.folds`: train and score one more model for each fold, beside the run's own."""

import logging
import math
import shutil
import statistics
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypedDict, cast

import torch
from torch import Tensor

from rnnlab.config.schema import Config
from rnnlab.data.preprocessing.base import Splits
from rnnlab.experiments.label_errors import OutOfFoldRow, predict_fold, write_out_of_fold_file
from rnnlab.experiments.scoring import score_best_weights
from rnnlab.experiments.setup import create_trainer
from rnnlab.runs.directory import OUT_OF_FOLD_FILE, read_mapping
from rnnlab.runs.result import Metrics, RunScores, SplitScores
from rnnlab.tasks.preparation import prepare_data
from rnnlab.tasks.registry import create_task
from rnnlab.training.callbacks import Callback, EarlyStopping
from rnnlab.training.trainer import Trainer
from rnnlab.utils.filesystem import write_text_atomically
from rnnlab.utils.formatting import format_value
from rnnlab.utils.serialization import dump_json

_PROGRESS_DIRECTORY = ".folds"  # holds the finished folds until all are, so that resuming repeats none
_PER_FOLD_KEYS = ("task.window", "task.season")  # a backtest infers them from its own, shorter, training period

logger = logging.getLogger(__name__)


class FoldResult(TypedDict):
    budget: list[int | None]  # the epochs, steps and patience that it was trained with
    scores: SplitScores
    rows: list[OutOfFoldRow]


class BestWeights(Callback):
    """Keep a copy of the weights that are best on validation."""

    def __init__(self) -> None:
        self.weights: dict[str, Tensor] = {}

    def on_checkpoint(self, trainer: Trainer) -> None:
        if trainer.state.is_at_best_epoch:
            self.weights = {name: tensor.clone() for name, tensor in trainer.model.state_dict().items()}


def load_folds(main_trainer: Trainer, inferred_keys: Collection[str]) -> Iterator[Splits]:
    """Return the splits of each fold. Raise `InputError` at once if the data is too small for them."""
    config = _create_fold_config(main_trainer, inferred_keys)
    return create_task(config, main_trainer.task.preprocessor).loader.load_folds()


def cross_validate(
    main_trainer: Trainer,
    folds: Iterable[Splits],
    inferred_keys: Collection[str],
    directory: Path,
    callbacks: Sequence[Callback],
) -> list[SplitScores]:
    """Return the scores of each of `folds`, trained as `main_trainer` was, and write their predictions."""
    config = _create_fold_config(main_trainer, inferred_keys)
    metric = main_trainer.task.metric_specs[0].name
    results = []
    for number, splits in enumerate(folds, 1):
        for callback in callbacks:
            callback.on_fold_start(main_trainer, number)
        result = _run_fold(main_trainer, config, splits, number, directory / _PROGRESS_DIRECTORY / f"{number}.json")
        results.append(result)
        score = format_value(result["scores"]["test"][metric])
        logger.info(f"Fold {number}/{config.task.folds}: test {metric} {score}")
    main_trainer.context.run_on_rank_zero(lambda: _write_predictions(directory, results))
    return [result["scores"] for result in results]


def summarize_folds(folds: Sequence[SplitScores], holdout: SplitScores) -> RunScores:
    """Return the fields of result.json for `folds`. `holdout` has the scores of the run's own checkpoint."""
    tests = [fold["test"] for fold in folds]
    baselines = [fold["baseline"] for fold in folds]
    baseline_names = dict.fromkeys(baseline["name"] for baseline in baselines)
    result: RunScores = {
        "val": _average_metrics([fold["val"] for fold in folds]),
        "test": _average_metrics(tests),
        "test_std": {name: statistics.stdev(values) for name, values in _collect_metrics(tests).items()},
        "baseline": {"name": " or ".join(baseline_names), **_average_metrics(baselines)},
        "folds": list(folds),
        "holdout": holdout,
    }
    if components := holdout.get("components"):
        result["components"] = {
            name: {
                "val": _average_metrics([fold["components"][name]["val"] for fold in folds]),
                "test": _average_metrics([fold["components"][name]["test"] for fold in folds]),
                "parameters": component["parameters"],
            }
            for name, component in components.items()
        }
    return result


def _create_fold_config(main_trainer: Trainer, inferred_keys: Collection[str]) -> Config:
    return main_trainer.task.config.with_values({key: None for key in _PER_FOLD_KEYS if key in inferred_keys})


def _run_fold(main_trainer: Trainer, config: Config, splits: Splits, number: int, path: Path) -> FoldResult:
    """Return the result that an interrupted run stored at `path`, or else train the fold and store it there."""
    context = main_trainer.context
    budget = [config.trainer.epochs, config.trainer.max_steps, config.trainer.patience]
    stored = context.run_on_rank_zero(lambda: read_mapping(path) if path.exists() else {})
    if stored.get("budget") == budget:
        return cast(FoldResult, stored)

    data = prepare_data(config, splits)
    trainer = create_trainer(config, data, main_trainer.model.backend, context)
    best_weights = BestWeights()
    trainer.fit([best_weights, EarlyStopping()])

    def score_fold() -> FoldResult:
        scores, _ = score_best_weights(trainer, best_weights.weights, data.datasets["test"])
        with torch.no_grad():  # a forecast's folds are backtests, which have no labels to question
            rows = (
                [] if config.task.kind == "forecast" else predict_fold(trainer.task, trainer.model, splits.test, number)
            )
        result = FoldResult(budget=budget, scores=scores, rows=rows)
        path.parent.mkdir(exist_ok=True)
        write_text_atomically(path, dump_json(result))
        return result

    return context.run_on_rank_zero(score_fold)


def _write_predictions(directory: Path, results: Sequence[FoldResult]) -> None:
    if rows := [row for result in results for row in result["rows"]]:
        write_out_of_fold_file(directory / OUT_OF_FOLD_FILE, rows)
        logger.info(f"Out-of-fold predictions, with the likely label errors first: {directory / OUT_OF_FOLD_FILE}")
    shutil.rmtree(directory / _PROGRESS_DIRECTORY)


def _collect_metrics(fold_metrics: Sequence[Metrics]) -> dict[str, list[float]]:
    """Return the values of each metric that is a finite number in every fold."""
    values = {name: [metrics.get(name) for metrics in fold_metrics] for name in fold_metrics[0]}
    return {
        name: cast(list[float], items)
        for name, items in values.items()
        if all(isinstance(item, int | float) and math.isfinite(item) for item in items)
    }


def _average_metrics(fold_metrics: Sequence[Metrics]) -> Metrics:
    """Return each metric's mean over the folds; `examples` is their total."""
    return {
        name: sum(values) if name == "examples" else statistics.fmean(values)
        for name, values in _collect_metrics(fold_metrics).items()
    }

"""Score a trained model on the test split."""

from collections.abc import Mapping

import torch
from torch import Tensor

from rnnlab.data.datasets import Dataset
from rnnlab.runs.result import SplitScores
from rnnlab.tasks.results import Scores
from rnnlab.training.trainer import Trainer


def score_best_weights(trainer: Trainer, weights: Mapping[str, Tensor], test: Dataset) -> tuple[SplitScores, Scores]:
    """Load `weights`, the best on validation, into the model. Return all its scores, and the task's on `test`."""
    task = trainer.task
    record = trainer.state.history[trainer.state.best_epoch - 1]
    test = test.to(trainer.context.device)
    trainer.model.load_state_dict(weights)
    with torch.no_grad():
        test_scores = task.evaluate(trainer.model.eval(), test)
        scores: SplitScores = {
            "val": record["val"],
            "test": test_scores.metrics,
            "baseline": task.evaluate_baseline(test).to_dict(),
        }
        if test_scores.components:
            # A record in format 1 has no components.
            val_components = record["components"] or task.evaluate(trainer.model, trainer.val or test).components
            parameter_counts = task.count_parameters(trainer.model)
            scores["components"] = {
                name: {"val": val_components[name], "test": metrics, "parameters": parameter_counts[name]}
                for name, metrics in test_scores.components.items()
            }
    return scores, test_scores

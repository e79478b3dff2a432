"""Build the Optuna study from a search's records."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence

import optuna
from optuna.trial import TrialState

from rnnlab.config.sections.search import SearchConfig
from rnnlab.experiments.search.pruning import create_pruner
from rnnlab.experiments.search.space import Distributions
from rnnlab.experiments.search.state import TrialRecord
from rnnlab.metrics.specs import MetricSpec

_RANDOM_TRIALS = 5  # before the TPE sampler uses the scores; a search of minutes has only tens of trials
_MIN_TRIALS_FOR_IMPORTANCE = 4


def create_study(
    records: Sequence[TrialRecord], distributions: Distributions, metric: MetricSpec, options: SearchConfig, seed: int
) -> optuna.Study:
    """Return a study that has seen `records`. A failed trial counts as pruned, so that the sampler avoids its like."""
    seed = (seed + len(records)) % 2**32  # a resumed search must not repeat its first samples
    sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(seed)
    if options.sampler == "tpe":
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    study = optuna.create_study(
        direction="maximize" if metric.mode == "max" else "minimize",
        sampler=sampler,
        pruner=create_pruner(options.prune),
    )
    for record in records:
        trial = optuna.trial.create_trial(
            state=TrialState.PRUNED if record["score"] is None else TrialState.COMPLETE,
            value=record["score"],
            params=record["parameters"],
            distributions={name: distributions[name] for name in record["parameters"]},
            intermediate_values={index: score for index, score in enumerate(record["scores"]) if score is not None},
        )
        study.add_trial(trial)
    return study


def compute_importances(study: optuna.Study, distributions: Distributions) -> dict[str, float]:
    """Return each key's PED-ANOVA importance, as fractions of 1; empty if the finished trials can't tell."""
    trials = [
        trial for trial in study.get_trials(states=[TrialState.COMPLETE]) if trial.params.keys() == distributions.keys()
    ]
    if len(trials) < _MIN_TRIALS_FOR_IMPORTANCE or len({trial.value for trial in trials}) == 1:
        return {}
    finished_study = optuna.create_study(direction=study.direction)
    finished_study.add_trials(trials)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # in Optuna 4 the evaluator warns that it is experimental
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        return optuna.importance.get_param_importances(finished_study, evaluator=evaluator)


@contextlib.contextmanager
def silence_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)

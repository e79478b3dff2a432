"""What a task returns from evaluation, prediction and inspection."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypedDict

from torch import Tensor

from rnnlab.reporting.figures import Figure
from rnnlab.runs.result import Metrics as Metrics


def _compute_no_interval() -> None:
    """Return None. Unlike a lambda, this default can be pickled for the other processes."""


@dataclass(frozen=True)
class Scores:
    metrics: Metrics
    create_figures: Callable[[], list[Figure]] = list  # deferred, because validation needs no figures
    components: dict[str, Metrics] = field(default_factory=dict)  # an ensemble's `network` and `svm`
    # 95%, of the primary metric
    compute_confidence_interval: Callable[[], tuple[float, float] | None] = _compute_no_interval


@dataclass(frozen=True)
class Baseline:
    """The scores of a naive predictor."""

    name: str
    metrics: Metrics

    def to_dict(self) -> dict[str, str | float]:
        """Return the `baseline` object of result.json."""
        return {"name": self.name, **self.metrics}


class Entity(TypedDict):
    text: str
    label: str
    start: int  # character offsets in the input
    end: int


class Prediction(TypedDict, total=False):
    """One object of `predict --json`. Every kind has `prediction`."""

    prediction: object
    probability: float
    probabilities: dict[str, float]
    tokens: list[str]
    tags: list[str]
    entities: list[Entity]


@dataclass(frozen=True)
class Probe:
    """A model's behavior on one input."""

    step_names: list[str]  # one for each step of the recurrent layers
    figures: list[Figure]
    compute_output: Callable[[], Tensor]  # runs a forward pass, and returns the scalar behind the final prediction

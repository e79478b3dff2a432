"""The schemas of result.json and metrics.jsonl."""

from typing import Literal, TypedDict

from rnnlab.utils.typing import JsonObject

Metrics = dict[str, float]
Status = Literal["running", "finished", "interrupted", "failed", "pruned"]


class EpochRecord(TypedDict):
    """A line of metrics.jsonl."""

    epoch: int
    seconds: float
    lr: float
    grad_norm: float
    train: Metrics
    val: Metrics
    components: dict[str, Metrics]  # an ensemble's validation metrics, by component
    step_losses: list[tuple[int, float]]  # (step, mean training loss since the previous pair or the epoch's start)


class ComponentResult(TypedDict):
    """The scores of the network or the SVM of an ensemble, alone."""

    val: Metrics
    test: Metrics
    parameters: int


class SplitScores(TypedDict, total=False):
    """The scores of one model, or their means over folds."""

    val: Metrics
    test: Metrics
    baseline: JsonObject  # its `name`, and its metrics on the test split
    components: dict[str, ComponentResult]


class RunScores(SplitScores, total=False):
    confidence_interval: tuple[float, float]  # of the primary metric on the test split, at 95%
    folds: list[SplitScores]
    test_std: Metrics  # over `folds`
    holdout: SplitScores  # with `folds`, the scores of the checkpoint itself


class RunResult(RunScores, total=False):
    """result.json. The scores are those of the last time that the run finished."""

    status: Status
    error: str
    task: str
    metric: str
    ranking: list[JsonObject]  # the `name` and `mode` of each metric that ranks runs, in order
    engine: str
    device: str
    parameters: int
    data: dict[str, str]  # each split's fingerprint
    versions: dict[str, str]
    inferred: JsonObject  # the keys that were decided from the data, with their values
    warnings: list[str]
    best_epoch: int
    seconds: float


class ResultRow(RunResult):
    """A result as `rnnlab runs --json` lists it."""

    folder: str
    config: JsonObject

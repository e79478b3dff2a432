"""What a checkpoint holds. `io` maps these fields to their stored keys, so renaming one changes no file."""

from dataclasses import dataclass, field

from torch import Tensor

from rnnlab.runs.result import EpochRecord
from rnnlab.utils.typing import JsonObject

FORMAT_VERSION = 2


@dataclass
class TrainerState:
    """How far training has come."""

    step: int = 0
    skipped_steps: int = 0  # of the epochs that trainer.max_steps cut short
    history: list[EpochRecord] = field(default_factory=list)
    best_epoch: int = 0
    epochs_without_improvement: int = 0

    # Within the current epoch. On a GPU the sums stay tensors, so that no step waits for the device.
    batch_index: int = 0
    target_count: int = 0
    loss_sum: float | Tensor = 0.0  # of this process
    grad_norm_sum: float | Tensor = 0.0
    seconds: float = 0.0
    loss_totals: list[tuple[int, int, float]] = field(default_factory=list)  # (step, target_count, loss sum)

    @property
    def is_at_best_epoch(self) -> bool:
        """Whether the current weights are those that scored best on validation."""
        return self.batch_index == 0 and self.best_epoch == len(self.history)

    def reset_epoch(self) -> None:
        self.batch_index = 0
        self.target_count = 0
        self.loss_sum = 0.0
        self.grad_norm_sum = 0.0
        self.seconds = 0.0
        self.loss_totals = []


@dataclass(frozen=True)
class TrainingSnapshot:
    """What resuming needs besides the weights."""

    state: TrainerState
    optimizer: dict[str, Tensor]  # `exp_avg/<parameter name>` and `exp_avg_sq/<parameter name>`
    rank_states: list[dict[str, Tensor]]  # each process's random state, loss sum and recurrent state
    thread_count: int


@dataclass(frozen=True)
class Checkpoint:
    config: JsonObject
    preprocessor: JsonObject
    fingerprints: dict[str, str]  # of each split
    weights: dict[str, Tensor]
    cell_fingerprint: str | None = None  # of a custom cell's graph
    refit_weights: dict[str, Tensor] = field(default_factory=dict)  # trained further on all rows, for prediction
    training: TrainingSnapshot | None = None

"""The callback that writes a run's checkpoints."""

from dataclasses import replace
from pathlib import Path

from rnnlab.checkpoint.io import save_checkpoint
from rnnlab.checkpoint.restore import compute_cell_fingerprint, remove_directories
from rnnlab.checkpoint.schema import Checkpoint, TrainingSnapshot
from rnnlab.runs.directory import BEST_CHECKPOINT, LAST_CHECKPOINT
from rnnlab.tasks.base import AnyTask
from rnnlab.training.callbacks import Callback
from rnnlab.training.trainer import Trainer


class CheckpointWriter(Callback):
    """Write last.safetensors, and before it best.safetensors if the epoch is the best so far."""

    def __init__(self, directory: Path, task: AnyTask, fingerprints: dict[str, str]) -> None:
        self._directory = directory
        self._template = Checkpoint(
            config=remove_directories(task.config).to_dict(),
            preprocessor=task.preprocessor.to_dict(),
            fingerprints=fingerprints,
            weights={},
            cell_fingerprint=compute_cell_fingerprint(task.config),
        )

    def on_checkpoint(self, trainer: Trainer) -> None:
        snapshot = trainer.create_snapshot()
        trainer.context.run_on_rank_zero(lambda: self._write_files(trainer, snapshot))

    def _write_files(self, trainer: Trainer, snapshot: TrainingSnapshot) -> None:
        checkpoint = replace(self._template, weights=trainer.model.state_dict())
        if trainer.state.is_at_best_epoch:
            save_checkpoint(checkpoint, self._directory / BEST_CHECKPOINT)
        save_checkpoint(replace(checkpoint, training=snapshot), self._directory / LAST_CHECKPOINT)

"""The epoch loop. The backend supplies the step, and callbacks write the files."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rnnlab.backends.packing import IndexArray
from rnnlab.checkpoint.schema import TrainerState, TrainingSnapshot
from rnnlab.config.schema import TrainerConfig
from rnnlab.data.datasets import Batch, Dataset
from rnnlab.errors import Interrupted, RunError
from rnnlab.metrics.specs import is_better_than
from rnnlab.models.base import RecurrentModel
from rnnlab.runs.result import EpochRecord
from rnnlab.tasks.base import AnyTask
from rnnlab.tasks.results import Scores
from rnnlab.training.callbacks import Callback
from rnnlab.training.distributed import DistributedContext
from rnnlab.training.lr_scheduler import get_learning_rate
from rnnlab.training.signals import defer_signals
from rnnlab.utils import progress

_LOSS_POINT_COUNT = 100  # in a run's training curve
_SYNC_INTERVAL = 16  # steps, where reading the loss waits for a device or for other processes
_MAX_GROUP_BATCHES = 16
_MAX_GROUP_BYTES = 1 << 21  # of the inputs of batches that are assembled together


class LocalBatch(NamedTuple):
    """One process's part of a batch."""

    batch: Batch
    loss_scale: float  # its fraction of the targets, times the number of processes
    target_count: int  # over all processes


class Trainer:
    """Train `model` under `config`, by default the task's, whose `epochs` and `batch_size` must be resolved."""

    def __init__(
        self,
        task: AnyTask,
        model: RecurrentModel,
        train: Dataset,
        val: Dataset | None,
        context: DistributedContext,
        config: TrainerConfig | None = None,
    ) -> None:
        self.task = task
        self.model = model
        self.train = train
        self.val = val
        self.context = context
        self.config = config or task.config.trainer
        self.state = TrainerState()
        self.epoch_count = self.config.epochs or 0
        self.train_step = model.backend.create_train_step(
            context.wrap_model(model), task.compute_loss, self.config, capturable=task.supports_graph_capture
        )
        self._steps_per_epoch = len(self.sample_batches(epoch=1))
        self._recurrent_state: Tensor | None = None  # the next batch's initial state
        self._callbacks: Sequence[Callback] = ()
        self._timer_start = time.monotonic()
        self._checkpoint_time = time.monotonic()

    @property
    def total_steps(self) -> int:
        step_count = self.epoch_count * self._steps_per_epoch - self.state.skipped_steps
        return min(step_count, self.config.max_steps or step_count)

    @property
    def has_steps_left(self) -> bool:
        return len(self.state.history) < self.epoch_count and self.state.step < self.total_steps

    def sample_batches(self, epoch: int) -> list[IndexArray]:
        """Return the rows of each batch of `epoch`, which counts from 1."""
        rng = np.random.default_rng([self.task.config.seed, epoch])
        return self.train.sample_epoch(self.config.batch_size or 1, self.config.min_epoch_steps, rng)

    def fit(self, callbacks: Sequence[Callback] = ()) -> None:
        """Train until the budget is used or one of `callbacks` stops it. A signal saves, then raises `Interrupted`."""
        self._callbacks = callbacks
        for callback in callbacks:
            callback.on_train_start(self)
        self._timer_start = time.monotonic()
        with defer_signals() as signals:
            while self.has_steps_left and not self._should_stop():
                self._train_epoch(signals)
                record = self._end_epoch()
                self._save_checkpoint()
                for callback in callbacks:
                    callback.on_epoch_end(self, record)
                if any(self.context.all_gather(bool(signals))):
                    raise Interrupted

    def assemble_batches(self, row_batches: Sequence[IndexArray]) -> Iterator[LocalBatch]:
        """Yield this process's part of each of `row_batches`.

        Several are assembled in a row: a step evicts this code from the cache, which makes it about four times slower.
        """
        group: list[LocalBatch] = []
        for rows in row_batches:
            group.append(self._assemble_batch(rows))
            byte_count = sum(local.batch.inputs.nbytes for local in group)
            if len(group) == _MAX_GROUP_BATCHES or byte_count >= _MAX_GROUP_BYTES:
                yield from group
                group = []
        yield from group

    def _assemble_batch(self, rows: IndexArray) -> LocalBatch:
        world_size = self.context.world_size
        target_count = self.train.count_targets(rows)
        loss_scale = 1.0
        if world_size > 1:
            local_rows = np.ascontiguousarray(rows[self.context.rank :: world_size])
            loss_scale = world_size * self.train.count_targets(local_rows) / target_count
            rows = local_rows if len(local_rows) else rows[:1]  # a process without rows takes part with scale 0
        return LocalBatch(self.train.get_batch(rows), loss_scale, target_count)

    def step(self, local_batch: LocalBatch) -> None:
        """Take one optimizer step, together with the other processes."""
        state = self.state
        batch, loss_scale, target_count = local_batch
        result = self.train_step(
            batch,
            self._recurrent_state,
            lr=get_learning_rate(self.config, state.step, self.total_steps),
            step=state.step + 1,
            loss_scale=loss_scale,
        )
        self._recurrent_state = result.state if self.train.carries_state else None
        state.loss_sum += result.loss * target_count
        state.grad_norm_sum += result.grad_norm
        state.target_count += target_count
        state.batch_index += 1
        state.step += 1

    def create_snapshot(self) -> TrainingSnapshot:
        """Return what resuming needs besides the weights. Every process must call this."""
        rank_state = {
            "rng_state": torch.get_rng_state(),
            "loss_sum": torch.tensor(float(self.state.loss_sum), dtype=torch.float64),
        }
        if self.context.device.type == "cuda":
            rank_state["cuda_rng_state"] = torch.cuda.get_rng_state(self.context.device)
        if self._recurrent_state is not None:
            rank_state["recurrent_state"] = self._recurrent_state.cpu()
        rank_states = self.context.all_gather(rank_state)
        return TrainingSnapshot(
            self.state, self.train_step.optimizer.state_dict(), rank_states, torch.get_num_threads()
        )

    def load_snapshot(self, snapshot: TrainingSnapshot) -> None:
        device = self.context.device
        rank_state = snapshot.rank_states[self.context.rank]
        self.state = snapshot.state
        self.state.loss_sum = rank_state["loss_sum"].item()
        self.train_step.optimizer.load_state_dict(snapshot.optimizer)
        torch.set_rng_state(rank_state["rng_state"])
        if device.type == "cuda" and "cuda_rng_state" in rank_state:
            torch.cuda.set_rng_state(rank_state["cuda_rng_state"], device)
        if "recurrent_state" in rank_state:
            self._recurrent_state = rank_state["recurrent_state"].to(device)

    def _should_stop(self) -> bool:
        return any(self.context.all_gather(any(callback.should_stop(self) for callback in self._callbacks)))

    def _train_epoch(self, signals: list[int]) -> None:
        state = self.state
        epoch = len(state.history) + 1
        batches = self.sample_batches(epoch)
        batch_count = min(len(batches), state.batch_index + self.total_steps - state.step)
        log_interval = math.ceil(self.total_steps / _LOSS_POINT_COUNT)
        sync_interval = 1 if self.context.device.type == "cpu" and self.context.world_size == 1 else _SYNC_INTERVAL
        self.model.train()
        with progress.create_bar(
            f"epoch {epoch}/{self.epoch_count}", batch_count, "batch", state.batch_index
        ) as advance:
            for local_batch in self.assemble_batches(batches[state.batch_index : batch_count]):
                self.step(local_batch)
                advance(1)
                if state.step % log_interval == 0:
                    self._log_loss()
                for callback in self._callbacks:
                    callback.on_step_end(self)
                if state.batch_index % sync_interval == 0 and state.batch_index < batch_count:
                    self._sync_and_checkpoint(signals)
        state.skipped_steps += len(batches) - batch_count

    def _log_loss(self) -> None:
        state = self.state
        state.loss_totals.append((state.step, state.target_count, self._gather_loss_sum()))
        step, loss = _compute_step_losses(state.loss_totals[-2:])[-1]
        for callback in self._callbacks:
            callback.on_log(self, step, loss)

    def _gather_loss_sum(self) -> float:
        return sum(self.context.all_gather(float(self.state.loss_sum))) / self.context.world_size

    def _sync_and_checkpoint(self, signals: list[int]) -> None:
        """Between steps: fail if the loss is not finite, and save if a checkpoint is due or a signal has arrived."""
        is_due = time.monotonic() - self._checkpoint_time >= self.config.checkpoint_seconds
        local_status = float(self.state.loss_sum + self.state.grad_norm_sum), is_due, bool(signals)
        totals, due_flags, signal_flags = zip(*self.context.all_gather(local_status), strict=True)
        self._require_finite(sum(totals))
        if any(due_flags) or any(signal_flags):
            self._save_checkpoint()
        if any(signal_flags):
            raise Interrupted

    def _save_checkpoint(self) -> None:
        self._update_seconds()
        for callback in self._callbacks:
            callback.on_checkpoint(self)
        self._checkpoint_time = time.monotonic()

    def _end_epoch(self) -> EpochRecord:
        """Validate, append the epoch's record to the history, and return it."""
        state = self.state
        loss = self._gather_loss_sum() / state.target_count
        grad_norm = float(state.grad_norm_sum) / state.batch_index
        self._require_finite(loss + grad_norm)
        scores = self.context.run_on_rank_zero(self._validate)
        self._require_finite(scores.metrics.get("loss", 0.0))
        self._update_seconds()
        record: EpochRecord = {
            "epoch": len(state.history) + 1,
            "seconds": round(state.seconds, 3),
            "lr": get_learning_rate(self.config, state.step - 1, self.total_steps),
            "grad_norm": grad_norm,
            "train": {"loss": loss},
            "val": scores.metrics,
            "components": scores.components,
            "step_losses": _compute_step_losses(state.loss_totals),
        }
        if self._is_improvement(record):
            state.best_epoch = record["epoch"]
            state.epochs_without_improvement = 0
        else:
            state.epochs_without_improvement += 1
        state.history.append(record)
        state.reset_epoch()
        self._recurrent_state = None
        return record

    def _validate(self) -> Scores:
        """Return the validation scores without their figures, which can't be sent to other processes."""
        if self.val is None:
            return Scores({})
        with torch.no_grad():
            scores = self.task.validate(self.model.eval(), self.val)
        return Scores(scores.metrics, components=scores.components)

    def _is_improvement(self, record: EpochRecord) -> bool:
        if self.val is None or not self.state.history:
            return True
        best_record = self.state.history[self.state.best_epoch - 1]
        specs = self.task.metric_specs
        if best_network := best_record["components"].get("network"):  # an ensemble's changes are mostly noise
            return is_better_than(specs, record["components"]["network"], best_network)
        return is_better_than(specs, record["val"], best_record["val"])

    def _update_seconds(self) -> None:
        now = time.monotonic()
        self.state.seconds += now - self._timer_start
        self._timer_start = now

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise RunError(
                f"The loss or its gradient is no longer finite, at step {self.state.step}. Try a lower trainer.lr "
                f"than {self.config.lr:g}, trainer.clip=1, or a gated cell such as model.cell=gru."
            )


def _compute_step_losses(loss_totals: Sequence[tuple[int, int, float]]) -> list[tuple[int, float]]:
    """Return (step, mean loss since the previous step listed) from an epoch's running totals."""
    return [
        (step, (loss_sum - previous_sum) / (count - previous_count))
        for (_, previous_count, previous_sum), (step, count, loss_sum) in itertools.pairwise(
            [(0, 0, 0.0), *loss_totals]
        )
    ]

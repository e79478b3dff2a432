"""Write metrics.jsonl, train.log and TensorBoard events."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rnnlab.runs.directory import LOG_FILE, METRICS_FILE
from rnnlab.runs.result import EpochRecord
from rnnlab.training.callbacks import Callback
from rnnlab.training.trainer import Trainer
from rnnlab.utils.filesystem import write_text_atomically
from rnnlab.utils.formatting import escape_control_characters, format_value
from rnnlab.utils.serialization import dump_json

logger = logging.getLogger(__name__)


class MetricsLogger(Callback):
    """Record each epoch. The checkpoint's history is the source, so resuming restores what a kill left unwritten."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def on_train_start(self, trainer: Trainer) -> None:
        trainer.context.run_on_rank_zero(lambda: self._restore_records(trainer))

    def on_epoch_end(self, trainer: Trainer, record: EpochRecord) -> None:
        trainer.context.run_on_rank_zero(lambda: self._write_records(trainer, [record]))

    def _restore_records(self, trainer: Trainer) -> None:
        if history := trainer.state.history:
            text = (self._directory / LOG_FILE).read_text(encoding="utf-8", errors="replace")
            self._write_records(trainer, [record for record in history if f" epoch {record['epoch']}/" not in text])

    def _write_records(self, trainer: Trainer, new_records: list[EpochRecord]) -> None:
        lines = [dump_json(record) + "\n" for record in trainer.state.history]
        write_text_atomically(self._directory / METRICS_FILE, "".join(lines))
        for record in new_records:
            logger.info(_format_record(trainer, record))
            if trainer.config.tensorboard:
                _write_tensorboard_events(self._directory / "tensorboard", record)


def _format_record(trainer: Trainer, record: EpochRecord) -> str:
    metric_names = dict.fromkeys(["loss", *(spec.name for spec in trainer.task.metric_specs)])
    fields = [
        f"epoch {record['epoch']}/{trainer.epoch_count}",
        f"loss {format_value(record['train']['loss'])}",
        *(f"val {name} {format_value(record['val'][name])}" for name in metric_names if name in record["val"]),
    ]
    if network_metrics := record["components"].get("network"):
        name = trainer.task.primary_metric.name
        fields.append(f"network alone {format_value(network_metrics[name])}")
    fields += [f"grad norm {record['grad_norm']:.3g}", f"{record['seconds']:.1f} s"]
    if record["epoch"] == trainer.state.best_epoch:
        fields.append("(best)")
    return "  ".join(fields)


def _write_tensorboard_events(directory: Path, record: EpochRecord) -> None:
    from tensorboard.summary import Writer

    scalars = {
        **{f"train/{name}": value for name, value in record["train"].items()},
        **{f"val/{name}": value for name, value in record["val"].items()},
        "lr": record["lr"],
        "grad_norm": record["grad_norm"],
    }
    writer = Writer(str(directory))
    for name, value in scalars.items():
        writer.add_scalar(name, value, record["epoch"])
    for step, loss in record["step_losses"]:
        writer.add_scalar("train/step_loss", loss, step)
    writer.close()


class LogCapture(logging.Handler):
    """Collect rnnlab's warnings, and its log lines, which are buffered until `write_to` names a file."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self.warnings: list[str] = []
        self._lines: list[str] = []
        self._path: Path | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.warnings.append(record.getMessage())
        self._lines.append(escape_control_characters(self.format(record)))
        if self._path:
            self.write_to(self._path)

    def discard_buffer(self) -> None:
        self._lines.clear()

    def write_to(self, path: Path) -> None:
        """Append the buffered lines to `path`, and each later line as it arrives."""
        self._path = path
        with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(f"{line}\n" for line in self._lines)
        self._lines.clear()


@contextmanager
def capture_log() -> Iterator[LogCapture]:
    package_logger = logging.getLogger("rnnlab")
    capture = LogCapture()
    package_logger.addHandler(capture)
    try:
        yield capture
    finally:
        package_logger.removeHandler(capture)

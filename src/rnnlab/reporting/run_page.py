"""Write a run's report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from rnnlab.config.schema import Config, TrainerConfig
from rnnlab.metrics.specs import get_result_specs, is_better_than_baseline
from rnnlab.reporting.figures import Chart, Figure, Line
from rnnlab.reporting.page import write_page
from rnnlab.reporting.redaction import PathRedactor
from rnnlab.reporting.tables import COMPONENT_LABELS, create_result_tables
from rnnlab.runs.result import EpochRecord, RunResult
from rnnlab.utils.formatting import format_value


def get_curve(
    history: Sequence[EpochRecord], split: Literal["train", "val"], metric: str, component: str | None = None
) -> Line:
    """Return the epochs that have `metric` on `split`, and its values; in an ensemble, those of `component`."""
    epochs = []
    values = []
    for record in history:
        metrics = record.get("components", {}).get(component or "", record[split]) if split == "val" else record[split]
        if metrics.get(metric) is not None:
            epochs.append(record["epoch"])
            values.append(metrics[metric])
    return epochs, values


def write_run_page(
    path: Path, config: Config, result: RunResult, history: Sequence[EpochRecord], figures: Sequence[Figure]
) -> None:
    """Write the scores and warnings in `result`, the learning curves in `history`, and the task's `figures`."""
    values = config.to_flat_dict()
    redact = PathRedactor([*values.values(), str(path.absolute())])
    config = config.with_values({name: redact(value) for name, value in values.items() if isinstance(value, str)})
    metric = get_result_specs(result)[0].name
    write_page(
        path,
        title=f"{result['task']}: test {metric} {format_value(result['test'][metric])}",
        subtitle=_summarize_run(config, result, metric, len(history)),
        figures=[*create_result_tables(result), *_create_training_charts(history, metric, config.trainer), *figures],
        config_yaml=config.to_yaml(),
        warnings=[redact(warning) for warning in result.get("warnings", [])],
    )


def _summarize_run(config: Config, result: RunResult, metric: str, epoch_count: int) -> str:
    baseline = result["baseline"]
    subject = "The ensemble of the network and an n-gram SVM" if result.get("components") else "It"
    verb = "beats" if is_better_than_baseline(get_result_specs(result), result["test"], baseline) else "does not beat"
    network = result.get("components", {}).get("network", result)
    epoch = f"epoch {result['best_epoch']} of {epoch_count}"
    summary = (
        f"{subject} {verb} the baseline of {format_value(baseline[metric])} ({baseline['name']}). "
        f"Network: {config.model.summary}, with {network['parameters']:,} parameters. "
        f"{'Best at' if result['val'] else 'Kept'} {epoch}; {result['seconds']:.0f} s."
    )
    if result.get("folds"):
        summary += " Scores are means over the folds; curves and errors are those of the saved model, on its own split."
    return summary


def _create_training_charts(history: Sequence[EpochRecord], metric: str, trainer: TrainerConfig) -> list[Chart]:
    components = history[-1].get("components", {})
    losses = {
        "training": get_curve(history, "train", "loss"),
        "validation": get_curve(history, "val", "loss", "network"),
    }
    charts = [Chart("Loss of the network" if components else "Loss", "epoch", losses)]
    if step_losses := [pair for record in history for pair in record.get("step_losses", [])]:
        line = [step for step, _ in step_losses], [loss for _, loss in step_losses]
        charts.append(Chart("Training loss by step", "step", {"mean since the previous point": line}))

    for name in ("perplexity" if metric == "loss" else metric, "error_rate"):
        curve = get_curve(history, "val", name)
        if len(set(curve[1])) > 1 or (components and curve[1]):  # a constant adds nothing to the table
            lines = {"ensemble" if components else name: curve}
            lines |= {COMPONENT_LABELS[key]: get_curve(history, "val", name, key) for key in components}
            charts.append(Chart(f"Validation {name}", "epoch", lines))

    norms = [record["epoch"] for record in history], [record["grad_norm"] for record in history]
    threshold = {f"clipping by {trainer.clip_by}": trainer.clip} if trainer.clip else None
    return [*charts, Chart("Gradient norm before clipping", "epoch", {"epoch mean": norms}, threshold)]

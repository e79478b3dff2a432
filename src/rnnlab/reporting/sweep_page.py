"""Write a sweep's report.html: the leaderboard, learning curves over seeds, and each swept key's effect."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from rnnlab.config.keys import flatten_values
from rnnlab.config.schema import Config
from rnnlab.metrics.specs import get_result_specs
from rnnlab.reporting.figures import Band, Chart, Figure
from rnnlab.reporting.page import write_page
from rnnlab.reporting.redaction import PathRedactor
from rnnlab.reporting.run_page import get_curve
from rnnlab.reporting.svg import COLORS
from rnnlab.reporting.tables import TextFilter, create_leaderboard_tables, format_settings
from rnnlab.runs.directory import Run
from rnnlab.runs.leaderboard import Group, Leaderboard

KeyT = TypeVar("KeyT", bound=Hashable)

# A run has diverged if its loss or error exceeds the typical run's largest by this factor.
_DIVERGENCE_FACTOR = 4
_MAX_LEGEND_LENGTH = 70  # of a line's settings; longer ones are only in the leaderboard


def write_sweep_page(path: Path, leaderboard: Leaderboard, search_figures: Sequence[Figure] = ()) -> None:
    """Write the page of the runs in `leaderboard`; for a search, after its `search_figures`."""
    values = [value for row in leaderboard.results for value in flatten_values(Config, row["config"]).values()]
    redact = PathRedactor([*values, str(path.absolute())])
    figures: list[Figure] = [*search_figures, *create_leaderboard_tables(leaderboard, redact)]
    for group in leaderboard.groups:
        figures.append(_create_curve_chart(group, "val", group.metric, redact))
        figures.append(_create_curve_chart(group, "train", "loss", redact))
        keys = dict.fromkeys(key for entry in group.entries for key in entry.settings)
        figures += [_create_effect_chart(group, key, redact) for key in keys]
    finished_count = sum(len(group.results) for group in leaderboard.groups)
    pruned_note = f", and {len(leaderboard.pruned)} pruned" if leaderboard.pruned else ""
    warning_counts = Counter(redact(warning) for row in leaderboard.results for warning in row.get("warnings", []))
    write_page(
        path,
        title=f"{'Search' if search_figures else 'Sweep'}: {leaderboard.directory.name}",
        subtitle=f"{finished_count} of {len(leaderboard.results)} runs finished{pruned_note}.",
        figures=figures,
        warnings=[f"{text} ({count} of {len(leaderboard.results)} runs)" for text, count in warning_counts.items()],
    )


def _create_curve_chart(group: Group, split: Literal["train", "val"], metric: str, redact: TextFilter) -> Chart:
    """Return the best settings' curves: the mean over seeds, within a band from the minimum to the maximum."""
    lines = {}
    bands = {}
    run_maxima = []
    for rank, entry in enumerate(group.entries[: len(COLORS)], 1):
        values_by_epoch: dict[float, list[float]] = defaultdict(list)
        for result in entry.results:
            epochs, values = get_curve(Run(Path(result["folder"])).history, split, metric, group.component)
            run_maxima.append(max(values, default=0))
            for epoch, value in zip(epochs, values, strict=True):
                values_by_epoch[epoch].append(value)
        settings = redact(format_settings(entry)) or "default"
        name = f"rank {rank}: {settings}" if len(settings) <= _MAX_LEGEND_LENGTH else f"rank {rank}"
        epochs = sorted(values_by_epoch)
        means, bands[name] = _summarize_values(values_by_epoch, epochs, epochs)
        lines[name] = epochs, means
    title = f"{redact(group.title)}: {split} {metric}"
    if len(group.results) > len(group.entries):
        title += ", mean and range over seeds"
    y_max = _choose_y_max(run_maxima) if split == "train" or _is_minimized(group) else None
    return Chart(title, "epoch", lines, line_bands=bands, y_max=y_max)


def _create_effect_chart(group: Group, key: str, redact: TextFilter) -> Chart:
    """Return the validation score for each value of `key`."""
    scores: dict[str, list[float]] = defaultdict(list)
    for entry in group.entries:
        for score in entry.get_scores("val", group.metric, group.component):
            scores[entry.settings.get(key, "default")].append(score)
    values = sorted(scores, key=_get_sort_key)
    indices = range(len(values))
    means, band = _summarize_values(scores, values, indices)
    return Chart(
        title=f"Effect of {key} on val {group.metric}",
        x_label=key,
        lines={"mean and range over seeds and other keys": (indices, means)},
        band=band,
        x_names=[redact(value) for value in values],
        y_max=_choose_y_max([score for value in values for score in scores[value]]) if _is_minimized(group) else None,
    )


def _get_sort_key(value: str) -> tuple[float, str]:
    """Order numbers by their value, ahead of other texts."""
    try:
        return float(value), value
    except ValueError:
        return math.inf, value


def _summarize_values(
    samples: Mapping[KeyT, Sequence[float]], keys: Sequence[KeyT], xs: Sequence[float]
) -> tuple[list[float], Band]:
    """Return the mean of `samples` for each of `keys`, and their range as a band over `xs`."""
    band = xs, [min(samples[key]) for key in keys], [max(samples[key]) for key in keys]
    return [statistics.mean(samples[key]) for key in keys], band


def _is_minimized(group: Group) -> bool:
    return get_result_specs(group.results[0])[0].mode == "min"


def _choose_y_max(run_maxima: Sequence[float]) -> float | None:
    """Return the limit of an axis on which a diverged run doesn't flatten the others."""
    return _DIVERGENCE_FACTOR * statistics.median_low(run_maxima or [0]) or None

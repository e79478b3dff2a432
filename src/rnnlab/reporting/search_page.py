"""The figures that a search adds to its sweep's report."""

import itertools
import shlex
from collections.abc import Mapping, Sequence

from rnnlab.metrics.specs import MetricSpec
from rnnlab.reporting.figures import Chart, Figure, Table
from rnnlab.reporting.redaction import PathRedactor


def create_search_figures(
    metric: MetricSpec,
    scores: Sequence[float | None],
    importances: Mapping[str, float],
    space: Mapping[str, str],
    argv: Sequence[str],
) -> list[Figure]:
    """Return the command `argv` of the best trial, the search's progress, and each key's importance.

    `scores` has each trial's validation score, or None if it did not finish; the first is the default recipe's.
    """
    finished_scores = {index: score for index, score in enumerate(scores) if score is not None}
    indices = list(finished_scores)
    values = list(finished_scores.values())
    best_values = list(itertools.accumulate(values, max if metric.mode == "max" else min))
    progress = Chart(
        title=f"Search progress: val {metric.name}",
        x_label="trial",
        lines={"best so far": (indices, best_values), "finished trials": (indices, values)},
        levels={"default recipe": values[0]},
    )
    redact = PathRedactor([part for argument in [*argv, *space.values()] for part in argument.split("=", 1)])
    names = sorted(space, key=lambda name: -importances.get(name, 0))
    rows = [[name, redact(space[name]), importances.get(name)] for name in names]
    title = "Importance of each key (PED-ANOVA)" if importances else "Searched keys (too few distinct scores to rank)"
    return [
        Table("To train the best trial again", ["command"], [[shlex.join(map(redact, argv))]]),
        progress,
        Table(title, ["key", "values", "importance"], rows),
    ]

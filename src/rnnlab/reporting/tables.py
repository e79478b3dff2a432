"""The tables of scores that the terminal and the pages share."""

import statistics
from collections.abc import Callable, Mapping, Sequence

from rnnlab.metrics.specs import get_result_specs
from rnnlab.reporting.figures import NumberText, Table
from rnnlab.runs.leaderboard import Entry, Group, Leaderboard
from rnnlab.runs.result import RunResult
from rnnlab.utils.formatting import format_value, truncate_text

COMPONENT_LABELS = {"network": "network", "svm": "SVM"}

TextFilter = Callable[[str], str]


def create_score_table(title: str, scores: Mapping[str, Mapping[str, object]], baseline: Mapping[str, object]) -> Table:
    """Return a row for each metric, with a column for each entry of `scores` and one for `baseline`."""
    columns = [*scores.values(), baseline]
    metric_names = dict.fromkeys(name for column in columns for name in column if name != "name")
    rows = [[name, *(column.get(name) for column in columns)] for name in metric_names]
    return Table(title, ["", *scores, f"baseline ({baseline['name']})"], rows)


def create_result_tables(result: RunResult) -> list[Table]:
    """Return a finished run's scores, those of an ensemble's components, and those of each fold."""
    title = f"{result['task']}, {'best at' if result['val'] else 'after'} epoch {result['best_epoch']}"
    scores = {name: metrics for name, metrics in (("validation", result["val"]), ("test", result["test"])) if metrics}
    if folds := result.get("folds"):
        title = f"{result['task']}, mean of {len(folds)} folds"
        scores["test std"] = {name: std for name, std in result["test_std"].items() if name != "examples"}
    if interval := result.get("confidence_interval"):
        title += (
            f"; 95% interval of test {result['metric']}: {format_value(interval[0])} to {format_value(interval[1])}"
        )
    metric = get_result_specs(result)[0].name
    return [
        create_score_table(title, scores, result["baseline"]),
        _create_component_table(result, metric),
        _create_fold_table(result, metric),
    ]


def create_leaderboard_tables(leaderboard: Leaderboard, filter_text: TextFilter = str) -> list[Table]:
    """Return a ranking for each group, then the unfinished runs. `filter_text` is applied to settings and errors."""
    rows = [
        [leaderboard.get_run_name(result), result.get("status"), filter_text(result.get("error", ""))]
        for result in leaderboard.unfinished
    ]
    return [
        *(_create_ranking_table(leaderboard, group, filter_text) for group in leaderboard.groups),
        Table("Not finished", ["run", "status", "cause"], rows),
    ]


def format_settings(entry: Entry) -> str:
    """Return the swept keys of `entry` as overrides."""
    return " ".join(f"{name}={value}" for name, value in entry.settings.items())


def _create_component_table(result: RunResult, metric: str) -> Table:
    components = result.get("components", {})
    rows = [
        [COMPONENT_LABELS[name], scores["parameters"], scores["val"].get(metric), scores["test"].get(metric)]
        for name, scores in components.items()
    ]
    if rows:
        rows.append(["ensemble", _count_all_parameters(result), result["val"][metric], result["test"][metric]])
    return Table("The ensemble and its components", ["model", "parameters", f"val {metric}", f"test {metric}"], rows)


def _count_all_parameters(result: RunResult) -> int | None:
    """Return the parameter count of the whole model, which for an ensemble includes the SVM."""
    return sum(scores["parameters"] for scores in result.get("components", {}).values()) or result.get("parameters")


def _create_fold_table(result: RunResult, metric: str) -> Table:
    rows = [
        [index, fold["val"].get(metric), fold["test"].get(metric), fold["baseline"].get(metric)]
        for index, fold in enumerate(result.get("folds", []), 1)
    ]
    return Table("Each fold", ["fold", f"val {metric}", f"test {metric}", "baseline"], rows)


def _create_ranking_table(leaderboard: Leaderboard, group: Group, filter_text: TextFilter) -> Table:
    def create_row(rank: int, entry: Entry) -> dict[str, object]:
        best_result = entry.results[0]
        row: dict[str, object] = {
            "": rank,
            "settings": truncate_text(filter_text(format_settings(entry)), 200) or "default",
            f"val {group.metric}": _format_mean_and_std(entry.get_scores("val", group.metric, group.component)),
            "test": _format_mean_and_std(entry.get_scores("test", group.metric, group.component)),
        }
        if any(result.get("components") for result in group.results):
            other_component = None if group.component else "network"
            scores = entry.get_scores("test", group.metric, other_component)
            row[f"{other_component or 'ensemble'} test"] = _format_mean_and_std(scores)
        return row | {
            "runs": len(entry.results),
            "parameters": best_result.get("parameters") if group.component else _count_all_parameters(best_result),
            "seconds": NumberText(f"{statistics.mean(result.get('seconds', 0) for result in entry.results):.1f}"),
            "best run": leaderboard.get_run_name(best_result),
        }

    rows = [create_row(rank, entry) for rank, entry in enumerate(group.entries, 1)]
    criterion = f"the {group.component}'s own validation score" if group.component else "validation"
    title = f"{filter_text(group.title)}, ranked on {criterion}"
    return Table(title, list(rows[0]), [list(row.values()) for row in rows])


def _format_mean_and_std(values: Sequence[float]) -> NumberText:
    if len(values) < 2:
        return NumberText(format_value(values[0] if values else None))
    return NumberText(f"{format_value(statistics.mean(values))} ± {format_value(statistics.stdev(values))}")

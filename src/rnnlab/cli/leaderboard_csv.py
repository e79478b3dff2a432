"""The leaderboard as CSV, for `rnnlab runs --csv`."""

import csv
import io

from rnnlab.config.keys import flatten_values
from rnnlab.config.schema import Config
from rnnlab.reporting.spreadsheets import escape_formula
from rnnlab.runs.leaderboard import Leaderboard
from rnnlab.runs.result import ResultRow
from rnnlab.utils.formatting import escape_control_characters


def format_leaderboard_csv(leaderboard: Leaderboard) -> str:
    """Return a header, and a row for each run in the leaderboard's order."""
    keys = [key for group in leaderboard.groups for entry in group.entries for key in entry.settings]
    group_titles = {result["folder"]: group.title for group in leaderboard.groups for result in group.results}
    settings = {
        result["folder"]: entry.settings
        for group in leaderboard.groups
        for entry in group.entries
        for result in entry.results
    }
    rows = []
    for result in leaderboard.results:
        values = flatten_values(Config, result["config"]) | settings.get(result["folder"], {})
        row = {
            "run": leaderboard.get_run_name(result),
            "status": result.get("status"),
            "task": result.get("task"),
            "group": group_titles.get(result["folder"]),
            **{key: values.get(key) for key in (*keys, "seed")},
            **{name: result.get(name) for name in ("parameters", "best_epoch", "seconds")},
            **_flatten_scores(result),
        }
        rows.append({name: _escape_cell(cell) for name, cell in row.items()})
    text = io.StringIO()
    columns = dict.fromkeys(["run", "status", "task", "group", *(name for row in rows for name in row)])
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _flatten_scores(result: ResultRow) -> dict[str, float]:
    """Return the scores under names such as `val_accuracy` and `network_test_accuracy`."""
    splits = {"val": result.get("val", {}), "test": result.get("test", {})}
    for name, component in result.get("components", {}).items():
        splits[f"{name}_val"] = component["val"]
        splits[f"{name}_test"] = component["test"]
    return {f"{split}_{metric}": score for split, metrics in splits.items() for metric, score in metrics.items()}


def _escape_cell(cell: object) -> object:
    return escape_formula(escape_control_characters(cell)) if isinstance(cell, str) else cell

"""Rank runs on validation: comparable runs together, with their swept keys, and seeds averaged."""

import os
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from rnnlab.config.keys import flatten_values
from rnnlab.config.schema import KEYS, Config
from rnnlab.errors import InputError
from rnnlab.metrics.specs import MetricSpec, get_ranking_key, get_result_specs
from rnnlab.runs.directory import CONFIG_FILE, RESULT_FILE, Run
from rnnlab.runs.manifest import SweepManifest, read_manifest
from rnnlab.runs.result import Metrics, ResultRow, RunResult

Split = Literal["val", "test"]

_IGNORED_KEYS = ("seed", "out", "resume")
# Runs on the same data are not comparable if they differ in these keys, which define what is predicted.
_TARGET_KEYS = ("task.kind", "task.horizon", "task.folds", "task.ignore_tag")
_VOCABULARY_KEYS = (
    "task.tokens",
    "task.lowercase",
    "task.whitespace",
    "task.vocab_size",
    "task.min_count",
    "model.init_from",
)


def find_runs(directory: Path) -> list[Run]:
    """Return the runs in `directory` and below it, sorted by path."""
    return [
        Run(Path(root))
        for root, _, files in sorted(os.walk(directory))
        if RESULT_FILE in files and CONFIG_FILE in files
    ]


def get_metrics(result: RunResult, split: Split, component: str | None = None) -> Metrics:
    """Return the metrics on `split` of an ensemble's `component`, or else those of the whole model."""
    components = result.get("components", {})
    return components[component][split] if component in components else result.get(split) or {}


@dataclass(frozen=True)
class Entry:
    """One setting, run with one seed or several."""

    settings: dict[str, str]
    results: list[ResultRow]  # best first

    def get_scores(self, split: Split, metric: str, component: str | None = None) -> list[float]:
        scores = (get_metrics(result, split, component).get(metric) for result in self.results)
        return [score for score in scores if score is not None]


@dataclass(frozen=True)
class Group:
    """Finished runs whose scores are comparable."""

    title: str
    metric: str  # the one that decides the ranking
    component: str | None  # "network" if an ensemble's network is ranked on its own score
    entries: list[Entry]  # best first
    results: list[ResultRow]  # best first


class Leaderboard:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        rows = [_read_row(run) for run in find_runs(directory)]
        self.unfinished = [row for row in rows if row.get("status") not in ("finished", "pruned")]
        self.pruned = [row for row in rows if row.get("status") == "pruned"]
        self._manifests = {parent: _read_manifest_or_empty(parent) for parent in {_get_parent(row) for row in rows}}
        self.groups = self._create_groups([row for row in rows if row.get("status") == "finished"])
        self.results = [*(row for group in self.groups for row in group.results), *self.pruned, *self.unfinished]

    def get_run_name(self, result: ResultRow) -> str:
        return Path(result["folder"]).relative_to(self.directory).as_posix()

    def _create_groups(self, rows: list[ResultRow]) -> list[Group]:
        rows_by_task: dict[str, dict[str, list[ResultRow]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            rows_by_task[row["task"]][get_comparison_key(row, row["config"])].append(row)
        groups = []
        for task, rows_by_key in sorted(rows_by_task.items()):
            partitions = list(rows_by_key.values())
            for label, partition in zip(_label_partitions(partitions), partitions, strict=True):
                groups.append(self._create_group(f"{task} ({label})" if label else task, partition))
        return groups

    def _create_group(self, title: str, rows: list[ResultRow]) -> Group:
        specs = get_result_specs(rows[0])
        manifest = self._manifests[_get_parent(rows[0])] if len(set(map(_get_parent, rows))) == 1 else {}
        requested_values = [_get_requested_values(row) for row in rows]
        component = None if "search" in manifest else _choose_component(rows, _find_varying_keys(requested_values))
        jobs = manifest.get("jobs", {})
        run_names = [Path(row["folder"]).name for row in rows]
        values = [jobs[name] for name in run_names] if jobs.keys() >= set(run_names) else requested_values
        keys = _find_varying_keys(values)

        ranked_pairs = sorted(
            zip(rows, values, strict=True),
            key=lambda pair: get_ranking_key(specs, get_metrics(pair[0], "val", component)),
            reverse=True,
        )
        entries: dict[str, Entry] = {}
        for row, row_values in ranked_pairs:
            settings = {name: row_values[name] for name in keys if name in row_values}
            entries.setdefault(str(settings), Entry(settings, [])).results.append(row)
        ranked_entries = sorted(entries.values(), key=lambda entry: _rank_entry(entry, specs, component), reverse=True)
        return Group(title, specs[0].name, component, ranked_entries, [row for row, _ in ranked_pairs])


def get_comparison_key(result: RunResult, config: Mapping[str, object]) -> str:
    """Return a text that is equal for two runs only if their scores are comparable."""
    values = flatten_values(Config, config)
    names = _TARGET_KEYS + _VOCABULARY_KEYS if values.get("task.kind") == "language" else _TARGET_KEYS
    return str([result.get("metric"), result.get("data"), *(values.get(name) for name in names)])


def _read_row(run: Run) -> ResultRow:
    result = run.read_result_or_error()
    try:
        config = run.config
    except InputError:  # a corrupt file must not hide the run's scores, or the other runs
        config = {}
    return cast(ResultRow, {**result, "folder": str(run.folder), "config": config})


def _read_manifest_or_empty(directory: Path) -> SweepManifest:
    try:
        return read_manifest(directory)
    except InputError:
        return {}


def _get_parent(row: ResultRow) -> Path:
    return Path(row["folder"]).parent


def _get_requested_values(row: ResultRow) -> dict[str, str]:
    """Return the run's keys as text: null where it decided the value, and the default where it predates the key."""
    values = {name: key.default for name, key in KEYS.items()}
    values |= flatten_values(Config, row["config"])
    values |= dict.fromkeys(row.get("inferred", {}))
    return {name: "null" if value is None else str(value) for name, value in values.items()}


def _find_varying_keys(values: Sequence[Mapping[str, str]]) -> list[str]:
    names = dict.fromkeys(name for run_values in values for name in run_values if name not in _IGNORED_KEYS)
    return [name for name in names if len({run_values.get(name) for run_values in values}) > 1]


def _choose_component(rows: Sequence[ResultRow], varying_keys: Sequence[str]) -> str | None:
    """Return "network" if the runs compare networks, whose differences an ensemble's SVM would hide."""
    compares_networks = any(name.startswith(("model.", "trainer.")) for name in varying_keys)
    have_components = all(row.get("components") for row in rows)
    return "network" if compares_networks and have_components and "model.ngrams" not in varying_keys else None


def _rank_entry(entry: Entry, specs: Sequence[MetricSpec], component: str | None) -> tuple[float, ...]:
    scores = {spec.name: entry.get_scores("val", spec.name, component) for spec in specs}
    return get_ranking_key(specs, {name: statistics.mean(values) for name, values in scores.items() if values})


def _label_partitions(partitions: Sequence[Sequence[ResultRow]]) -> list[str]:
    """Return, for each group of one task's runs, the `task.` keys that set it apart, or else its data's fingerprint."""
    if len(partitions) == 1:
        return [""]
    shared_values = []
    for rows in partitions:
        values = [_get_requested_values(row) for row in rows]
        varying_keys = _find_varying_keys(values)
        shared_values.append({name: value for name, value in values[0].items() if name not in varying_keys})
    keys = [name for name in _find_varying_keys(shared_values) if name.startswith("task.")]
    labels = [" ".join(f"{name}={values[name]}" for name in keys if name in values) for values in shared_values]
    if len(set(labels)) == len(labels):
        return labels
    fingerprints = [rows[0].get("data", {}).get("train", "")[:8] for rows in partitions]
    return [f"{label} data {fingerprint}".strip() for label, fingerprint in zip(labels, fingerprints, strict=True)]

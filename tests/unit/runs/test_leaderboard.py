"""Grouping and ranking generated results."""

from pathlib import Path

import pytest

from rnnlab.config.schema import Config
from rnnlab.errors import InputError
from rnnlab.runs.directory import Run
from rnnlab.runs.discovery import find_checkpoint
from rnnlab.runs.leaderboard import Leaderboard
from rnnlab.runs.manifest import write_manifest


def write_run(name, values, accuracy, network_accuracy=None, **fields):
    run = Run(Path("runs", name))
    run.folder.mkdir(parents=True)
    (run.folder / "config.yaml").write_text(Config().with_values(values).to_yaml(), "utf-8")
    (run.folder / "best.safetensors").touch()
    result = {"status": "finished", "task": "demo", "metric": "accuracy", "data": {"train": "a"}}
    result["val"] = {"accuracy": accuracy}
    if network_accuracy is not None:
        result["components"] = {"network": {"val": {"accuracy": network_accuracy}}}
    run.write_result(result | fields)


def list_rankings():
    leaderboard = Leaderboard(Path("runs"))
    return [[leaderboard.get_run_name(result) for result in group.results] for group in leaderboard.groups]


def test_network_keys_rank_on_network_score():
    write_run("gru", {"model.cell": "gru"}, accuracy=0.85, network_accuracy=0.5)
    write_run("lstm", {"model.cell": "lstm"}, accuracy=0.84, network_accuracy=0.7)
    assert list_rankings() == [["lstm", "gru"]]
    assert find_checkpoint("runs").parent.name == "lstm"


@pytest.mark.parametrize("values", [{"model.ngrams": 4}, {"task.lowercase": True}, {"seed": 1}])
def test_other_keys_rank_on_ensemble_score(values):
    write_run("a", {}, accuracy=0.84, network_accuracy=0.7)
    write_run("b", values, accuracy=0.85, network_accuracy=0.5)
    assert list_rankings() == [["b", "a"]]


def test_runs_on_different_data_are_not_ranked_together():
    write_run("a", {}, 0.9)
    write_run("b", {}, 0.8, data={"train": "b"})
    assert list_rankings() == [["a"], ["b"]]
    assert [group.title for group in Leaderboard(Path("runs")).groups] == ["demo (data a)", "demo (data b)"]
    with pytest.raises(InputError, match="no single best run"):
        find_checkpoint("runs")


@pytest.mark.parametrize(
    ("kind", "values", "group_count"),
    [
        ("language", {"task.vocab_size": 100}, 2),
        ("language", {"task.tokens": "word"}, 2),
        ("classify", {"task.vocab_size": 100}, 1),
        ("tag", {"task.ignore_tag": "O"}, 2),
        ("forecast", {"task.horizon": 7}, 2),
    ],
)
def test_runs_with_different_targets_are_not_ranked_together(kind, values, group_count):
    write_run("a", {"task.kind": kind}, 0.9)
    write_run("b", {"task.kind": kind, **values}, 0.8)
    assert len(list_rankings()) == group_count


def test_inferred_values_are_not_settings():
    write_run("a", {"model.hidden": 8, "trainer.epochs": 9}, 0.9, inferred={"trainer.epochs": 9})
    write_run("b", {"model.hidden": 16, "trainer.epochs": 3}, 0.8, inferred={"trainer.epochs": 3})
    [group] = Leaderboard(Path("runs")).groups
    assert [entry.settings for entry in group.entries] == [{"model.hidden": "8"}, {"model.hidden": "16"}]


def test_sweep_shows_keys_as_typed():
    write_run("a", {}, 0.9)
    write_run("b", {"model.cell": "gru", "model.embedding": 64}, 0.8)
    write_manifest(Path("runs"), {"jobs": {"a": {"model": "rnn"}, "b": {"model": "gru"}}})
    [group] = Leaderboard(Path("runs")).groups
    assert [entry.settings for entry in group.entries] == [{"model": "rnn"}, {"model": "gru"}]


def test_seeds_are_averaged():
    write_run("lucky", {"seed": 0}, 0.95)
    write_run("unlucky", {"seed": 1}, 0.5)
    write_run("steady", {"model.hidden": 8}, 0.8)
    [group] = Leaderboard(Path("runs")).groups
    assert [entry.get_scores("val", "accuracy") for entry in group.entries] == [[0.8], [0.95, 0.5]]


def test_corrupt_history_names_its_file():
    write_run("a", {}, 0.9)
    Path("runs/a/metrics.jsonl").write_text("{")
    with pytest.raises(InputError, match=r"metrics\.jsonl is corrupt"):
        _ = Run(Path("runs/a")).history


def test_corrupt_run_does_not_hide_others():
    write_run("a", {}, 0.9)
    write_run("b", {}, 0.8)
    Path("runs/a/result.json").write_text("{")
    assert [result["status"] for result in Leaderboard(Path("runs")).results] == ["finished", "failed"]

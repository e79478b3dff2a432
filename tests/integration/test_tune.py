"""`rnnlab tune`."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import rnnlab
from rnnlab.experiments.search import pruning
from tests.helpers.assertions import have_equal_weights
from tests.helpers.datasets import create_task_case, generate_reviews, write_rows

SMALL = ["task=char-transduce", "task.examples=100", "model.hidden=4", "trainer.epochs=2"]
LR_SPACE = "trainer.lr=tag(log,interval(1e-4,1e-1))"


def read_trials(directory="search"):
    return json.loads(Path(directory, "sweep.json").read_text("utf-8"))["search"]["trials"]


def test_search_starts_with_defaults_and_prints_command_of_best(cli):
    output = cli("tune", *SMALL, LR_SPACE, "model.cell=gru,lstm", "search.trials=7", "search.prune=false", "out=search")
    results = cli.run_json("runs", "search")
    assert len(results) == 7
    assert have_equal_weights("search/000-default", rnnlab.train(*SMALL).folder)
    assert results[0]["val"]["accuracy"] == max(trial["score"] for trial in read_trials())

    cli(*shlex.split(output.err.rpartition("again: rnnlab ")[2]), "out=again")
    assert have_equal_weights("again", results[0]["folder"])
    assert cli.run_json("eval", "ckpt=search", "split=val")["accuracy"] == results[0]["val"]["accuracy"]
    report = Path("search/report.html").read_text("utf-8")
    assert "Search progress" in report
    assert "Importance of each key" in report


def test_default_space_leaves_typed_keys_alone(trained_run):
    search = rnnlab.tune(*trained_run.overrides, "search.trials=2", "out=search")
    settings = read_trials()[1]["settings"]
    assert "trainer.lr" in settings
    assert not {"model.hidden", "trainer.epochs"} & settings.keys()
    assert [result["status"] for result in search.results] == ["finished"] * 2


def test_selection_ignores_test_split(tmp_path):
    overrides = [*create_task_case("classify", tmp_path).overrides, "model.hidden=4", "trainer.epochs=1"]
    rows = generate_reviews(20, seed=1)
    write_rows(Path("right.csv"), rows, ("text", "label"))
    write_rows(Path("wrong.csv"), [(text, "bad") for text, _ in rows], ("text", "label"))
    best_names = []
    for name in ("right", "wrong"):
        search = rnnlab.tune(*overrides, f"task.test_path={name}.csv", LR_SPACE, "search.trials=3", f"out={name}")
        best_names.append(Path(search.results[0]["folder"]).name)
    assert read_trials("right") == read_trials("wrong")
    assert best_names[0] == best_names[1]


def test_poor_trial_is_pruned(cli):
    overrides = [*SMALL, "trainer.epochs=4", "trainer.lr=0.05,0.06,0.07,0.08,1e-9,2e-9,3e-9", "search.sampler=random"]
    cli("tune", *overrides, "search.trials=9", "out=search")
    pruned_results = [result for result in cli.run_json("runs", "search") if result["status"] == "pruned"]
    assert len(read_trials()) == 8  # the default and the whole space, each once
    assert any(result["config"]["trainer"]["lr"] < 1e-6 for result in pruned_results)
    assert all("test" not in result for result in pruned_results)


def test_default_trial_finishes_past_timeout():
    assert [result["status"] for result in rnnlab.tune(*SMALL, "search.timeout=0.001").results] == ["finished"]


@pytest.mark.parametrize("during_folds", [False, True])
def test_timeout_stops_running_trial(during_folds, monkeypatch):
    if during_folds:
        monkeypatch.setattr(pruning.TrialMonitor, "on_step_end", rnnlab.Callback.on_step_end)
    real_init = pruning.TrialMonitor.__init__
    monkeypatch.setattr(
        pruning.TrialMonitor,
        "__init__",
        lambda self, record, trial, deadline: real_init(self, record, trial, 0 if trial else deadline),
    )
    results = rnnlab.tune(*SMALL, "search.trials=2", f"task.folds={2 if during_folds else 'null'}").results
    assert [result.get("error") for result in results] == [None, "Stopped at search.timeout."]


@pytest.mark.parametrize("command", ["tune", "train"])
def test_interrupted_search_resumes(command, cli, monkeypatch):
    def interrupt_third_trial(self, trainer, record):
        if len(read_trials()) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(pruning.TrialMonitor, "on_epoch_end", interrupt_third_trial)
        output = cli("tune", *SMALL, LR_SPACE, "search.trials=4", "search.prune=false", "out=search", status=130)
    assert "resume=search" in output.err
    earlier_trials = read_trials()
    assert [result["status"] for result in cli.run_json(command, "resume=latest")] == ["finished"] * 4
    assert [trial["settings"] for trial in read_trials()[:3]] == [trial["settings"] for trial in earlier_trials]
    assert len(cli.run_json(command, "resume=search", "search.trials=5")) == 5
    assert "keeps its settings" in cli.run_expecting_error(command, "resume=search", "model.hidden=3")


def test_diverged_trial_does_not_end_search(cli):
    cli("tune", *SMALL, "trainer=sgd", "trainer.clip=0", "model.cell=relu", "trainer.lr=1e30,0.01", "out=search")
    assert sorted(trial["status"] for trial in read_trials()) == ["failed", "finished", "finished"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("search.trails=3", "Did you mean 'search.trials'"),
        ("search.timeout=0", "above 0"),
        ("model.dropout=interval(0,1)", "below 1"),
        ("trainer.lr=interval(0.1,0.01)", "can't be searched"),
        ("model.dropout=tag(log,interval(0,0.5))", "can't be searched"),
        ("model.layers=interval(1,2.5)", "integers"),
        ("model.gate_bias=interval(1,2)", "has no effect"),
        ("task.split_seed=1,2", "not be comparable"),
        ("seed=0,1", "luckiest"),
        ("hydra/launcher=joblib", "in turn"),
    ],
)
def test_invalid_search_is_refused_before_any_output(override, message, cli):
    assert message in cli.run_expecting_error("tune", *SMALL, override)
    assert list(Path().iterdir()) == []


def test_missing_optuna_names_extra(cli, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("rnnlab.experiments.search")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "rnnlab[tune]" in cli.run_expecting_error("tune", *SMALL)


def test_command_of_best_keeps_small_validation_split(cli):
    np.savez("sequences.npz", x=np.random.default_rng(0).random((40, 6, 2)), y=np.arange(40) % 2)
    search = rnnlab.tune("task=classify", "task.path=sequences.npz", "trainer.max_steps=2", "search.trials=1")
    cli(*shlex.split(search.command)[1:], "out=again")
    assert have_equal_weights("again", search.results[0]["folder"])

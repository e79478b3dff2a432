"""What a run and a sweep show in the terminal, in their reports and as CSV."""

import csv
import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pytest

import rnnlab
from rnnlab.reporting import sweep_page
from rnnlab.runs.leaderboard import Entry, Leaderboard
from tests.helpers.datasets import TINY, create_task_case


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reports") / "private name"
    directory.mkdir()
    return directory


@pytest.fixture(scope="module")
def sweep_directory(data_directory, isolated_environment):
    """A sweep of ensembles over two widths and two seeds, whose validation file is its training file."""
    overrides = [*create_task_case("classify", data_directory).overrides, f"task.val_path={data_directory}/reviews.csv"]
    overrides += ["trainer.epochs=2", "model.hidden=4,6", "seed=0,1", f"out={data_directory / 'sweep'}"]
    return rnnlab.sweep(*overrides).folder


@pytest.fixture(scope="module")
def run_directory(sweep_directory):
    return Path(Leaderboard(sweep_directory).results[0]["folder"])


def read_report(directory):
    return (directory / "report.html").read_text("utf-8")


def test_terminal_shows_components_with_parameter_counts(cli, tmp_path):
    output = cli("train", *create_task_case("classify", tmp_path).overrides, *TINY, "out=run").out
    components = json.loads(Path("run/result.json").read_text("utf-8"))["components"]
    counts = {"network": components["network"]["parameters"], "SVM": components["svm"]["parameters"]}
    for name, count in (*counts.items(), ("ensemble", sum(counts.values()))):
        assert re.search(rf"{name} +{count:,} +[01]\.\d{{4}} +[01]\.\d{{4}}", output)


def test_largest_errors_name_their_step(tmp_path):
    targets = np.random.default_rng(0).normal(size=(30, 6))
    targets[2, 4] = 1e6
    np.savez(tmp_path / "steps.npz", x=np.random.default_rng(1).normal(size=(30, 6, 2)), y=targets)
    run = rnnlab.train(
        "task=regress", f"task.path={tmp_path / 'steps.npz'}", "trainer.max_steps=1", "model.engine=loop"
    )
    *_, table = rnnlab.load(run.folder).evaluate(path=tmp_path / "steps.npz").exhibits
    assert table.rows[0][:2] == ["example 3, step 5", 1e6]


def test_sweep_orders_numeric_values_before_default(sweep_directory):
    group = Leaderboard(sweep_directory).groups[0]
    entries = [Entry(settings, group.results) for settings in ({"key": "16"}, {}, {"key": "8"})]
    chart = sweep_page._create_effect_chart(dataclasses.replace(group, entries=entries), "key", str)
    assert chart.x_names == ["8", "16", "default"]


def test_report_shows_components(run_directory):
    assert all(f">{name}</td>" in read_report(run_directory) for name in ("network", "SVM", "ensemble"))


def test_reports_show_warnings(run_directory, sweep_directory):
    assert re.search("Warning: .* also in the training data", read_report(run_directory))
    assert re.search("Warning: .* also in the training data", read_report(sweep_directory))


def test_reports_have_no_absolute_path(run_directory, sweep_directory, data_directory):
    assert "path: reviews.csv" in read_report(run_directory)
    for directory in (run_directory, sweep_directory):
        assert data_directory.name not in read_report(directory)
        assert data_directory.parent.name not in read_report(directory)


def test_leaderboard_shows_mean_and_std_over_seeds(cli, sweep_directory):
    assert re.search(r"model\.hidden=4 +[\d.]+ ± [\d.]+", cli("runs", sweep_directory).out)


def test_csv_has_row_for_each_run(cli, sweep_directory):
    rows = list(csv.DictReader(cli("runs", sweep_directory, "--csv").out.splitlines()))
    results = cli.run_json("runs", sweep_directory)
    assert len(rows) == 4
    for row, result in zip(rows, results, strict=True):
        assert int(row["seed"]) == result["config"]["seed"]
        assert int(row["model.hidden"]) == result["config"]["model"]["hidden"]
        assert float(row["test_accuracy"]) == result["test"]["accuracy"]
        assert float(row["network_val_accuracy"]) == result["components"]["network"]["val"]["accuracy"]


def test_csv_of_no_runs_is_header(cli):
    assert cli("runs", "--csv").out == "run,status,task,group\n"


def test_diverged_run_does_not_extend_axis(sweep_directory, run_directory, monkeypatch):
    read_history = sweep_page.Run.history.fget

    def read_diverged_history(run):
        history = read_history(run)
        if run.folder == run_directory:
            history[-1]["train"]["loss"] = 1e6
        return history

    monkeypatch.setattr(sweep_page.Run, "history", property(read_diverged_history))
    sweep_page.write_sweep_page(Path("report.html"), Leaderboard(sweep_directory))
    chart = re.search(r"train loss, mean and range over seeds</h2>(.*?)</section>", read_report(Path()))[1]
    assert "exceeds the axis" in chart
    assert max(map(float, re.findall(r'text-anchor="end" >([\d.e+]+)<', chart))) < 2

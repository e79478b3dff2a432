"""`rnnlab train -m`."""

import errno
import json
import re
import shutil
from pathlib import Path

import pytest

import rnnlab
from rnnlab.experiments import launcher
from rnnlab.experiments.runner import Experiment
from rnnlab.runs.directory import Run
from rnnlab.training import defaults
from tests.helpers.commands import run_in_subprocess
from tests.helpers.datasets import create_task_case

SMALL = ["task=char-transduce", "task.examples=200", "trainer.epochs=1"]


@pytest.fixture
def interrupt_second_job(monkeypatch):
    """Return a function that makes the second job from now on raise `KeyboardInterrupt`, and lists the seeds."""
    real_run = Experiment.run

    def install_patch():
        seeds = []

        def run_or_interrupt(self, directory):
            seeds.append(self.config.seed)
            if len(seeds) == 2:
                raise KeyboardInterrupt
            return real_run(self, directory)

        monkeypatch.setattr(Experiment, "run", run_or_interrupt)
        return seeds

    return install_patch


def count_epochs():
    return [len(Run(path.parent).history) for path in sorted(Path("sweep").glob("*/result.json"))]


def test_sweep_ranks_runs_and_averages_seeds(cli):
    output = cli("train", *SMALL, "-m", "model.cell=gru,lstm", "trainer.lr=1e-5,0.05", "seed=range(2)", "out=sweep")
    assert len(re.findall(r"model.cell=\w+ trainer.lr=\S+ +\S+ ± ", output.out)) == 4
    assert "Job 8/8" in output.err
    assert cli("runs", "sweep").out == output.out
    results = cli.run_json("runs", "sweep")
    scores = [result["val"]["accuracy"] for result in results]
    assert len(scores) == 8
    assert scores == sorted(scores, reverse=True)
    assert cli.run_json("eval", "ckpt=sweep", "split=val")["accuracy"] == scores[0]
    assert "Effect of trainer.lr" in Path("sweep/report.html").read_text("utf-8")
    single_run = rnnlab.train(*SMALL, "model.cell=lstm", "trainer.lr=0.05", "seed=1")
    assert single_run.result["test"] in [result["test"] for result in results]


def test_ensembles_rank_on_network_score(cli, tmp_path):
    overrides = create_task_case("classify", tmp_path).overrides
    output = cli("train", "-m", *overrides, "model.hidden=8", "trainer.epochs=4", "trainer.lr=1e-9,0.03", "out=sweep")
    assert "network's own" in output.out
    trained, untrained = cli.run_json("runs", "sweep")
    assert trained["config"]["trainer"]["lr"] == 0.03
    assert untrained["components"]["network"]["val"]["accuracy"] < untrained["components"]["svm"]["val"]["accuracy"]
    assert untrained["components"]["network"]["parameters"] == untrained["parameters"]


def test_ranking_of_ensembles_counts_svm_parameters(cli, tmp_path):
    overrides = create_task_case("classify", tmp_path).overrides
    output = cli("train", "-m", *overrides, "model.hidden=8", "trainer.max_steps=1", "model.ngrams=0,2", "out=sweep")
    components = Run(Path("sweep/1-ngrams_2")).result["components"]
    assert f"{components['network']['parameters'] + components['svm']['parameters']:,}" in output.out


def test_jobs_get_equal_automatic_epochs(monkeypatch):
    monkeypatch.setattr(defaults, "_MAX_MULTIPLY_ADDS", 1e7)  # so that the wide model alone would get fewer
    overrides = ["task=char-transduce", "task.examples=200", "trainer.epochs=null", "trainer.min_steps=1"]
    assert len(rnnlab.train(*overrides, "model.hidden=2").history) == 3
    rnnlab.sweep(*overrides, "model.hidden=2,64", "out=sweep")
    assert count_epochs() == [1, 1]


def test_every_job_reports_data_warnings(tmp_path):
    overrides = [*create_task_case("classify", tmp_path).overrides, "task.test_path=reviews.csv", "trainer.max_steps=1"]
    for result in rnnlab.sweep(*overrides, "seed=0,1").results:
        assert sum("also in the training data" in warning for warning in result["warnings"]) == 1


def test_failed_job_does_not_stop_others(cli):
    output = cli("train", "-m", *SMALL, "model.head=none,linear", "model.hidden=3,4", "out=sweep", status=1)
    assert len(re.findall(r"failed +With model.head=none", output.out)) == 2
    assert [result["status"] for result in cli.run_json("runs", "sweep")] == ["finished"] * 2 + ["failed"] * 2


def test_resume_runs_only_unfinished_jobs(cli, interrupt_second_job):
    seeds = interrupt_second_job()
    assert "resume=sweep" in cli("train", "-m", *SMALL, "seed=0,1,2", "out=sweep", status=130).err
    assert [result["status"] for result in cli.run_json("train", "resume=sweep")] == ["finished"] * 3
    assert seeds == [0, 1, 1, 2]
    assert "already holds runs" in cli.run_expecting_error("train", "-m", *SMALL, "seed=0,1", "out=.")


def test_resume_accepts_original_command(cli, interrupt_second_job):
    interrupt_second_job()
    argv = ["train", "-m", *SMALL, "seed=0,1", "out=sweep"]
    cli(*argv, status=130)
    assert [result["status"] for result in cli.run_json(*argv, "resume=sweep")] == ["finished"] * 2


def test_finished_sweep_refuses_other_settings(cli):
    rnnlab.sweep(*SMALL, "seed=0,1", "out=sweep")
    for override in ("seed=0,1,2", "trainer.lr=0.1", "model=gru", "out=copy"):
        assert override in cli.run_expecting_error("train", "resume=sweep", override)


@pytest.mark.parametrize("budget", ["trainer.epochs=2", "trainer.max_steps=5"])
def test_interrupted_extension_keeps_scores_and_resumes(budget, cli, interrupt_second_job):
    rnnlab.sweep(*SMALL, "seed=0,1,2", "out=sweep")
    result = Run(Path("sweep/2-seed_2")).result
    seeds = interrupt_second_job()
    cli("train", "resume=sweep", budget, status=130)
    assert Run(Path("sweep/2-seed_2")).result == result
    cli("train", "resume=sweep")
    assert seeds == [0, 1, 1, 2]
    assert count_epochs() == [2, 2, 2]


def test_failed_extension_keeps_scores(cli, tmp_path):
    overrides = create_task_case("classify", tmp_path).overrides
    results = rnnlab.sweep(*overrides, "trainer.epochs=1", "model.hidden=4,8", "out=sweep").results
    Path("reviews.csv").unlink()
    assert "keep their scores" in cli("train", "resume=sweep", "trainer.epochs=2", status=1).err
    assert cli.run_json("runs", "sweep") == results


def test_full_disk_at_start_leaves_no_partial_sweep(cli, monkeypatch):
    real_write = Run.write_result

    def write_or_fail(self, result):
        if self.folder.name.startswith("1"):
            raise OSError(errno.ENOSPC, "No space left on device")
        real_write(self, result)

    with monkeypatch.context() as patch:
        patch.setattr(Run, "write_result", write_or_fail)
        assert "No space left" in cli("train", "-m", *SMALL, "seed=0,1", "out=sweep", status=1).err
    assert len(cli.run_json("train", "-m", *SMALL, "seed=0,1", "out=sweep")) == 2


def test_train_and_sweep_refuse_mismatched_directory_type():
    rnnlab.sweep(*SMALL, "out=sweep")
    with pytest.raises(rnnlab.InputError, match=r"call rnnlab\.sweep"):
        rnnlab.train("resume=sweep")
    with pytest.raises(rnnlab.InputError, match=r"call rnnlab\.train"):
        rnnlab.sweep("resume=sweep/0")


def test_moved_sweep_resumes(cli):
    rnnlab.sweep(*SMALL, "seed=0,1", "out=first")
    shutil.move("first", "sweep")
    cli("train", "resume=sweep", "trainer.epochs=2")
    assert count_epochs() == [2, 2]


def test_device_of_cluster_job_is_checked_where_it_runs(cli, monkeypatch):
    def run_locally(self, run_job, sweep_directory, job_directories):
        for directory in job_directories:
            run_job(directory, 1)

    monkeypatch.setattr(launcher.Launcher, "launch", run_locally)
    argv = ["train", "-m", *SMALL, "seed=0,1", "trainer.device=cuda:77"]
    assert "no cuda:77 device" in cli.run_expecting_error(*argv)
    assert cli(*argv, "hydra/launcher=submitit_local", status=1).out.count("no cuda:77 device") == 2


@pytest.mark.parametrize(
    "launcher_overrides", [["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], ["hydra/launcher=submitit_local"]]
)
def test_hydra_launchers(launcher_overrides):
    process = run_in_subprocess("train", "-m", *SMALL, "model.hidden=4,8", *launcher_overrides, "--json", timeout=200)
    assert process.returncode == 0, process.stderr
    assert [result["status"] for result in json.loads(process.stdout)] == ["finished"] * 2
    assert [path.name for path in Path().iterdir()] == ["outputs"]

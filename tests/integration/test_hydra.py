"""Hydra's flags and settings: each works, or is refused with its alternative."""

from pathlib import Path

import hydra
import pytest
import yaml

import rnnlab
from tests.helpers.assertions import have_equal_weights
from tests.helpers.datasets import generate_reviews, write_rows

SMALL = ["task=char-transduce", "task.examples=100", "trainer.epochs=1", "model.hidden=4"]
PRIMARY_FILE = """
defaults:
  - config
  - override task: char-transduce
  - _self_
task: {examples: 100}
trainer: {epochs: 1}
model: {hidden: 4, embedding: '${model.hidden}'}
"""
SWEEP_BLOCK = """
hydra:
  mode: MULTIRUN
  sweep: {dir: 'sweeps/${task.name}'}
  sweeper:
    params:
      model.cell: gru,lstm
      seed: range(3)
"""


def write_config(name, text):
    path = Path("设置 files", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return ["--config-path", "设置 files", "--config-name", name]


def test_primary_file_extends_builtin_one(cli):
    config = cli.run_json("train", *write_config("mine.yaml", PRIMARY_FILE), "model.hidden=7", "--cfg", "job")
    assert (config["task"]["name"], config["model"]["embedding"]) == ("char-transduce", 7)


@pytest.mark.parametrize("text", [PRIMARY_FILE, "task: {source: hello, kind: tag}\nmodel: {cell: relu}"])
def test_typed_preset_wins_over_primary_file(text, cli):
    config = cli.run_json("train", *write_config("mine.yaml", text), "model=lstm", "--cfg", "job")
    assert (config["model"]["cell"], config["model"]["embedding"]) == ("lstm", 64)


def test_config_dir_shadows_builtin_preset(cli):
    write_config("model/gru.yaml", "cell: gru\nhidden: 3")
    assert cli.run_json("train", "--config-dir", "设置 files", "model=gru", "--cfg", "job")["model"]["hidden"] == 3


def test_run_repeats_exactly_from_its_config(trained_run, cli):
    cli("train", "--config-path", trained_run.run.folder, "--config-name", "config")
    assert have_equal_weights(next(Path("outputs").glob("*/*")), trained_run.run.folder)


def test_run_config_takes_typed_task(cli):
    rnnlab.train(*SMALL, "out=run")
    config = cli.run_json("train", "--config-path", "run", "task=regress", "task.path=a.csv", "--cfg", "job")
    assert config["task"]["kind"] == "regress"


def test_tilde_restores_default(cli):
    config = cli.run_json("train", "task=names", "~task.max_len", "~model.dropout", "--cfg", "job")
    assert (config["task"]["max_len"], config["model"]["dropout"]) == (None, 0)


def test_tilde_removes_preset(cli):
    assert cli.run_json("train", "experiment=textbook/image", "~model", "--cfg", "job")["model"]["bidirectional"]


def test_run_directory_with_interpolations(cli):
    cli("train", *SMALL, "hydra.run.dir=runs/${task.name}/${model.hidden}-${now:%Y}", "hydra.job.chdir=false")
    assert len(list(Path("runs/char-transduce").glob("4-2*/result.json"))) == 1


def test_hydra_block_configures_sweep(cli):
    flags = write_config("mine.yaml", PRIMARY_FILE + SWEEP_BLOCK)
    results = cli.run_json("train", *flags, "seed=5")
    assert sorted((result["config"]["model"]["cell"], result["config"]["seed"]) for result in results) == [
        ("gru", 5),
        ("lstm", 5),
    ]
    assert Path("sweeps/char-transduce/sweep.json").exists()
    with pytest.raises(rnnlab.InputError, match=r"rnnlab\.sweep"):
        rnnlab.train(config_path="设置 files", config_name="mine")


def test_hydra_block_in_experiment(cli):
    write_config("experiment/grid.yaml", "# @package _global_\n" + SWEEP_BLOCK)
    assert len(cli.run_json("train", "--config-dir", "设置 files", "experiment=grid", *SMALL, "seed=0")) == 2


def test_cfg_selects_part(cli):
    assert cli("train", "task=names", "--cfg", "job", "--resolve", "--package", "model.hidden").out == "96\n"
    assert yaml.safe_load(cli("train", "hydra.run.dir=here", "--cfg", "hydra").out)["hydra"]["run"]["dir"] == "here"
    assert {"hydra", "model"} < set(cli.run_json("train", "--cfg", "all"))


def test_runtime_cwd_follows_working_directory(cli, monkeypatch):
    for directory in (Path("first").absolute(), Path("second").absolute()):
        directory.mkdir()
        monkeypatch.chdir(directory)
        assert cli.run_json("train", "--cfg", "hydra", "--package", "hydra.runtime.cwd") == str(directory)


def test_edited_preset_is_read_again(cli):
    for hidden_size in (3, 4):
        write_config("model/mine.yaml", f"hidden: {hidden_size}")
        config = cli.run_json("train", "--config-dir", "设置 files", "model=mine", "--cfg", "job")
        assert config["model"]["hidden"] == hidden_size


def test_info_shows_composition(cli):
    info = yaml.safe_load(cli("train", "task=names", "model=gru", "--info").out)
    files = [line.split()[0] for line in info["defaults"]]
    assert files.index("task/classify") < files.index("task/names") < files.index("model/gru")
    assert "JoblibLauncher" in info["plugins"]
    assert info["config"]["model"]["cell"] == "gru"
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("-m seed=0,1 hydra/sweeper=optuna", "rnnlab tune"),
        ("-m seed=0,1 hydra.sweeper.max_batch_size=1", "rnnlab tune"),
        ("-m seed=0,1 hydra.sweep.subdir=x", "named after its swept keys"),
        ("-m seed=0,1 hydra.run.dir=x", "hydra.sweep.dir"),
        ("hydra.job.chdir=true", "keeps the working directory"),
        ("hydra/job_logging=none", "train.log"),
        ("hydra.sweep.dir=x", "Add -m"),
        ("hydra/launcher=joblib", "Add -m"),
        ("hydra.searchpath=[x]", "--config-dir"),
        ("hydra.absent=1", "can't be composed"),
        ("--config-name absent", "no absent.yaml"),
        ("--config-path absent", "no directory absent"),
        ("--resolve", "--cfg"),
        ("~model.hidden=3", "takes no value"),
        ("search.trials=3", "rnnlab tune"),
    ],
)
def test_unsupported_usage_names_alternative(command, message, cli):
    assert message in cli.run_expecting_error("train", *command.split())
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hydra: {job: {chdir: true}}", "keeps the working directory"),
        ("hydra: {callbacks: {log: {_target_: absent}}}", "callbacks="),
        ("defaults: [config, {override hydra/sweeper: optuna}]", "rnnlab tune"),
    ],
)
def test_unsupported_setting_in_file_is_refused(text, message, cli):
    assert message in cli.run_expecting_error("train", *write_config("mine.yaml", text))


def test_training_inside_another_hydra_application():
    write_config("app.yaml", "answer: 42")
    with hydra.initialize_config_dir(str(Path("设置 files").absolute()), version_base="1.3"):
        assert rnnlab.train(*SMALL).result["status"] == "finished"
        assert hydra.compose("app").answer == 42


@pytest.mark.parametrize("name", ["${absent}.csv", "a${.csv"])
def test_run_config_is_not_interpolated_and_yields_to_named_data(name, cli):
    write_rows(Path(name), generate_reviews(), ("text", "label"))
    rnnlab.train("task=classify", f"task.path={name}", "task.target=label", "trainer.max_steps=1", "out=run")

    def compose_task(*overrides):
        return cli.run_json("train", "--config-path", "run", *overrides, "--cfg", "job", "--resolve")["task"]

    assert compose_task()["path"] == compose_task("task=classify")["path"] == str(Path(name).absolute())
    assert compose_task("task=news-sample") == cli.run_json("train", "task=news-sample", "--cfg", "job")["task"]

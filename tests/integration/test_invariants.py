"""The invariants of docs/architecture.md, for every kind and every type of target."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch

import rnnlab
from rnnlab.backends.packing import PackedLayout
from rnnlab.checkpoint.io import load_checkpoint, save_checkpoint
from rnnlab.metrics.specs import get_ranking_key, get_result_specs
from rnnlab.training.trainer import Trainer
from tests.conftest import TrainedRun
from tests.helpers.assertions import assert_nested_close, have_equal_weights
from tests.helpers.datasets import KINDS, TINY, create_numeric_case, create_task_case, generate_reviews, write_rows
from tests.helpers.text_cases import TEXT_CASE_FACTORIES

ENGINES = ("fused", "native", "loop")
CASE_FACTORIES = TEXT_CASE_FACTORIES | {"numeric": create_numeric_case}


@pytest.fixture(scope="module", params=[*KINDS, *CASE_FACTORIES])
def trained_run(request, tmp_path_factory):
    """A finished run of each kind, of each further type of text model, and on numeric sequences."""
    name = request.param
    directory = tmp_path_factory.mktemp(name)
    case = create_task_case(name, directory) if name in KINDS else CASE_FACTORIES[name](directory)
    overrides = [*case.overrides, *TINY]
    return TrainedRun(name, overrides, case.inputs, rnnlab.train(*overrides, f"out={directory / 'run'}"))


@pytest.fixture(scope="module", params=["tanh", "gru", "lstm"])
def two_layer_language_run(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    overrides = [f"model.cell={request.param}", "model.layers=2", "trainer.max_steps=3", f"out={directory / 'run'}"]
    return rnnlab.train(*create_task_case("language", directory).overrides, *TINY, *overrides)


def test_a_prediction_depends_on_neither_its_batch_nor_the_engine(trained_run):
    predictor = rnnlab.load(trained_run.run.folder)
    expected = [predictor.predict([input])[0] for input in trained_run.inputs]
    for engine in ENGINES:
        predictor = rnnlab.load(trained_run.run.folder, f"model.engine={engine}")
        assert predictor.model.backend.name == engine
        assert_nested_close(predictor.predict(trained_run.inputs), expected)
        assert_nested_close(predictor.predict(trained_run.inputs[::-1], batch_size=2)[::-1], expected)


def test_engines_agree_on_loss_and_gradient_norm(trained_run):
    deterministic = ["model.dropout=0", "model.input_dropout=0", "trainer.optimizer=sgd", "trainer.epochs=1"]
    runs = [rnnlab.train(*trained_run.overrides, *deterministic, f"model.engine={engine}") for engine in ENGINES]
    expected, *others = ([run.history[0]["train"], run.history[0]["grad_norm"]] for run in runs)
    for actual in others:
        assert_nested_close(actual, expected, 1e-3)


def write_long_table(path, sequences):
    """Write `sequences`, each (steps, 2), in the numeric case's format, with ids in descending order."""
    rows = [(-unit, time, *features) for unit, steps in enumerate(sequences) for time, features in enumerate(steps)]
    return write_rows(path, rows, ("unit", "time", "x", "y"))


def test_output_rows_match_input_rows(trained_run, cli, tmp_path):
    command = ["predict", f"ckpt={trained_run.run.folder}"]
    if trained_run.kind == "forecast":
        assert len(cli.run_json(*command)[0]["prediction"]) == 7
        return
    inputs = trained_run.inputs
    if trained_run.kind == "numeric":
        path = write_long_table(tmp_path / "inputs.csv", inputs)
    else:
        path = write_rows(tmp_path / "inputs.txt", [[text] for text in inputs])
        inputs = [text if trained_run.kind == "language" else text.strip() for text in inputs]
    assert_nested_close(cli.run_json(*command, f"path={path}"), rnnlab.load(trained_run.run.folder).predict(inputs))
    assert cli(*command, f"path={path}").out.count("\n") == len(inputs)


def test_eval_repeats_the_runs_scores(trained_run, cli):
    result = trained_run.run.result
    for split in ("val", "test"):
        assert_nested_close(cli.run_json("eval", f"ckpt={trained_run.run.folder}", f"split={split}"), result[split])
    assert result["baseline"]["name"] in cli("eval", f"ckpt={trained_run.run.folder}").out


def test_validation_selects_the_epoch(trained_run):
    result = trained_run.run.result
    specs = get_result_specs(result)
    network_metrics = [record["components"].get("network", record["val"]) for record in trained_run.run.history]
    ranking_keys = [get_ranking_key(specs, metrics) for metrics in network_metrics]
    assert result["best_epoch"] == 1 + ranking_keys.index(max(ranking_keys))


def test_the_confidence_interval_contains_the_test_score(trained_run):
    result = trained_run.run.result
    if trained_run.kind in ("counting", "forecast"):  # their test examples are not a random sample
        assert "confidence_interval" not in result
        return
    low, high = result["confidence_interval"]
    assert low <= result["test"][result["metric"]] <= high


def write_test_file_overrides(run):
    """Write two different test files in the format of the run's data, and return the override for each."""
    path = Path(run.config["task"]["path"])
    lines = path.read_text("utf-8").splitlines(keepends=True)
    altered_lines = [line.replace("a", "q").replace('"lqbels"', '"labels"') for line in lines[30:110]]
    for index, rows in enumerate((lines[1:80], altered_lines)):
        Path(f"{index}{path.suffix}").write_text("".join([lines[0], *rows]), "utf-8")
    return [f"task.test_path={index}{path.suffix}" for index in range(2)]


def test_test_split_does_not_affect_weights(trained_run):
    is_generated = trained_run.kind == "counting"
    changes = ["task.test_max=10", "task.test_max=40"] if is_generated else write_test_file_overrides(trained_run.run)
    first, second = (rnnlab.train(*trained_run.overrides, change) for change in changes)
    assert first.result["test"] != second.result["test"]
    assert have_equal_weights(first.folder, second.folder, "best")
    checkpoints = [load_checkpoint(run.folder / "best.safetensors") for run in (first, second)]
    assert checkpoints[0].preprocessor == checkpoints[1].preprocessor


def test_overlap_between_a_users_files_is_reported(cli, tmp_path):
    train_path = write_rows(tmp_path / "a.csv", generate_reviews(100))
    test_path = write_rows(tmp_path / "b.csv", generate_reviews(130)[93:])
    result = cli("train", "task=classify", f"task.path={train_path}", f"task.test_path={test_path}", *TINY, "--json")
    assert "7 of the 37 test inputs are also in the training data" in result.err
    assert json.loads(result.out)["test"]["examples"] == 37


@pytest.mark.parametrize("engine", ENGINES)
def test_a_language_model_is_causal(two_layer_language_run, engine):
    model = rnnlab.load(two_layer_language_run.folder, f"model.engine={engine}").model
    ids = torch.randint(10, (40,), generator=torch.Generator().manual_seed(0))
    state = None
    step_logits = []
    for token in ids.split(1):
        logits, state = model(token, PackedLayout.dense(1, 1), state)
        step_logits.append(logits)
    torch.testing.assert_close(torch.cat(step_logits), model(ids, PackedLayout.dense(40, 1))[0], atol=1e-5, rtol=1e-4)


def test_a_checkpoint_works_alone_and_resolves_no_interpolation(trained_run, tmp_path):
    checkpoint = load_checkpoint(trained_run.run.folder / "best.safetensors")
    checkpoint.config["out"] = "${oc.env:HOME}"
    checkpoint.config["trainer"]["device"] = "cuda:3"
    checkpoint.config["model"]["engine"] = "native"
    if checkpoint.config["task"]["path"]:
        checkpoint.config["task"]["path"] = "/missing/${oc.env:HOME}.csv"
    save_checkpoint(checkpoint, tmp_path / "copy.safetensors")
    predictor = rnnlab.load("copy.safetensors")
    assert predictor.config.out == "${oc.env:HOME}"
    expected = rnnlab.load(trained_run.run.folder).predict(trained_run.inputs)
    assert_nested_close(predictor.predict(trained_run.inputs), expected)


def test_another_seed_gives_other_weights(trained_run):
    assert not have_equal_weights(trained_run.run.folder, rnnlab.train(*trained_run.overrides, "seed=1").folder)


def test_a_resumed_run_equals_an_uninterrupted_one(trained_run, monkeypatch):
    original_step = Trainer.step

    def step_or_interrupt(trainer, rows):
        if trainer.state.step == 3:
            raise KeyboardInterrupt
        original_step(trainer, rows)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", step_or_interrupt)
        rnnlab.train(*trained_run.overrides, "out=interrupted", "trainer.checkpoint_seconds=0")
    assert load_checkpoint(Path("interrupted/last.safetensors")).training.state.step == 3
    resumed = rnnlab.train("resume=interrupted")
    assert have_equal_weights(resumed.folder, trained_run.run.folder)
    actual, expected = ([record | {"seconds": 0} for record in run.history] for run in (resumed, trained_run.run))
    assert actual == expected


def test_a_non_finite_loss_stops_the_run(trained_run, cli):
    diverging = ["model.cell=relu", "trainer=sgd", "trainer.lr=1e30", "trainer.clip=0", "out=run"]
    assert "Try a lower trainer.lr" in cli("train", *trained_run.overrides, *diverging, status=1).err
    assert json.loads(Path("run/result.json").read_text("utf-8"))["status"] == "failed"


def test_a_model_that_does_not_beat_the_baseline_is_reported(cli, tmp_path):
    rows = [(f"text number {index} here", "a" if index % 20 else "b") for index in range(200)]
    path = write_rows(tmp_path / "a.csv", rows)
    assert "does not beat the baseline" in cli("train", "task=classify", f"task.path={path}", "model=rnn", *TINY).err


def test_users_text_is_escaped_in_every_output(cli, tmp_path):
    labels = ["NA", "null", "0011", "[bold red]x[/]", "<script>alert(1)</script>", "=1+1", "\x1b[2J"]
    rows = [(f"{label} {label} word{index % 7} n{index}", label) for index in range(30) for label in labels]
    path = write_rows(tmp_path / "markup.csv", rows, ("text", "label"))
    training_log = cli("train", "task=classify", f"task.path={path}", *TINY, "out=run").err
    assert list(rnnlab.load("run").task.preprocessor.target.labels) == sorted(labels)
    terminal_output = cli("eval", "ckpt=run").out + cli("predict", "ckpt=run", f"path={path}").out + training_log
    assert "[bold red]x[/]" in terminal_output
    assert "\x1b" not in terminal_output
    cli("inspect", "ckpt=run", "text=<script>alert(1)</script>")
    for page in ("report", "inspect"):
        html = Path(f"run/{page}.html").read_text("utf-8")
        assert "<script" not in html
        assert "&lt;script&gt;" in html
    cli("predict", "ckpt=run", f"path={path}", "out=out.csv")
    spreadsheet = Path("out.csv").read_text("utf-8-sig")
    assert ",'=1+1,'=1+1," in spreadsheet
    assert ",0011,0011," in spreadsheet
    assert "\n=" not in spreadsheet


def test_a_corrupt_or_newer_checkpoint_is_refused(trained_run, cli):
    contents = (trained_run.run.folder / "best.safetensors").read_bytes()
    for corrupt_contents in (b"", contents[:100], contents[:-8], contents[:-4] + b"\x01\x02\x03\x04"):
        Path("bad.safetensors").write_bytes(corrupt_contents)
        assert "corrupt" in cli.run_expecting_error("eval", "ckpt=bad.safetensors")
    Path("new.safetensors").write_bytes(re.sub(rb'"format_version":"\d"', b'"format_version":"9"', contents))
    assert "Upgrade rnnlab" in cli.run_expecting_error("eval", "ckpt=new.safetensors")


def test_the_run_directory_is_complete(trained_run):
    directory = trained_run.run.folder
    checkpoints = {"best.safetensors", "last.safetensors"}
    expected_names = {"config.yaml", "train.log", "metrics.jsonl", "result.json", "report.html", *checkpoints}
    assert {path.name for path in directory.iterdir() if not path.name.startswith(".")} == expected_names
    expected_keys = {"epoch", "seconds", "lr", "grad_norm", "train", "val", "components", "step_losses"}
    assert set(trained_run.run.history[0]) == expected_keys
    expected_summary = "to validate" if trained_run.kind == "forecast" else "An example"
    assert expected_summary in (directory / "train.log").read_text("utf-8")


def test_a_moved_run_can_be_inspected(trained_run, cli):
    shutil.copytree(trained_run.run.folder, "moved")
    command = ["inspect", "ckpt=moved"]
    if trained_run.kind == "numeric":
        command.append(f"path={write_long_table(Path('inputs.csv'), trained_run.inputs)}")
    elif trained_run.kind != "forecast":
        command.append(f"text={trained_run.inputs[0]}")
    assert cli(*command).out.count("Gradient") == 1
    assert "Hidden" in Path("moved/inspect.html").read_text("utf-8")
    assert cli.run_json(*command)

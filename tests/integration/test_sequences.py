"""Numeric sequences and audio, from files to predictions and ONNX."""

import base64
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import soundfile
import torch
from fastapi.testclient import TestClient

import rnnlab
from rnnlab.checkpoint.io import load_checkpoint
from rnnlab.data.examples import Audio
from rnnlab.data.sources import speech
from rnnlab.inference.server.app import create_app
from tests.helpers.assertions import assert_nested_close, have_equal_weights
from tests.helpers.files import write_file

SHORT = ["trainer.epochs=3", "model.hidden=8", "model.embedding=16"]
LONG_TABLE = ["task.id=unit", "task.input=a:b"]


def generate_sequence(number, generator):
    """Return a noisy wave of 100 to 160 steps, fast for an odd `number`, beside a channel of noise."""
    steps = np.arange(generator.integers(100, 160))
    wave = np.sin(steps * (0.6 if number % 2 else 0.2) + generator.random() * 6)
    return np.stack([wave, np.zeros_like(wave)], 1) + generator.normal(0, 0.1, (len(steps), 2))


def generate_long_table(sequence_count=40):
    generator = np.random.default_rng(0)
    frames = []
    for number in range(sequence_count):
        frame = pd.DataFrame(generate_sequence(number, generator), columns=["a", "b"]).rename_axis("time").reset_index()
        frame["level"] = (10 * frame["a"]).where(frame["time"] % 7 > 0)
        frame["sign"] = np.where(frame["a"] > 0, "high", "low")
        frame.loc[5, "a"] = np.nan
        frames.append(frame.assign(unit=number, speed="ab"[number % 2], rate=number % 2, cost=900 * (number % 2)))
    return pd.concat(frames)


def generate_tone(number, sample_rate):
    time = np.arange(int(sample_rate * (0.1 + number / 200))) / sample_rate
    return 0.3 * np.sin(2 * np.pi * (number + (1500 if number % 2 else 400)) * time)


@dataclass
class NumericRun:
    name: str
    overrides: list
    inputs: list
    run: object


CASES = {
    "label": ["task=classify", "task.target=speed"],
    "vector": ["task=regress", "task.target=rate,cost"],
    "step values": ["task=regress", "task.target=level"],
    "step tags": ["task=tag", "task.target=sign"],
    "audio": ["task=classify"],
}


@pytest.fixture(scope="module", params=CASES)
def numeric_run(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("numeric")
    if request.param == "audio":
        for number in range(40):
            rate = (8000, 22_050, 16_000)[number % 3]
            samples = np.tile(generate_tone(number, rate)[:, None], 1 + number % 4 // 2)
            soundfile.write(write_file(directory / f"data/{number % 2}/{number}.wav", ""), samples, rate)
        inputs = [Audio(generate_tone(number, 8000).astype(np.float32), 8000) for number in (0, 31, 8)]
        overrides = [f"task.path={directory / 'data'}"]
    else:
        generate_long_table().to_csv(directory / "data.csv", index=False)
        generator = np.random.default_rng(1)
        inputs = [generate_sequence(number, generator)[:length] for number, length in enumerate((37, 100, 1))]
        overrides = [f"task.path={directory / 'data.csv'}", *LONG_TABLE]
    overrides = [*CASES[request.param], *overrides, *SHORT]
    return NumericRun(request.param, overrides, inputs, rnnlab.train(*overrides, f"out={directory / 'run'}"))


def get_numbers(prediction):
    """Return what must not depend on the batch: probabilities, values or tags."""
    if "tags" in prediction:
        return np.array(prediction["tags"]) == "high"
    return list(prediction["probabilities"].values()) if "probabilities" in prediction else prediction["prediction"]


def test_model_learns(numeric_run):
    result = numeric_run.run.result
    if result["metric"] == "accuracy":
        assert result["test"]["accuracy"] > 0.85
    else:
        assert result["test"]["mse"] < result["baseline"]["mse"] / 3


def test_eval_reproduces_the_test_score(numeric_run):
    assert rnnlab.load(numeric_run.run.folder).evaluate().metrics == pytest.approx(numeric_run.run.result["test"])


def test_predictions_depend_on_neither_batch_nor_engine(numeric_run):
    model = rnnlab.load(numeric_run.run.folder, "model.engine=loop")
    predictions = rnnlab.load(numeric_run.run.folder).predict(numeric_run.inputs)
    for input, prediction in zip(numeric_run.inputs, predictions, strict=True):
        np.testing.assert_allclose(get_numbers(model.predict([input])[0]), get_numbers(prediction), 1e-4, 1e-4)


def test_engines_agree_on_loss_and_gradient_norm(numeric_run):
    overrides = [*numeric_run.overrides, "model.dropout=0", "trainer.optimizer=sgd", "trainer.max_steps=3"]
    fused, native = (rnnlab.train(*overrides, f"model.engine={engine}").history[0] for engine in ("fused", "native"))
    assert [fused["train"]["loss"], fused["grad_norm"]] == pytest.approx(
        [native["train"]["loss"], native["grad_norm"]], rel=1e-3
    )


@pytest.mark.parametrize("numeric_run", ["vector"], indirect=True)
def test_test_split_does_not_affect_weights(numeric_run):
    runs = []
    for scale in (1, 100):
        generate_long_table(4).assign(b=lambda frame, scale=scale: scale * frame["b"]).to_csv(f"{scale}.csv")
        runs.append(rnnlab.train(*numeric_run.overrides, f"task.test_path={scale}.csv", "trainer.max_steps=2"))
    assert runs[0].result["test"] != runs[1].result["test"]
    assert have_equal_weights(runs[0].folder, runs[1].folder, "best")


@pytest.mark.parametrize("numeric_run", ["audio"], indirect=True)
def test_server_reads_audio(numeric_run):
    path = next(Path(numeric_run.run.config["task"]["path"]).rglob("*.wav"))
    model = rnnlab.load(numeric_run.run.folder)
    with TestClient(create_app(model, None), base_url="http://127.0.0.1") as client:
        response = client.post("/predict", json={"inputs": [{"base64": base64.b64encode(path.read_bytes()).decode()}]})
    assert_nested_close(response.json()["predictions"], model.predict([path]))


def test_onnx_agrees_despite_padding(numeric_run):
    model = rnnlab.load(numeric_run.run.folder)
    model.export("model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    sequences = [getattr(input, "samples", input) for input in numeric_run.inputs]
    lengths = np.array([len(steps) for steps in sequences], np.int64)
    padded = np.full((len(sequences), lengths.max(), *sequences[0].shape[1:]), 7, np.float32)
    for row, steps in enumerate(sequences):
        padded[row, : len(steps)] = steps
    outputs = session.run(None, {session.get_inputs()[0].name: padded, "lengths": lengths})[-1]
    for output, length, prediction in zip(outputs, lengths, model.predict(numeric_run.inputs), strict=True):
        if numeric_run.name.startswith("step"):
            output = output[:length].argmax(1) == 0 if numeric_run.name == "step tags" else output[:length]
        np.testing.assert_allclose(output, get_numbers(prediction), 1e-3, 1e-3)


def test_commands_read_the_training_data(numeric_run, cli):
    arguments = [f"ckpt={numeric_run.run.folder}", f"path={numeric_run.run.config['task']['path']}"]
    cli("predict", *arguments, "out=predictions.csv")
    assert len(pd.read_csv("predictions.csv")) == 40
    assert rnnlab.load(numeric_run.run.folder).inspect(numeric_run.inputs[1])


class Interrupt(rnnlab.Callback):
    def on_epoch_end(self, trainer, record):
        raise KeyboardInterrupt


@pytest.mark.parametrize("numeric_run", ["label"], indirect=True)
def test_resumed_run_equals_the_uninterrupted_one(numeric_run):
    with pytest.raises(KeyboardInterrupt):
        rnnlab.train(*numeric_run.overrides, "out=run", callbacks=[Interrupt()])
    assert rnnlab.train("resume=run").result["test"] == numeric_run.run.result["test"]


@pytest.mark.parametrize("numeric_run", ["label"], indirect=True)
def test_small_data_has_no_validation_split_except_in_a_comparison(numeric_run, cli):
    assert "36 examples to train, none to validate" in (numeric_run.run.folder / "train.log").read_text("utf-8")
    assert "no validation split" in cli.run_expecting_error("eval", f"ckpt={numeric_run.run.folder}", "split=val")
    overrides = [*numeric_run.overrides, "trainer.max_steps=2"]
    assert all(row["val"]["examples"] == 4 for row in rnnlab.sweep(*overrides, "trainer.lr=0.01,0.02").results)
    assert len(cli.run_json("train", "-m", *overrides, "seed=0,1")) == 2
    assert len(rnnlab.train(*overrides, "task.folds=2").result["folds"]) == 2


@pytest.mark.parametrize("numeric_run", ["label"], indirect=True)
def test_numeric_recipe_yields_to_typed_keys(numeric_run):
    config = numeric_run.run.config
    assert config["model"].items() >= {"cell": "gru", "convolutions": 3, "stride": 4, "hidden": 8}.items()
    assert config["numeric_recipe"] is None


@pytest.mark.parametrize("numeric_run", ["step values"], indirect=True)
def test_step_value_does_not_depend_on_later_steps(numeric_run):
    steps = numeric_run.inputs[1]
    whole, start = rnnlab.load(numeric_run.run.folder).predict([steps, steps[:40]])
    np.testing.assert_allclose(start["prediction"], whole["prediction"][:40], atol=1e-4)


@pytest.mark.parametrize("numeric_run", ["audio"], indirect=True)
def test_sample_rate_does_not_change_the_spectrogram(numeric_run):
    encoder = rnnlab.load(numeric_run.run.folder).task.preprocessor.encoder
    low, high = (encoder.transform([(generate_tone(20, rate), rate)]).values for rate in (8000, 44_100))
    torch.testing.assert_close(low.exp(), high.exp(), rtol=0.01, atol=0.05)


def test_overlapping_windows_are_split_by_recording(cli):
    recordings = np.random.default_rng(0).normal(size=(10, 40))
    x = np.lib.stride_tricks.sliding_window_view(recordings, 16, axis=1).reshape(-1, 16)
    np.savez("a.npz", x=x, y=x.sum(1))
    assert "keeps 10 runs of windows together" in cli("train", "task=regress", "task.path=a.npz", *SHORT).err


def test_speech_tests_on_the_first_recordings(monkeypatch, tmp_path):
    for number in range(24):
        path = write_file(f"source/recordings/{number % 2}_speaker_{number // 2}.wav", "")
        soundfile.write(path, generate_tone(number, 8000), 8000)
    archive = Path(shutil.make_archive("recordings", "gztar", "source"))
    monkeypatch.setenv("RNNLAB_DATA", str(tmp_path))
    monkeypatch.setattr(speech, "SPOKEN_DIGITS", replace(speech.SPOKEN_DIGITS, relative_path=archive.name))
    assert rnnlab.train("task=speech", "trainer.max_steps=1").result["test"]["examples"] == 10


def write_small_arrays():
    Path("targets").mkdir()
    np.save("x.npy", np.random.default_rng(0).normal(size=(20, 6)))
    np.save("targets/y.npy", np.arange(20) % 2)
    return [
        "task=classify",
        "task.path=x.npy",
        f"task.target={Path('targets/y.npy').absolute()}",
        "trainer.max_steps=1",
    ]


def test_checkpoint_holds_only_the_name_of_the_target_file(cli):
    run = rnnlab.train(*write_small_arrays())
    assert load_checkpoint(run.folder / "best.safetensors").config["task"]["target"] == "y.npy"
    assert cli.run_json("eval") == pytest.approx(run.result["test"])


def test_early_stopping_keeps_a_small_validation_split(cli):
    overrides = [*write_small_arrays(), "trainer.patience=1"]
    assert rnnlab.train(*overrides).result["val"]["examples"] == 2
    assert "trainer.patience=1 has no effect" in cli.run_expecting_error("train", *overrides, "task.min_val_size=30")


def test_initial_model_needs_its_features_in_order(cli):
    overrides = ["task=classify", "task.id=unit", "task.target=speed", "trainer.max_steps=1"]
    frame = generate_long_table(24)[["unit", "a", "b", "speed"]].groupby("unit").head(5)
    rnnlab.train(*overrides, "out=source", data=frame[:60])
    frame[60:][["unit", "b", "a", "speed"]].to_csv("new.csv", index=False)
    overrides += ["task.path=new.csv", "model.init_from=source"]
    assert "features a, b, and this data has them in another order" in cli.run_expecting_error("train", *overrides)
    cli("train", *overrides, "task.input=a,b")

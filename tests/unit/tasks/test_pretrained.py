import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import rnnlab
from rnnlab.checkpoint.io import load_checkpoint
from tests.helpers.datasets import STOP_WORDS, generate_reviews, write_rows
from tests.helpers.text_cases import UNSEEN_WORDS, write_static_model

SMALL = ["model.hidden=12", "model.embedding=6", "model.input_dropout=0", "trainer.epochs=6", "trainer.lr=0.02"]


@pytest.fixture(scope="module")
def overrides(tmp_path_factory):
    path = write_rows(tmp_path_factory.mktemp("pretrained") / "reviews.csv", generate_reviews(), ("text", "label"))
    return ["task=classify", f"task.path={path}", *SMALL]


@pytest.fixture(scope="module")
def run(overrides, tmp_path_factory):
    """A run whose pretrained directory has since been deleted."""
    directory = tmp_path_factory.mktemp("pretrained")
    model_directory = write_static_model(directory / "static")
    run = rnnlab.train(*overrides, f"model.pretrained={model_directory}", f"out={directory / 'run'}")
    shutil.rmtree(model_directory)
    return run


def test_both_components_classify_words_that_training_never_saw(run):
    rows = [(f"{word} {unseen.upper()}s film", label) for label, unseen in UNSEEN_WORDS.items() for word in STOP_WORDS]
    evaluation = rnnlab.load(run.folder).evaluate(path=write_rows(Path("new.csv"), rows, ("text", "label")))
    assert evaluation.metrics["oov_rate"] == 0
    assert [metrics["accuracy"] for metrics in evaluation.components.values()] == [1, 1]


def test_the_checkpoint_resumes_and_exports_without_the_pretrained_model(run):
    shutil.copytree(run.folder, "copy")
    assert len(rnnlab.train("resume=copy", "trainer.epochs=7").history) == 7
    predictor = rnnlab.load("copy")
    assert len(predictor.predict(["", "\ud800 ☃"])) == 2
    predictor.export("model.onnx")
    assert b"WordPiece" in Path("model.onnx").read_bytes()


def test_the_checkpoint_has_no_directory(run):
    assert str(run.folder.parent) not in json.dumps(load_checkpoint(run.folder / "best.safetensors").config)


def test_init_from_inherits_the_tokenizer_and_the_vectors(run, overrides):
    continued = rnnlab.train(*overrides, f"model.init_from={run.folder}")
    assert rnnlab.load(continued.folder).predict(["a DREADFUL film"])[0]["prediction"] == "bad"


def test_a_model_without_static_embeddings_is_refused(overrides, cli):
    save_file({"encoder.weight": torch.zeros(2, 2)}, write_static_model(Path("bert")) / "model.safetensors")
    assert "not a static embedding model" in cli.run_expecting_error("train", *overrides, "model.pretrained=bert")


def test_a_missing_directory_is_not_sent_to_the_hub(overrides, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "neither a directory nor" in cli.run_expecting_error("train", *overrides, "model.pretrained=./missing")
    assert "rnnlab[pretrained]" in cli.run_expecting_error("train", *overrides, "model.pretrained=owner/name")

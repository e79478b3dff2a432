import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import rnnlab
from rnnlab.data.preprocessing.tokenizer import get_spelling_features
from tests.helpers.export import export_and_load
from tests.helpers.files import format_csv, write_file
from tests.helpers.text_cases import generate_sentences, write_spans

SMALL = ["task=tag", "model.hidden=16", "model.embedding=16", "trainer.lr=0.04", "model.input_dropout=0"]
RAW_TEXT = "  so Ann Lee,  of (New York)."
RAW_ENTITIES = [
    {"text": "Ann Lee", "label": "PER", "start": 5, "end": 12},
    {"text": "New York", "label": "LOC", "start": 19, "end": 27},
]


def write_conll(path, begin="B", inside="I"):
    lines = []
    for sentence in generate_sentences():
        for phrase, label in sentence:
            for index, word in enumerate(phrase.split()):
                lines.append(f"{word} {inside if index else begin}-{label}" if label else f"{word} O")
        lines.append("")
    path.write_text("\n".join(lines), "utf-8")
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("entities")
    path = write_conll(directory / "a.conll")
    return rnnlab.train(*SMALL, "trainer.epochs=7", f"task.path={path}", f"out={directory / 'run'}")


def test_the_epoch_is_selected_by_entity_f1(run):
    assert run.result["ranking"][0] == {"name": "entity_f1", "mode": "max"}
    assert run.result["test"]["entity_f1"] == 1


def test_spans_are_character_offsets_into_the_raw_sentence(run, cli):
    assert cli.run_json("predict", f"ckpt={run.folder}", f"text={RAW_TEXT}")[0]["entities"] == RAW_ENTITIES
    Path("a.txt").write_text(f"{RAW_TEXT}\n\n", "utf-8")
    predictions = cli.run_json("predict", f"ckpt={run.folder}", "path=a.txt")
    assert [prediction["entities"] for prediction in predictions] == [RAW_ENTITIES, []]


def test_onnx_takes_the_documented_trigrams(run):
    predictor = rnnlab.load(run.folder)
    session, metadata = export_and_load(predictor)
    token_ids = {token: token_id for token_id, token in enumerate(metadata["vocabulary"])}
    features = [[word, *get_spelling_features(word, metadata["trigrams"])] for word in ("so", "Bob", ",", "Oslovia")]
    assert features[-1][10:] == ["inner slo", "inner lov", "inner ovi", "inner ", "inner ", "inner "]
    tokens = np.int64([[[token_ids.get(name, 0) for name in names] for names in features]])
    (logits,) = session.run(["logits"], {"tokens": tokens, "lengths": np.int64([4])})
    tags = [metadata["labels"][tag_id] for tag_id in logits[0].argmax(1)]
    assert tags == predictor.predict(["so Bob, Oslovia"])[0]["tags"]


def test_the_tokens_of_a_conll_file_are_not_split_again(run, cli):
    Path("a.conll").write_text("Bob B-PER\nsaid:no, O\n\nRome B-LOC\n", "utf-8")
    assert cli.run_json("predict", f"ckpt={run.folder}", "path=a.conll")[0]["tokens"] == ["Bob", "said:no,"]


def test_span_annotations_train_the_same_model(run):
    span_run = rnnlab.train(*SMALL, "trainer.epochs=7", f"task.path={write_spans(Path('a.jsonl'))}")
    assert span_run.result["test"] == run.result["test"]
    assert rnnlab.load(span_run.folder).predict([RAW_TEXT])[0]["entities"] == RAW_ENTITIES


def test_entities_may_start_with_i_if_the_training_data_has_that():
    run = rnnlab.train(*SMALL, "trainer.epochs=7", f"task.path={write_conll(Path('a.conll'), begin='I')}")
    assert rnnlab.load(run.folder).predict([RAW_TEXT])[0]["entities"] == RAW_ENTITIES


def test_an_untrained_model_gives_valid_tags_in_python_and_onnx():
    path = write_conll(Path("a.conll"))
    overrides = ["model.spelling=false", "trainer.max_steps=1", "trainer.lr=1e-9", f"task.path={path}"]
    predictor = rnnlab.load(rnnlab.train(*SMALL, *overrides).folder)
    predictor.export("model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    vocabulary = predictor.task.preprocessor.encoder.vocabulary
    for token_ids in np.random.default_rng(0).integers(2, len(vocabulary), (20, 9)):
        (prediction,) = predictor.predict([" ".join(vocabulary[token_id] for token_id in token_ids)])
        assert re.fullmatch(r"(O |B-(...) (I-\2 )*)*", prediction["prediction"] + " ")
        (logits,) = session.run(["logits"], {"tokens": token_ids[None], "lengths": np.int64([9])})
        assert [predictor.task.preprocessor.target.labels[tag_id] for tag_id in logits[0].argmax(1)] == prediction[
            "tags"
        ]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize("prefix", ["  ", "\t\r\n", " so\r\nso "])
def test_offsets_index_the_cell_that_is_written_beside_them(prefix, name, run, cli):
    rows = [{"id": index, "text": f"{prefix}Ann Lee of New York "} for index in range(3)]
    content = format_csv(map(dict.values, rows), rows[0]) if name == "a.csv" else "\n".join(map(json.dumps, rows))
    cli("predict", f"ckpt={run.folder}", f"path={write_file(name, content)}", "out=out.jsonl")
    row = json.loads(Path("out.jsonl").read_text("utf-8").splitlines()[0])
    assert row["text"][0] == prefix[0]
    assert [row["text"][entity["start"] : entity["end"]] for entity in row["entities"]] == ["Ann Lee", "New York"]


@pytest.mark.parametrize("suffix", ["", " _", "\t_"])
def test_unlabelled_conll_is_tagged_by_sentence(suffix, run, cli):
    sentences = [["so", "Ann", "Lee"], ["of", "New", "York"]]
    write_file("a.txt", "\n".join("".join(f"{word}{suffix}\n" for word in words) for words in sentences))
    assert [row["tokens"] for row in cli.run_json("predict", f"ckpt={run.folder}", "path=a.txt")] == sentences


def test_lists_are_written_to_csv_as_json(run, cli):
    write_file("a.jsonl", json.dumps({"text": "Ann Lee", "notes": ["née", None, {"seen": True}]}))
    cli("predict", f"ckpt={run.folder}", "path=a.jsonl", "out=out.csv")
    assert json.loads(pd.read_csv("out.csv")["notes"][0]) == ["née", None, {"seen": True}]

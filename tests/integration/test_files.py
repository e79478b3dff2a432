"""Users' files, through the real commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import rnnlab
from tests.helpers.datasets import TINY, generate_reviews, write_rows
from tests.helpers.files import format_csv, write_file, write_workbook

ROWS = [*generate_reviews(60), ('he said "fine", then; left', "good"), ("two\nlines here", "bad"), ("NA", "good")]


def test_table_formats_and_directories_give_the_same_model(cli):
    write_workbook("a.xlsx", {"Data": [("A title",), (), ("text", "label"), *ROWS]})
    pd.DataFrame(ROWS, columns=["text", "label"]).to_parquet("a.parquet")
    write_file("a.csv", format_csv(ROWS[::-1]))
    for number, (text, label) in enumerate(ROWS):
        write_file(f"classes/{label}/{number}.txt", text)
    write_file("classes/good/.DS_Store", b"\0\1")
    names = ("a.csv", "a.xlsx", "a.parquet", "classes")
    results = [cli.run_json("train", "task=classify", f"task.path={name}", *TINY) for name in names]
    assert all(result["test"] == results[0]["test"] and result["data"] == results[0]["data"] for result in results)
    assert cli.run_json("eval", "path=a.xlsx")["examples"] == len(ROWS)
    assert len(cli.run_json("predict", "path=a.parquet")) == len(ROWS)


def test_decisions_and_missing_cells_are_reported(cli):
    rows = [*generate_reviews(), ("", "good"), ("no label here", ""), ("none again", "")]
    log = cli("train", "task=classify", f"task.path={write_rows(Path('a.csv'), rows, ('body', 'kind'))}", *TINY).err
    assert "task.input=body task.target=kind" in log
    assert "task.tokens=word" in log
    assert "no text: line 122." in log
    assert "no label: line 123, 124." in log


def test_script_without_spaces_is_read_as_characters(cli):
    rows = [(f"今天的{topic}新闻第{n}条，很好", topic) for n in range(20) for topic in ("体育", "财经")]
    path = write_rows(Path("a.csv"), rows)
    assert "task.tokens=char" in cli("train", "task=classify", f"task.path={path}", *TINY).err


REFUSALS = {
    "is empty": "",
    "only one class": format_csv([(text, "same") for text, _ in ROWS]),
    "different labels": format_csv([(text, f"id{n}") for n, (text, _) in enumerate(ROWS)]),
    "Too few rows": format_csv(ROWS[:6]),
    "line 22: 3 cells": format_csv(ROWS[:20]) + "one, two,good\n",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refused_file_leaves_no_run(message, cli):
    write_file("a.csv", REFUSALS[message])
    assert message in cli.run_expecting_error("train", "task=classify", "task.path=a.csv")
    assert not list(Path().rglob("config.yaml"))


def test_named_encoding_applies_to_later_files(cli):
    rows = [(f"to był bardzo {word} film {n}", word) for n in range(20) for word in ("świetny", "żałosny")]
    for name, encoding in (("a", "cp1250"), ("b", "cp1250"), ("c", "utf-8")):
        write_file(f"{name}.csv", format_csv(rows).encode(encoding))
    error = cli.run_expecting_error("train", "task=classify", "task.path=a.csv", "task.encoding=ansii")
    assert "Unknown task.encoding" in error
    cli("train", "task=classify", "task.path=a.csv", "task.encoding=cp1250", *TINY)
    assert [cli.run_json("eval", f"path={name}.csv")["accuracy"] for name in "abc"] == [1, 1, 1]


def test_unseen_label_is_reported_and_counts_as_wrong(cli):
    cli("train", "task=classify", f"task.path={write_rows(Path('a.csv'), generate_reviews())}", *TINY)
    path = write_rows(Path("b.csv"), [("great fine", "good"), ("great fine", "meh")])
    result = cli("eval", f"path={path}", "--json")
    assert "never saw" in result.err
    assert json.loads(result.out)["accuracy"] == 0.5


def test_integer_label_equals_its_float_spelling(cli):
    rows = [(text, int(label == "good")) for text, label in generate_reviews()]
    cli("train", "task=classify", f"task.path={write_rows(Path('a.csv'), rows)}", *TINY)
    as_floats = write_rows(Path("b.csv"), [(text, float(label)) for text, label in rows])
    assert cli.run_json("eval", f"path={as_floats}") == cli.run_json("eval", "path=a.csv")


def test_regression_on_labels_suggests_classification(cli):
    path = write_rows(Path("a.csv"), generate_reviews())
    assert "task=classify" in cli.run_expecting_error("train", "task=regress", f"task.path={path}")


def test_balance_predicts_a_rare_class():
    rows = [
        (f"{'maybe' if n % 4 == 0 else 'plain'} text number n{n}", "rare" if n % 16 == 0 else "usual")
        for n in range(640)
    ]
    overrides = ["task=classify", f"task.path={write_rows(Path('a.csv'), rows)}", "trainer.epochs=1"]
    for balance, expected in ((False, "usual"), (True, "rare")):
        model = rnnlab.load(rnnlab.train(*overrides, f"task.balance={balance}").folder)
        assert model.predict(["maybe text number"])[0]["prediction"] == expected


def test_directory_of_images(cli):
    generator = np.random.default_rng(0)
    for number in range(60):
        pixels = generator.integers(0, 60, (8, 10) if number else (16, 20), dtype=np.uint8)
        pixels[:, :5] += np.uint8(150 * (number % 2))
        image = Image.fromarray(pixels).convert("RGB" if number % 3 else "L")
        image.save(write_file(f"images/{number % 2}/{number}.png", ""))
    for scan in ("rows", "columns", "pixels"):
        overrides = ["task.path=images", f"task.scan={scan}", "trainer.epochs=15", f"out={scan}"]
        assert cli.run_json("train", "task=classify", *overrides)["test"]["accuracy"] == 1
    assert cli("predict", "ckpt=rows", "path=images/1/3.png").out == "1\n"
    assert "reads images" in cli.run_expecting_error("predict", "ckpt=rows", "text=a")


@pytest.mark.parametrize("kind", ["classify", "regress"])
def test_numeric_sequences(kind, cli):
    generator = np.random.default_rng(0)
    x = 500 + 20 * generator.normal(size=(400, 6, 2))
    lengths = generator.integers(1, 7, 400)
    last = x[np.arange(400), lengths - 1, 0]
    x[np.arange(6) >= lengths[:, None]] = np.nan
    np.savez("a.npz", x=x, y=last > 500 if kind == "classify" else last, lengths=lengths)
    test = cli.run_json("train", f"task={kind}", "task.path=a.npz", "model.hidden=16", "trainer.epochs=12")["test"]
    assert test["accuracy"] > 0.8 if kind == "classify" else test["mse"] < 100
    predictions = cli.run_json("predict", "path=a.npz")
    assert len(predictions) == 400
    np.savez("without_lengths.npz", x=x)
    assert cli.run_json("predict", "path=without_lengths.npz") == predictions


@pytest.mark.parametrize("name", ["glove.txt", "fasttext.vec", "word2vec.bin"])
def test_pretrained_vectors(name):
    content = b"" if name == "glove.txt" else b"3 3\n"
    for word, vector in {"Great": [1.0, 2, 3], "unused": [0.0, 0, 0], "café": [4.0, 5, 6]}.items():
        values = np.float32(vector).tobytes() if name == "word2vec.bin" else " ".join(map(str, vector)).encode()
        content += word.encode() + b" " + values + b"\n"
    path = write_rows(Path("a.csv"), generate_reviews())
    overrides = [f"task.path={path}", f"model.vectors={write_file(name, content)}", "trainer.lr=1e-9"]
    run = rnnlab.train("task=classify", *overrides, *TINY)
    Path(name).unlink()
    predictor = rnnlab.load(run.folder)
    token_ids = predictor.task.preprocessor.encoder.token_ids
    rows = predictor.model.input.embedding.weight[[token_ids["great"], token_ids["café"]]]
    assert rows.flatten().tolist() == pytest.approx([1, 2, 3, 4, 5, 6], abs=1e-4)


def test_boolean_labels_and_sheet_apply_across_formats(cli):
    rows = [(text, label == "good") for text, label in generate_reviews()]
    write_workbook("a.xlsx", {"Old": [("text", "label"), *rows[:20]], "New": [("text", "label"), *rows[20:]]})
    write_workbook("b.xlsx", {"Other": [("text", "label"), *rows[:20]]})
    write_file("b.csv", format_csv([(text, str(label).upper()) for text, label in rows[:20]]))
    result = cli.run_json(
        "train", "task=classify", "task.path=a.xlsx", "task.sheet=New", "task.test_path=b.xlsx", *TINY
    )
    assert cli.run_json("eval", "path=b.csv") == pytest.approx(result["test"])


@pytest.mark.parametrize(
    ("name", "override"),
    [
        ("a.parquet", "task.sep=tab"),
        ("a.csv", "task.sheet=A"),
        ("classes", "task.target=label"),
        ("a.csv", "task.date=text"),
        ("a.csv", "task.decimal=comma"),
    ],
)
def test_key_that_the_file_has_no_use_for_is_refused(name, override, cli):
    pd.DataFrame(ROWS, columns=["text", "label"]).to_parquet("a.parquet")
    write_file("a.csv", format_csv(ROWS))
    write_file("classes/good/1.txt", "fine")
    assert override in cli.run_expecting_error("train", "task=classify", f"task.path={name}", override)

"""A later file's columns are found by name."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rnnlab.config.schema import FileConfig
from rnnlab.data.readers.dispatch import read_examples
from rnnlab.data.schema import DataSchema
from tests.helpers.datasets import generate_reviews
from tests.helpers.files import (
    detect_schema,
    format_csv,
    get_error_message,
    load_inputs,
    load_pairs,
    write_file,
    write_workbook,
)

ROWS = generate_reviews(40)
TEXTS = [text for text, _ in ROWS]
SENTENCES = [f"The film {n} was long, but the ending was great" for n in range(5)]


@pytest.fixture(params=["format 1", "current"])
def schema(request):
    if request.param == "format 1":
        return DataSchema.from_dict({"inputs": ["text"], "target": "label", "width": 2})
    detected = detect_schema(write_file("train.csv", format_csv(ROWS)))
    restored = DataSchema.from_dict(json.loads(json.dumps(detected.to_dict())))
    assert restored == detected
    return restored


LATER_FILES = {
    "reordered.csv": (TEXTS, format_csv([(text * 3, text) for text in TEXTS], ("note", "TEXT"), delimiter=";")),
    "one column.csv": (TEXTS, format_csv([[text] for text in TEXTS], ["text"])),
    "lines.txt": (SENTENCES, "\n".join(SENTENCES)),
    "commas.csv": (SENTENCES, "\n".join(SENTENCES)),
    "commas with header.csv": (SENTENCES, "\n".join(["text", *SENTENCES])),
    "pandas.json": (TEXTS, pd.DataFrame({"text": TEXTS}).to_json()),
    "strings.json": (TEXTS, json.dumps(TEXTS)),
    "blank.csv": (["a b", "", "c d"], "text\na b\n\nc d\n"),
}


@pytest.mark.parametrize("name", LATER_FILES)
def test_inputs_of_a_later_file(name, schema):
    expected, content = LATER_FILES[name]
    assert load_inputs(write_file(name, content), schema) == expected


def test_missing_column_is_never_substituted(schema):
    path = write_file("a.csv", format_csv([(n, text) for n, text in enumerate(TEXTS)], ("id", "remark")))
    assert "column(s) text, missing from a.csv" in get_error_message(load_inputs, path, schema)
    assert load_inputs(path, schema, input="remark") == TEXTS


@pytest.mark.parametrize("input_names", ["body", "title,body"])
def test_other_training_column_is_never_substituted(input_names):
    rows = [(f"Review {n}", text, label) for n, (text, label) in enumerate(ROWS)]
    schema = detect_schema(write_file("train.csv", format_csv(rows, ("title", "body", "label"))), input=input_names)
    path = write_file("a.csv", format_csv([row[:1] for row in rows], ["title"]))
    assert "column(s) body, missing from a.csv" in get_error_message(load_inputs, path, schema)


def test_two_sheets_with_the_column_are_refused(schema):
    table = [["text"], *([text] for text in TEXTS)]
    path = write_workbook("a.xlsx", {"New": table[:4], "Archive": table})
    assert "New, Archive. Choose one with task.sheet" in get_error_message(load_inputs, path, schema)


def test_positions_apply_to_a_table_of_the_same_width():
    schema = detect_schema(write_file("train.tsv", "".join(f"{label}\t{text}\n" for text, label in ROWS)))
    assert (
        load_inputs(write_file("a.tsv", "".join(f"a longer remark, {text}\t{text}\n" for text in TEXTS)), schema)
        == TEXTS
    )


def test_stored_encoding_decides_for_a_short_file():
    rows = [(f"Zażółć gęślą jaźń, to był {word} film {n}", word) for n in range(20) for word in ("świetny", "żałosny")]
    schema = detect_schema(write_file("train.csv", format_csv(rows).encode("cp1250")))
    assert load_inputs(write_file("a.txt", "był".encode("cp1250")), schema) == ["był"]


def test_file_of_one_row_keeps_its_columns():
    assert load_pairs(write_file("a.tsv", "a great film\tO O O\n"), "tag") == [("a great film", "O O O")]


@pytest.mark.parametrize(
    ("later_labels", "expected"),
    [
        (["credit card", "loan"], [("credit card",), ("loan",)]),
        (["home, garden|loan", "loan"], [("home, garden", "loan"), ("loan",)]),
        (["credit card;loan", "loan"], [("credit card", "loan"), ("loan",)]),
    ],
)
def test_later_file_never_splits_a_training_label(later_labels, expected):
    labels = ["credit card|loan", "credit card", "loan", "home, garden"] * 10
    schema = detect_schema(pd.DataFrame({"text": TEXTS, "label": labels}))
    later = pd.DataFrame({"text": TEXTS[:2], "label": later_labels})
    assert read_examples(later, "classify", FileConfig(multilabel=True), schema)[0].targets == expected


@pytest.mark.parametrize("name", ["train.csv", "train.parquet"])
def test_additional_steps_of_a_wide_table_are_never_dropped(name):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 8))).add_prefix("t").assign(label=["a", "b"] * 10)
    training = frame.drop(columns=["t6", "t7"])
    training.to_csv("train.csv", index=False)
    training.to_parquet("train.parquet")
    schema = detect_schema(Path(name))
    assert "the step(s) t6, t7, which" in get_error_message(load_inputs, frame, schema)
    assert load_inputs(frame, schema, input="t0:t7")[0].shape == (8, 1)
    assert load_inputs(training, detect_schema(Path(name), input="t0:t3"))[0].shape == (4, 1)

"""Tagged sentences, entity spans and several labels."""

import json

import pandas as pd
import pytest

from rnnlab.data.examples import Span
from tests.helpers.datasets import generate_reviews
from tests.helpers.files import detect_schema, format_csv, get_error_message, load_examples, load_pairs, write_file

SENTENCES = [[("the", "O"), (f"pear{n}", "B-FRUIT"), (",", "O"), ('"', "O"), ("fell", "O")] for n in range(12)]
PAIRS = [tuple(" ".join(column) for column in zip(*sentence, strict=True)) for sentence in SENTENCES]


def format_conll(template):
    lines = ([template.format(n, word, tag) for n, (word, tag) in enumerate(sentence, 1)] for sentence in SENTENCES)
    return "".join("\n".join(sentence) + "\n\n" for sentence in lines)


def format_token_rows(repeat_id):
    rows = [
        (f"Sentence: {number}" if repeat_id or index == 0 else "", *token)
        for number, sentence in enumerate(SENTENCES)
        for index, token in enumerate(sentence)
    ]
    return format_csv(rows, ("Sentence #", "Word", "Tag"))


TAGGED_FILES = {
    "spaces.txt": format_conll("{1} NN {2}"),
    "tabs.tsv": format_conll("{1}\t{2}"),
    "commas.txt": format_conll("{1},{2}"),
    "numbered.conll": "#\tsource\n" + format_conll("{0}\t{1}\t{2}"),
    "tag first.bio": format_conll("{2}\t{1}"),
    "python lists.csv": format_csv([(text.split(), tags.split()) for text, tags in PAIRS], ("tokens", "tags")),
    "header.tsv": "word\ttag\n" + format_conll("{1}\t{2}"),
    "universal.conllu": "# sent_id = 1\n" + format_conll("{0}\t{1}\t_\t{2}\t_\t_\t_\t_\t_\t_"),
    "plus.conllup": "# global.columns = ID FORM NER\n" + format_conll("{0}\t{1}\t{2}"),
    "first rows.csv": format_token_rows(repeat_id=False),
    "titled.csv": "Tagged words\nExported today,,\n\n" + format_token_rows(repeat_id=True),
    "every row.csv": format_token_rows(repeat_id=True),
    "pairs.csv": format_csv(PAIRS, ("text", "tags")),
    "lists.jsonl": "".join(json.dumps({"tokens": text.split(), "tags": tags.split()}) + "\n" for text, tags in PAIRS),
}


@pytest.mark.parametrize("name", TAGGED_FILES)
def test_tagged_formats(name):
    assert load_pairs(write_file(name, TAGGED_FILES[name]), "tag") == PAIRS


def write_spans(*records):
    return write_file("a.jsonl", "".join(json.dumps(record) + "\n" for record in records))


@pytest.mark.parametrize(
    ("key", "spans"),
    [
        ("label", [[2, 6, "PER"], [11, 16, "LOC"]]),
        ("spans", [{"start": 12, "end": 16, "label": "LOC"}, {"start": 2, "end": 5, "label": "PER"}]),
    ],
)
def test_span_offsets_follow_the_stripped_text(key, spans):
    path = write_spans({"text": "  Ada saw\r\n Rome", key: spans}, {"text": "nothing to see here", key: []})
    assert load_pairs(path, "tag") == [
        ("Ada saw\n Rome", (Span(0, 3, "PER"), Span(9, 13, "LOC"))),
        ("nothing to see here", ()),
    ]


@pytest.mark.parametrize(
    ("spans", "message"),
    [([[0, 99, "A"]], "covers no text"), ([[0, 7, "A"], [4, 7, "B"]], "overlap"), ([[0, 3]], "expected a span")],
)
def test_invalid_spans_are_refused_by_line(spans, message):
    valid = {"text": "Ada saw Rome", "spans": [[0, 3, "PER"]]}
    error = get_error_message(load_pairs, write_spans(valid, {**valid, "spans": spans}), "tag")
    assert "line 2" in error and message in error


TEXTS = [text for text, _ in generate_reviews(30)]
LABEL_SETS = [("bird",), ("fruit",), ("tool",), ("bird", "fruit"), ("fruit", "tool")] * 6
ROWS = list(zip(TEXTS, LABEL_SETS, strict=True))
MULTILABEL_FILES = {
    "commas.tsv": "".join(f"{text}\t{','.join(labels)}\n" for text, labels in ROWS),
    "bars.csv": format_csv([(text, " | ".join(labels[::-1])) for text, labels in ROWS]),
    "python lists.csv": format_csv([(text, list(labels)) for text, labels in ROWS]),
    "python tuples.csv": format_csv(ROWS),
    "python sets.csv": format_csv([(text, set(labels)) for text, labels in ROWS]),
    "lists.jsonl": "".join(json.dumps({"text": text, "labels": labels}) + "\n" for text, labels in ROWS),
    "one-hot.csv": format_csv(
        [(text, *(int(name in labels) for name in ("tool", "bird", "fruit"))) for text, labels in ROWS],
        ("text", "tool", "bird", "fruit"),
    ),
    "fasttext.txt": "".join(f"__label__{' __label__'.join(labels)} {text}\n" for text, labels in ROWS),
    "fasttext commas.txt": "".join(f"__label__{',__label__'.join(labels)} {text}\n" for text, labels in ROWS),
}


@pytest.mark.parametrize("name", MULTILABEL_FILES)
def test_multilabel_formats(name):
    path = write_file(name, MULTILABEL_FILES[name])
    assert load_pairs(path) == ROWS
    assert detect_schema(path).multilabel


@pytest.mark.parametrize(
    "labels",
    [
        ["Home, Garden", "Toys", "Arts, Crafts"],
        ["Sports", "Sports,Tennis", "Sports,Golf"],
        ["(1, 2)", "(3, 4)", "(5)"],
        ["1", "1,5", "2", "2,5", "5"],
        ["red,small", "red,large", "blue,small", "blue,large", "red,small"],
    ],
)
def test_comma_within_one_label(labels):
    targets = labels * (30 // len(labels))
    assert load_examples(pd.DataFrame({"text": TEXTS, "label": targets})).targets == targets


def test_multilabel_key_overrides_detection():
    path = write_file("a.tsv", MULTILABEL_FILES["commas.tsv"])
    assert load_examples(path, multilabel=False).targets[3] == "bird,fruit"
    frame = pd.DataFrame({"text": TEXTS, "label": ["a b", "c"] * 15})
    assert load_examples(frame, multilabel=True).targets[:2] == [("a", "b"), ("c",)]


def test_lists_of_one_label_are_single_label():
    assert load_examples(pd.DataFrame({"text": TEXTS, "label": [["a"], ["b"]] * 15})).targets[:2] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "template", "separator"),
    [("a.jsonl", "{}", "\n"), ("a.json", "[{}]", ",\n"), ("a.json", '{{"classes": ["X"], "annotations": [{}]}}', ",")],
)
def test_spacy_pairs_are_spans(name, template, separator):
    records = [json.dumps([f"the pear{number} fell", {"entities": [[4, 9, "X"]]}]) for number in range(10)]
    pairs = load_pairs(write_file(name, template.format(separator.join(records))), "tag")
    assert pairs == [(f"the pear{number} fell", (Span(4, 9, "X"),)) for number in range(10)]


def test_spans_in_csv_count_leading_spaces():
    rows = [(number, f"  the pear{number} fell", json.dumps([[6, 11, "X"]])) for number in range(10)]
    examples = load_examples(write_file("a.csv", format_csv(rows, ("id", "text", "spans"))), "tag")
    assert set(examples.targets) == {(Span(4, 9, "X"),)}

"""`task.folds` for the supervised kinds."""

import csv
import json
import statistics
from pathlib import Path

import numpy as np
import pytest

import rnnlab
from rnnlab.experiments import cross_validation
from tests.helpers.assertions import have_equal_weights
from tests.helpers.datasets import TINY, create_task_case, generate_reviews, write_rows


def read_predictions():
    with Path("run/out_of_fold.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def train_on_rows(rows, *overrides, header=("text", "label")):
    write_rows(Path("data.csv"), rows, header)
    return rnnlab.train("task=classify", "task.path=data.csv", *TINY, "task.folds=3", "out=run", *overrides)


@pytest.mark.parametrize("kind", ["classify", "regress", "tag", "transduce"])
def test_every_row_is_scored_once(kind, cli, tmp_path):
    overrides = [*create_task_case(kind, tmp_path).overrides, *TINY]
    result = cli.run_json("train", *overrides, "task.folds=3", "out=run")
    scores = [fold["test"][result["metric"]] for fold in result["folds"]]
    assert len(scores) == 3
    assert result["test"][result["metric"]] == pytest.approx(statistics.mean(scores))
    assert result["test_std"][result["metric"]] == pytest.approx(statistics.stdev(scores))

    rows = read_predictions()
    file_lines = Path(overrides[1].partition("=")[2]).read_text("utf-8").splitlines()
    assert len({row["line"] for row in rows}) == len(rows) == result["test"]["examples"] >= len(file_lines) - 1
    assert all(file_lines[int(row["line"]) - 1].startswith(row["input"]) for row in rows)
    errors = [float(row["error"]) for row in rows]
    assert errors == sorted(errors, reverse=True)


def test_checkpoint_is_that_of_run_without_folds(cli):
    run = train_on_rows(generate_reviews())
    plain_run = rnnlab.train("task=classify", "task.path=data.csv", *TINY)
    assert have_equal_weights(run.folder, plain_run.folder, "best")
    assert run.result["holdout"]["test"] == plain_run.result["test"]
    assert run.result["components"].keys() == {"network", "svm"}


def test_flipped_labels_come_first():
    rows = generate_reviews()
    for index in (10, 51):
        rows[index] = rows[index][0], rows[index + 1][1]
    train_on_rows(rows)
    assert {row["line"] for row in read_predictions()[:2]} == {"12", "53"}


def train_on_records(kind, records, *overrides):
    Path("data.jsonl").write_text("\n".join(map(json.dumps, records)), "utf-8")
    rnnlab.train(f"task={kind}", "task.path=data.jsonl", *TINY, "task.folds=2", "out=run", *overrides)
    return read_predictions()


def test_extra_label_comes_first():
    records = [{"text": text, "labels": [label, "film"]} for text, label in generate_reviews()]
    records[10]["labels"] = ["bad", "film", "good"]
    first_row = train_on_records("classify", records)[0]
    assert (first_row["line"], first_row["target"]) == ("11", "bad, film, good")


def test_outlying_vector_comes_first():
    records = [{"input": [index, 1, 2], "target": [index % 2, 1 + index % 3]} for index in range(40)]
    records[10]["target"] = [0, 1000]
    first_row = train_on_records("regress", records)[0]
    assert (first_row["line"], first_row["target"]) == ("11", "0, 1000")
    assert float(first_row["error"]) == pytest.approx(1000 / np.std([1, 2, 3]) / 2, rel=0.2)


def test_vector_errors_do_not_depend_on_units():
    records = [{"input": [index, 1, 2], "target": [index % 2, 1000 * (index % 3)]} for index in range(40)]
    records[10]["target"][0] = 30
    assert train_on_records("regress", records, "trainer.max_steps=1")[0]["line"] == "11"


@pytest.mark.parametrize("ignored_tag", ["null", "B-FIRST"])
def test_error_of_spans_is_the_fraction_of_wrong_scored_tags(ignored_tag):
    records = [
        {"text": f"one two {text}", "spans": [[0, 3, "FIRST"], [4, 7, "SECOND"]]} for text, _ in generate_reviews(40)
    ]
    for row in train_on_records("tag", records, f"task.ignore_tag={ignored_tag}"):
        pairs = zip(row["target"].split(), row["prediction"].split(), strict=True)
        expected = np.mean([target != prediction for target, prediction in pairs if target != ignored_tag])
        assert float(row["error"]) == pytest.approx(expected, abs=1e-6)


def test_rows_of_class_directories_name_their_files():
    names = [f"{'ab'[index % 2]}/{index}.npy" for index in range(30)]
    for index, name in enumerate(names):
        path = Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, np.random.default_rng(index).normal(size=(5, 2)))
    rnnlab.train("task=classify", "task.path=data", *TINY, "task.folds=2", "out=run")
    assert {row["input"]: row["target"] for row in read_predictions()} == {name: name[0] for name in names}


def test_random_labels_score_at_chance():
    rows = [(f"token{index}x unique{index}y", ("good", "bad")[index % 2]) for index in range(150)]
    assert train_on_rows(rows, "task.tokens=word").result["test"]["accuracy"] < 0.65


def test_group_stays_in_one_fold():
    rows = [(text, label, f"author{index // 6}") for index, (text, label) in enumerate(generate_reviews())]
    train_on_rows(rows, "task.group=author", header=("text", "label", "author"))
    assert len({((int(row["line"]) - 2) // 6, row["fold"]) for row in read_predictions()}) == 20


def test_formulas_stay_text():
    train_on_rows([(f"={text}", label) for text, label in generate_reviews()])
    assert all(row["input"].startswith("'=") for row in read_predictions())


def test_resume_repeats_no_finished_fold(monkeypatch):
    expected_folds = train_on_rows(generate_reviews(), "out=expected").result["folds"]
    real_prepare = cross_validation.prepare_data
    calls = []

    def prepare_or_interrupt(config, splits):
        calls.append(splits)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real_prepare(config, splits)

    monkeypatch.setattr(cross_validation, "prepare_data", prepare_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train_on_rows(generate_reviews())
    assert rnnlab.train("resume=run").result["folds"] == expected_folds
    assert len(calls) == 4
    assert len(read_predictions()) == 120


def test_too_many_folds_are_refused_before_training():
    with pytest.raises(rnnlab.InputError, match=r"task.folds \(50\) must be at most"):
        train_on_rows(generate_reviews(40), "task.folds=50")
    assert not Path("run").exists()

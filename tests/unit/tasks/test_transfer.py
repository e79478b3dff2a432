import shutil
from pathlib import Path

import pytest
import torch

import rnnlab
from tests.helpers.assertions import assert_nested_close
from tests.helpers.datasets import STOP_WORDS, TINY, create_task_case, generate_reviews, write_rows

FROZEN = ["trainer.epochs=1", "trainer.lr=1e-12"]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    directory = tmp_path_factory.mktemp("source")
    overrides = [*create_task_case("classify", directory).overrides, "model.hidden=12", "model.cell=gru"]
    return rnnlab.train(*overrides, "trainer.epochs=8", f"out={directory / 'run'}")


def write_reviews_with_a_new_class():
    """The old classes occur with only one of their words each; the new class sorts before them."""
    words = {"angry": "furious", "bad": "awful", "good": "great"}
    rows = [
        (f"{a} {word} {b} film", label) for label, word in words.items() for a in STOP_WORDS for b in STOP_WORDS[:4]
    ]
    return write_rows(Path("new.csv"), rows, ("text", "label"))


def test_training_continues_with_new_tokens_and_classes(classifier):
    overrides = ["task=classify", f"task.path={write_reviews_with_a_new_class()}", "trainer.epochs=3"]
    run = rnnlab.train(*overrides, f"model.init_from={classifier.folder}")
    assert (run.config["model"]["hidden"], run.config["model"]["cell"]) == (12, "gru")
    assert run.result["test"]["accuracy"] == 1
    rows = [row for row in generate_reviews(200, seed=5) if "great" not in row[0] and "awful" not in row[0]]
    components = rnnlab.load(run.folder).evaluate(path=write_rows(Path("old.csv"), rows, ("text", "label"))).components
    assert components["svm"]["accuracy"] > 0.9
    assert components["network"]["accuracy"] > 0.9


@pytest.mark.parametrize("kind", ["regress", "tag", "language", "transduce"])
def test_the_first_model_predicts_as_its_source(kind, tmp_path):
    case = create_task_case(kind, tmp_path)
    source = rnnlab.train(*case.overrides, *TINY)
    if kind == "regress":  # the targets get another mean and deviation
        rows = [(text, 3 * len(text)) for text, _ in generate_reviews(seed=3)]
        write_rows(Path(source.config["task"]["path"]), rows, ("text", "size"))
    run = rnnlab.train(*case.overrides, *FROZEN, f"model.init_from={source.folder}")
    assert_nested_close(rnnlab.load(run.folder).predict(case.inputs), rnnlab.load(source.folder).predict(case.inputs))


def test_a_classifier_starts_from_a_language_model(tmp_path):
    source = rnnlab.train(*create_task_case("language", tmp_path).overrides, *TINY, "task.tokens=word", "out=source")
    overrides = ["task=classify", f"task.path={write_reviews_with_a_new_class()}", *FROZEN]
    predictor = rnnlab.load(rnnlab.train(*overrides, "model.init_from=source").folder)
    source_model = rnnlab.load(source.folder).model
    torch.testing.assert_close(predictor.model.recurrent.state_dict(), source_model.recurrent.state_dict())
    source_embedding = source_model.input.embedding.weight
    torch.testing.assert_close(predictor.model.input.embedding.weight[: len(source_embedding)], source_embedding)
    assert predictor.task.preprocessor.encoder.vocabulary[len(source_embedding) :] == ("furious",)


def test_rows_that_the_source_trained_on_are_not_scored():
    overrides = ["task=classify", "task.path=a.csv", *TINY]
    write_rows(Path("a.csv"), generate_reviews(200), ("text", "label"))
    source = rnnlab.load(rnnlab.train(*overrides, "out=source").folder)
    trained_texts = set(source.task.loader.load_splits().train.texts)
    write_rows(Path("a.csv"), generate_reviews(300), ("text", "label"))
    run = rnnlab.train(*overrides, "model.init_from=source", "out=run")
    predictor = rnnlab.load("run")
    unseen_texts = set(predictor.task.loader.load_splits().test.texts) - trained_texts
    assert run.result["test"]["examples"] == len(unseen_texts) < 30
    assert_nested_close(predictor.evaluate().metrics, run.result["test"])
    assert rnnlab.train("resume=run", "trainer.epochs=3").result["test"]["examples"] == len(unseen_texts)


def test_a_run_resumes_after_its_source_is_deleted(classifier):
    shutil.copytree(classifier.folder, "source")
    overrides = ["task=classify", f"task.path={write_reviews_with_a_new_class()}", "trainer.epochs=1"]
    rnnlab.train(*overrides, "model.init_from=source", "out=run")
    shutil.rmtree("source")
    assert len(rnnlab.train("resume=run", "trainer.epochs=2").history) == 2


@pytest.mark.parametrize("override", [["model.hidden=20"], ["-m", "model.hidden=12,20"]])
def test_a_contradicting_key_is_refused(override, classifier, cli):
    overrides = ["task=classify", f"task.path={write_reviews_with_a_new_class()}"]
    message = cli.run_expecting_error("train", *override, *overrides, f"model.init_from={classifier.folder}")
    assert "model.hidden=20 contradicts model.init_from, whose model has model.hidden=12" in message

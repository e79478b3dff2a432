import pickle
import shutil
from pathlib import Path

import pytest

import rnnlab
from tests.helpers.datasets import TINY, create_task_case, generate_reviews, write_rows


@pytest.fixture
def reviews_run():
    path = write_rows(Path("reviews.csv"), generate_reviews(100), ("text", "label"))
    validation_path = write_rows(Path("val.csv"), generate_reviews(20, seed=1), ("text", "label"))
    test_path = write_rows(Path("test.csv"), generate_reviews(20, seed=2), ("text", "label"))
    paths = [f"task.path={path}", f"task.val_path={validation_path}", f"task.test_path={test_path}"]
    return rnnlab.train("task=classify", *paths, *TINY)


def test_a_pickled_model_needs_no_file(trained_run):
    shutil.copytree(trained_run.run.folder, "copy")
    predictor = rnnlab.load("copy")
    expected = predictor.predict(trained_run.inputs)
    pickled = pickle.dumps(predictor)
    shutil.rmtree("copy")
    assert pickle.loads(pickled).predict(trained_run.inputs) == expected


def test_using_a_model_does_not_change_it(trained_run):
    predictor = rnnlab.load(trained_run.run.folder)
    stored = predictor.task.preprocessor.to_dict()
    weights = {name: tensor.clone() for name, tensor in predictor.model.state_dict().items()}
    predictor.predict(trained_run.inputs)
    predictor.evaluate("val")
    assert predictor.task.preprocessor.to_dict() == stored
    assert all(tensor.equal(weights[name]) for name, tensor in predictor.model.state_dict().items())


def test_eval_reports_overlap_with_the_runs_data(reviews_run, cli):
    rows = generate_reviews(130)[93:] + generate_reviews(3, seed=1)
    messages = cli("eval", f"path={write_rows(Path('new.csv'), rows, ('text', 'label'))}").err
    assert "7 of the 40 evaluated inputs are also in the training data" in messages
    assert "3 of the 40 evaluated inputs are also in the validation data" in messages
    assert "also in" not in cli("eval", "path=test.csv").err


def test_eval_scores_a_file_without_the_runs_data(reviews_run, cli):
    Path("reviews.csv").unlink()
    assert "not checked for overlap" in cli("eval", "path=test.csv").err


def test_eval_reports_overlap_with_a_corpus(cli, tmp_path):
    rnnlab.train(*create_task_case("language", tmp_path).overrides, *TINY)
    assert "long lines are also in the training data" in cli("eval", "path=corpus.txt").err


def test_test_max_does_not_switch_off_the_changed_data_check():
    source = "task.source=source.py:get_paths"  # the key applies to a custom source
    Path("source.py").write_text("def get_paths(task):\n    return {'train': 'reviews.csv'}\n", encoding="utf-8")
    write_rows(Path("reviews.csv"), generate_reviews(100), ("text", "label"))
    run = rnnlab.train("task=classify", source, *TINY)
    write_rows(Path("reviews.csv"), generate_reviews(100, seed=3), ("text", "label"))
    with pytest.raises(rnnlab.InputError, match="The data has changed"):
        rnnlab.load(run.folder, source, "task.test_max=50").evaluate()


def test_test_max_extends_the_counting_test(tmp_path):
    run = rnnlab.train(*create_task_case("counting", tmp_path).overrides, *TINY)
    assert rnnlab.load(run.folder, "task.test_max=50").evaluate().metrics["examples"] == 50

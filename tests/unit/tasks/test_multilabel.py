from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import rnnlab
from rnnlab.config.schema import Config
from rnnlab.data.preprocessing.tokenizer import get_spelling_features
from rnnlab.experiments.setup import DataCache
from tests.helpers.datasets import write_rows
from tests.helpers.export import export_and_load
from tests.helpers.text_cases import KEYWORDS, generate_tickets, write_lists

SMALL = [
    "task=classify",
    "model.hidden=12",
    "model.embedding=12",
    "trainer.epochs=6",
    "trainer.lr=0.03",
    "model.input_dropout=0",
]


def write_separated(path, rows):
    return write_rows(path, [(text, ",".join(labels)) for text, labels in rows], ("text", "labels"), "\t")


def write_one_hot(path, rows):
    cells = [(text, *(int(label in labels) for label in KEYWORDS)) for text, labels in rows]
    return write_rows(path, cells, ("text", *KEYWORDS))


def write_fasttext(path, rows):
    return write_rows(path, [(*(f"__label__{label}" for label in labels), text) for text, labels in rows], sep=" ")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("multilabel")
    path = write_lists(directory / "tickets.jsonl", generate_tickets(300))
    return rnnlab.train(*SMALL, f"task.path={path}", f"out={directory / 'run'}")


def test_each_component_learns_the_labels(run):
    assert run.result["metric"] == "macro_f1"
    assert run.result["test"]["micro_f1"] == 1 > run.result["baseline"]["micro_f1"]
    assert all(scores["test"]["macro_f1"] > 0.95 for scores in run.result["components"].values())


def test_spelling_is_inferred_unless_it_is_typed(run):
    assert run.result["inferred"]["model.spelling"] is True
    path = write_lists(Path("tickets.jsonl"), generate_tickets(60))
    typed_run = rnnlab.train(*SMALL, f"task.path={path}", "model.spelling=false", "trainer.max_steps=1")
    assert not rnnlab.load(typed_run.folder).task.preprocessor.encoder.has_spelling


def test_cached_data_does_not_pass_inferred_spelling_to_a_job_with_vectors():
    path = write_lists(Path("tickets.jsonl"), generate_tickets(60))
    values = {"task.kind": "classify", "task.path": str(path), "model.embedding": 12, "model.spelling": None}
    configs = [Config().with_values({**values, "model.vectors": vectors}) for vectors in (None, "vectors.txt")]
    cache = DataCache()
    assert [cache.get(config).prepared.preprocessor.encoder.has_spelling for config in configs] == [True, False]


def test_a_prediction_is_a_list_with_independent_probabilities(run, cli):
    (prediction,) = rnnlab.load(run.folder).predict(["the crash was with this invoice"])
    assert prediction["prediction"] == ["billing", "bug"]
    assert sum(prediction["probabilities"].values()) > 1.5
    assert cli("predict", f"ckpt={run.folder}", "text=the crash was with this invoice").out == "billing, bug\n"


@pytest.mark.parametrize(
    ("name", "write"), [("a.tsv", write_separated), ("a.csv", write_one_hot), ("a.txt", write_fasttext)]
)
def test_every_file_form_gives_the_same_model(name, write, run):
    result = rnnlab.train(*SMALL, f"task.path={write(Path(name), generate_tickets(300))}").result
    assert result["test"] == run.result["test"]


def test_scores_equal_scikit_learn_with_an_unseen_label(run):
    rows = [*generate_tickets(80, seed=1, noise=0.3), ("a refund now", ["refund", "urgent"])]
    predictor = rnnlab.load(run.folder)
    metrics = predictor.evaluate(path=write_lists(Path("new.jsonl"), rows)).metrics
    binarizer = MultiLabelBinarizer()
    targets = binarizer.fit_transform([labels for _, labels in rows])
    predictions = binarizer.transform([row["prediction"] for row in predictor.predict([text for text, _ in rows])])
    for average in ("micro", "macro"):
        assert metrics[f"{average}_f1"] == pytest.approx(f1_score(targets, predictions, average=average))


def test_the_exported_thresholds_reproduce_the_predictions(run):
    predictor = rnnlab.load(run.folder)
    session, metadata = export_and_load(predictor)
    token_ids = {token: token_id for token_id, token in enumerate(metadata["vocabulary"])}
    for text, _ in generate_tickets(20, seed=2, noise=0.3):
        steps = [[token_ids.get(name, 0) for name in (word, *get_spelling_features(word))] for word in text.split()]
        tokens = np.array([steps], np.int64)
        (probabilities,) = session.run(["probabilities"], {"tokens": tokens, "lengths": np.int64([len(steps)])})
        labels = np.array(metadata["labels"])[probabilities[0] >= metadata["thresholds"]].tolist()
        assert labels == predictor.predict([text])[0]["prediction"]

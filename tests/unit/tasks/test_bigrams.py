import itertools
from pathlib import Path

import pytest

import rnnlab
from rnnlab.data.preprocessing.bigrams import BigramEncoder, select_bigram_keys
from rnnlab.data.preprocessing.text import UNKNOWN, TextEncoder
from rnnlab.data.preprocessing.tokenizer import Tokenizer
from tests.helpers.assertions import assert_nested_close
from tests.helpers.datasets import TINY, create_task_case, generate_reviews, write_rows


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bigrams")
    overrides = create_task_case("classify", directory).overrides
    return rnnlab.train(*overrides, *TINY, "model.bigrams=50", f"out={directory / 'run'}")


def test_only_repeated_bigrams_within_a_text_get_an_id():
    encoder, tokens = TextEncoder(Tokenizer("char"), (UNKNOWN,)).fit_transform(["ab", "ab", "ab", "ca"], 9)
    encoder = BigramEncoder.from_encoder(encoder, select_bigram_keys(tokens, 9))
    unknown_id = len(encoder.vocabulary)
    start_a, a_b, *others = encoder.transform(["aba", "b"]).values[:, 1].tolist()
    assert {start_a, a_b} == set(range(unknown_id + 1, encoder.input_size))
    assert others == [unknown_id] * 2


def test_the_export_computes_the_bigrams_from_plain_tokens(run):
    rnnlab.load(run.folder).export("model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession("model.onnx")
    assert session.get_inputs()[0].shape == ["batch", "time"]


def test_init_from_keeps_the_bigrams_when_the_vocabulary_grows(run):
    rows = [(f"{text} {word}", label) for (text, label), word in zip(generate_reviews(), itertools.cycle("xyz"))]
    path = write_rows(Path("new.csv"), rows, ("text", "label"))
    overrides = [f"task.path={path}", f"model.init_from={run.folder}", "trainer.epochs=1", "trainer.lr=1e-12"]
    continued = rnnlab.train("task=classify", *overrides)
    source_data = Path(run.config["task"]["path"])
    actual, expected = (rnnlab.load(item.folder).evaluate(path=source_data) for item in (continued, run))
    assert_nested_close(actual.components["network"], expected.components["network"])

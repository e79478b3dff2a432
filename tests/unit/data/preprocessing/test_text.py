import dataclasses
import json

import pytest

from rnnlab.data.preprocessing.text import UNKNOWN, TextEncoder
from rnnlab.data.preprocessing.tokenizer import Tokenizer


@pytest.mark.parametrize(("keep", "expected"), [("head", "abc"), ("tail", "def"), ("both", "abf")])
def test_long_texts_are_truncated_and_counted(keep, expected, caplog):
    encoder = TextEncoder(Tokenizer("char"), (UNKNOWN,), max_length=3, keep=keep)
    encoder, encoded = encoder.fit_transform(["ab", "", "abcdef"], 99)
    assert "".join(encoder.vocabulary[token_id] for token_id in encoded.values) == f"ab[UNK]{expected}"
    assert "1 of 3 texts are truncated to task.max_len=3" in caplog.text


def test_identifiers_stay_out_of_the_vocabulary():
    texts = ["order AB123 ab123 AB123 in 2024", "@ann called in 2024", "one more"]
    encoder, _ = TextEncoder(Tokenizer("symbol"), (UNKNOWN,), has_spelling=True).fit_transform(texts, 99)
    assert {"2024", "more"} <= set(encoder.vocabulary)
    assert not [token for token in encoder.vocabulary if "ab123" in token.lower() or "@ann" in token]


def test_a_known_word_shares_its_lowercase_feature_with_an_unseen_spelling():
    encoder, _ = TextEncoder(Tokenizer("symbol"), (UNKNOWN,), has_spelling=True).fit_transform(["a table"], 99)
    assert encoder.token_ids["lower table"] in encoder.transform(["TABLE"]).values[0]


def test_the_rows_of_a_corpus_are_its_lines():
    encoder = TextEncoder(Tokenizer("word", line_breaks=True), (UNKNOWN,))
    encoder, _ = encoder.fit_transform(["x1 x1 y2\ny2\n"], 99)
    assert set(encoder.vocabulary) == {UNKNOWN, "\n", "y2"}


def test_a_fitted_encoder_is_frozen_and_survives_json():
    encoder, _ = TextEncoder(Tokenizer("word", word_splitting="placeholders"), (UNKNOWN,)).fit_transform(["a b"], 9)
    assert TextEncoder.from_dict(json.loads(json.dumps(encoder.to_dict()))) == encoder
    with pytest.raises(dataclasses.FrozenInstanceError):
        encoder.vocabulary = ()

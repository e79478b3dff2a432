import random
from collections import Counter

import pytest

from rnnlab.data.preprocessing.sentence_splitter import SentenceSplitter, split_characters
from rnnlab.data.preprocessing.tokenizer import Tokenizer

NEWSWIRE = "He did n't say , but Ann 's well-known U.S. firm ( Acme ) paid 3.5 % . It rose . It fell ."
TWEETS = "@ann don't miss #paris , it's a must - see ! @bob too !"


def split_sentence(training_text, text):
    counts = Counter(training_text.split())
    offsets = SentenceSplitter.fit(counts).split(text, counts.__contains__)
    return " ".join(text[start:end] for start, end in offsets)


@pytest.mark.parametrize(
    ("training_text", "text", "expected"),
    [
        (
            NEWSWIRE,
            "“Bob’s far-off (U.S.) shop isn't up 1,000.5%.”",
            "“ Bob ’s far-off ( U.S. ) shop is n't up 1,000.5 % . ”",
        ),
        (NEWSWIRE, "See http://a.org/b?c=d, or x@y.org...", "See http://a.org/b?c=d , or x@y.org ..."),
        (TWEETS, "@eve won't co-host #rome, it's far!", "@eve won't co - host #rome , it's far !"),
        ("kept as typed, always.", "in Paris, France.", "in Paris, France."),
        ("我 在 北 京 2 0 。", "他在19号", "他 在 1 9 号"),
    ],
)
def test_raw_text_is_split_as_the_training_data(training_text, text, expected):
    assert split_sentence(training_text, text) == expected


@pytest.mark.parametrize("splitter", [SentenceSplitter(), SentenceSplitter.fit(Counter(NEWSWIRE.split()))])
def test_tokens_cover_every_other_character_than_whitespace_once(splitter):
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices("ab1 \n.-'’s@#_(/)你😀nt", k=12))
        tokens = [text[start:end] for start, end in splitter.split(text)]
        assert all(tokens)
        assert "".join(tokens) == "".join(text.split())


def test_character_offsets_refer_to_the_text_before_normalization():
    tokens = split_characters("e\u0301 x", Tokenizer("char", whitespace=False))
    assert tokens == [("é", (0, 2)), ("x", (3, 4))]

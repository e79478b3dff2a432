import numpy as np
import pytest
from seqeval.metrics import f1_score

from rnnlab.metrics.entities import are_entity_tags, compute_entity_f1, extract_entities


def test_entities_are_whole_spans():
    tags = ["B-A", "I-A", "B-A", "O", "I-B", "I-A", "E-A", "I-A", "S-B"]
    expected = [(0, 2, "A"), (2, 3, "A"), (4, 5, "B"), (5, 7, "A"), (7, 8, "A"), (8, 9, "B")]
    assert list(extract_entities(tags)) == expected


@pytest.mark.parametrize("prefixes", ["BMEOS", "BILOU", "BIEOS"])
def test_schemes_give_the_same_entities(prefixes):
    tags = ["O" if prefix == "O" else f"{prefix}-creative-work" for prefix in prefixes]
    assert are_entity_tags(tags)
    assert list(extract_entities(tags)) == [(0, 3, "creative-work"), (4, 5, "creative-work")]


def test_parts_of_speech_are_not_entity_tags():
    assert not are_entity_tags(["O", "NOUN"])


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
@pytest.mark.parametrize("seed", range(4))
def test_f1_equals_seqeval_on_arbitrary_tags(prefixes, seed):
    rng = np.random.default_rng(seed)
    tags = ["O", "O", *(f"{prefix}-{label}" for prefix in prefixes for label in ("PER", "LOC"))]
    targets = [rng.choice(tags, length).tolist() for length in rng.integers(1, 9, 60)]
    predictions = [[tag if rng.random() < 0.7 else str(rng.choice(tags)) for tag in row] for row in targets]
    assert compute_entity_f1(targets, predictions) == pytest.approx(f1_score(targets, predictions))

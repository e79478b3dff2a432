import itertools
import re

import numpy as np
import pytest

from rnnlab.models.tag_decoding import create_constraints, decode_tags

# Each scheme's tags, and its grammar over tags that each end in a space.
SCHEMES = [
    (["O", "B-X", "I-X", "B-Y", "I-Y"], r"(O |B-(.) (I-\2 )*)*"),
    (["O", "B-X", "M-X", "E-X", "S-X", "B-Y", "E-Y"], r"(O |S-X |B-(.) (M-\2 )*E-\2 )*"),
]


@pytest.mark.parametrize(("tags", "grammar"), SCHEMES)
def test_decoding_finds_the_best_valid_sequence(tags, grammar):
    lengths = np.array([4, 4, 3, 3, 2, 2, 1, 1])
    logits = np.random.default_rng(0).normal(size=(4, len(lengths), len(tags)))
    actual = decode_tags(logits, lengths, create_constraints(tags))
    for row, length in enumerate(lengths):
        paths = itertools.product(range(len(tags)), repeat=length)
        valid_paths = [path for path in paths if re.fullmatch(grammar, "".join(f"{tags[tag]} " for tag in path))]
        scores = [logits[range(length), row, path].sum() for path in valid_paths]
        assert tuple(actual[:length, row]) == valid_paths[np.argmax(scores)]

"""Entities in tag sequences of the IOB1, IOB2, BIOES, BILOU and BMES schemes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_ENTITY_TAG = re.compile(r"O|[BIMESLU]-.+")
_START_PREFIXES = ("B", "S", "U")
_END_PREFIXES = ("E", "L", "S", "U")


class EntitySpan(NamedTuple):
    start: int  # token index
    end: int  # exclusive
    label: str


def are_entity_tags(tags: Iterable[str]) -> bool:
    """Return whether every tag is `O`, or a scheme's prefix with an entity type."""
    return all(map(_ENTITY_TAG.fullmatch, tags))


def extract_entities(tags: Sequence[str]) -> Iterator[EntitySpan]:
    """Yield the entities of one sentence. As in conlleval, an `I-` that continues no entity starts one."""
    start = 0
    open_label = ""
    previous_prefix = "O"
    for index, tag in enumerate([*tags, "O"]):
        prefix, _, label = tag.partition("-")
        if prefix in _START_PREFIXES or previous_prefix in _END_PREFIXES or label != open_label:
            if open_label:
                yield EntitySpan(start, index, open_label)
            start = index
            open_label = label
        previous_prefix = prefix


def have_start_tags(sentences: Iterable[Sequence[str]]) -> bool:
    """Return whether most entities in `sentences` begin with a start tag, as they don't in IOB1 and IO."""
    prefixes = [tags[entity.start][0] for tags in sentences for entity in extract_entities(tags)]
    return 2 * sum(prefix in _START_PREFIXES for prefix in prefixes) > len(prefixes)


def count_entity_matches(targets: Sequence[str], predictions: Sequence[str]) -> tuple[int, int]:
    """Return the numerator and the denominator of one sentence's entity F1."""
    expected = set(extract_entities(targets))
    actual = set(extract_entities(predictions))
    return 2 * len(expected & actual), len(expected) + len(actual)


def compute_entity_f1(targets: Sequence[Sequence[str]], predictions: Sequence[Sequence[str]]) -> float:
    """Return the micro-averaged F1 of exact entity matches over sentences of tags."""
    counts = [count_entity_matches(*pair) for pair in zip(targets, predictions, strict=True)]
    return sum(numerator for numerator, _ in counts) / (sum(denominator for _, denominator in counts) or 1)

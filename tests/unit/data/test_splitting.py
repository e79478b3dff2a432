from collections import Counter
from dataclasses import replace

from rnnlab.data.examples import Examples, RawSplits
from rnnlab.data.splitting import split_examples, split_folds
from tests.helpers.files import get_error_message

EXAMPLES = Examples([f"text {n}" for n in range(200)], ["a", "a", "a", "b"] * 50, range(2, 202))


def test_lines_follow_their_examples():
    for split in split_examples(RawSplits(EXAMPLES), 0, stratify=True).values():
        assert [f"text {line - 2}" for line in split.lines] == split.inputs


def test_a_group_stays_in_one_split():
    splits = split_examples(RawSplits(replace(EXAMPLES, groups=[str(n % 7) for n in range(200)])), 0, stratify=True)
    assert sorted(group for split in splits.values() for group in set(split.groups)) == list("0123456")


def test_too_few_groups_are_refused():
    raw = RawSplits(replace(EXAMPLES, groups=["x", "y"] * 100))
    assert "Too few groups" in get_error_message(split_examples, raw, 0, True)


def test_folds_are_a_stratified_partition():
    folds = split_folds(EXAMPLES, 5, 0, stratify=True)
    assert sorted(row for fold in folds for row in fold) == list(range(200))
    assert all(abs(Counter(EXAMPLES.take(fold).targets)["b"] - 10) <= 1 for fold in folds)

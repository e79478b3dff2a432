"""Seeded, stratified splits that keep equal inputs, and the examples of one group, on one side."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.examples import Examples, RawSplits
from rnnlab.errors import InputError

MIN_DISTINCT_INPUTS = 10
_MIN_GROUPS = 3
_HELD_OUT_FRACTION = 0.1
_MAX_VALIDATION_INPUTS = 10_000

logger = logging.getLogger(__name__)


def split_examples(raw: RawSplits, seed: int, stratify: bool, min_val_size: int = 0) -> dict[str, Examples]:
    """Return all three splits, taking those that `raw` lacks from `raw.train`, independently of its row order.

    A validation split that would have fewer than `min_val_size` examples is empty.
    """
    splits = {name: split for name, split in (("val", raw.val), ("test", raw.test)) if split is not None}
    warn_about_overlap(raw.train, "training", splits)
    if raw.val is not None and raw.test is not None:
        warn_about_overlap(raw.val, "validation", {"test": raw.test})

    missing_names = [name for name in ("test", "val") if name not in splits]
    clusters = _cluster_rows(raw.train)
    if missing_names:
        _require_enough_clusters(raw.train, len(clusters))
    order = _shuffle_clusters(raw.train, clusters, seed, stratify)
    for name in missing_names:
        count = max(1, round(_HELD_OUT_FRACTION * len(clusters)))
        if name == "val":
            count = min(count, _MAX_VALIDATION_INPUTS)
            if len(_gather_rows(clusters, order[:count])) < min_val_size:
                count = 0
        splits[name] = raw.train.take(_gather_rows(clusters, order[:count]))
        order = order[count:]
    train = raw.train.take(_gather_rows(clusters, order))
    if train.groups is not None:
        warn_about_overlap(train, "training", {name: splits[name] for name in missing_names})
    return {"train": train, "val": splits["val"], "test": splits["test"]}


def split_folds(examples: Examples, fold_count: int, seed: int, stratify: bool) -> list[list[int]]:
    """Partition the row indices of `examples` into `fold_count` folds."""
    clusters = _cluster_rows(examples)
    if len(clusters) < fold_count:
        raise InputError(
            f"task.folds ({fold_count}) must be at most the number of distinct inputs or groups ({len(clusters)})."
        )
    order = _shuffle_clusters(examples, clusters, seed, stratify, reserve_last=False)
    return [_gather_rows(clusters, fold) for fold in np.array_split(order, fold_count)]


def warn_about_overlap(reference: Examples, reference_name: str, splits: dict[str, Examples]) -> None:
    """Warn about the inputs and groups of each of `splits` that `reference` has too."""
    if not splits:
        return
    identities = set(reference.get_identities())
    groups = set(reference.groups or ())
    for name, split in splits.items():
        if count := sum(identity in identities for identity in split.get_identities()):
            logger.warning(f"{count:,} of the {len(split):,} {name} inputs are also in the {reference_name} data.")
        if count := len(groups.intersection(split.groups or ())):
            logger.warning(f"{count:,} group(s) of the {name} data are also in the {reference_name} data.")


def _require_enough_clusters(examples: Examples, cluster_count: int) -> None:
    if examples.groups is not None and cluster_count < _MIN_GROUPS:
        raise InputError(
            f"Too few groups to split: there are {cluster_count}, and "
            f"training, validation and test need {_MIN_GROUPS}. Choose another task.group, or give task.val_path "
            "and task.test_path."
        )
    if examples.groups is None and cluster_count < MIN_DISTINCT_INPUTS:
        raise InputError(
            f"Too few rows to split: there are {cluster_count} distinct inputs, and training, validation and "
            f"test need {MIN_DISTINCT_INPUTS} between them. Add rows, or give task.val_path and task.test_path."
        )


def _cluster_rows(examples: Examples) -> list[list[int]]:
    """Return the sets of rows that must stay together, in an order that depends only on their contents."""
    identities: Sequence[str | bytes] = examples.get_identities()
    rows_by_identity = defaultdict(list)
    for row, identity in enumerate(identities):
        rows_by_identity[identity].append(row)
    clusters = [_sort_duplicates(examples, rows_by_identity[identity]) for identity in sorted(rows_by_identity)]
    if examples.groups is None:
        return clusters

    # The groups decide: joining those that share an input such as "thanks" would chain all of them together.
    rows_by_group = defaultdict(list)
    for cluster in clusters:
        for row in cluster:
            rows_by_group[examples.groups[row]].append(row)
    return [rows_by_group[group] for group in sorted(rows_by_group)]


def _sort_duplicates(examples: Examples, rows: list[int]) -> list[int]:
    if len(rows) == 1:
        return rows
    is_text = isinstance(examples.inputs[0], str)

    def get_sort_key(row: int) -> tuple[object, str]:
        target = examples.targets[row]
        return target.tolist() if isinstance(target, np.ndarray) else target, examples.texts[row] if is_text else ""

    return sorted(rows, key=get_sort_key)


def _shuffle_clusters(
    examples: Examples, clusters: list[list[int]], seed: int, stratify: bool, reserve_last: bool = True
) -> NDArray[np.int64]:
    """Return a permutation of `clusters` in which every contiguous range holds each stratum in proportion.

    With `reserve_last`, one cluster of each stratum comes last, so that every class reaches the training split.
    """
    strata = _get_strata(examples, clusters) if stratify else np.zeros(len(clusters), np.int64)
    generator = np.random.default_rng(seed)
    shuffled = generator.permutation(len(strata))
    by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
    stratum_sizes = np.bincount(strata)
    sizes = np.repeat(stratum_sizes, stratum_sizes)
    ranks = np.arange(len(strata)) - np.repeat(np.cumsum(stratum_sizes) - stratum_sizes, stratum_sizes)
    positions = (ranks + np.repeat(generator.random(len(stratum_sizes)), stratum_sizes)) / sizes
    if reserve_last:
        positions[ranks == sizes - 1] = 1
    return by_stratum[np.argsort(positions, kind="stable")]


def _get_strata(examples: Examples, clusters: list[list[int]]) -> NDArray[np.int64]:
    """Return each cluster's stratum index: by its rarest label if it has several, else by its first row's label."""
    labels: list[Hashable] = [examples.labels[rows[0]] for rows in clusters]
    if examples.groups is not None or isinstance(labels[0], tuple):
        label_sets = [{label for row in rows for label in _as_labels(examples.labels[row])} for rows in clusters]
        counts: dict[str, int] = defaultdict(int)
        for label_set in label_sets:
            for label in label_set:
                counts[label] += 1
        labels = [min(label_set, key=lambda label: (counts[label], label), default="") for label_set in label_sets]
    indices = {label: index for index, label in enumerate(sorted(set(labels), key=str))}
    return np.array([indices[label] for label in labels], np.int64)


def _as_labels(target: str | tuple[str, ...]) -> tuple[str, ...]:
    return target if isinstance(target, tuple) else (target,)


def _gather_rows(clusters: list[list[int]], indices: NDArray[np.int64]) -> list[int]:
    return [row for index in np.sort(indices).tolist() for row in clusters[index]]

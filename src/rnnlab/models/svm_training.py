"""Fit an `NgramSVM`: select its features, and solve one problem for each class against the rest."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rnnlab.backends.base import SvmProblem, SvmSolution
from rnnlab.backends.packing import IndexArray, PackedLayout
from rnnlab.backends.registry import select_cpu_backend
from rnnlab.models.ngram_counts import BUCKET_COUNT, NgramCounts, count_ngrams, may_be_unigram
from rnnlab.models.ngram_svm import NgramSVM

DEFAULT_COST = 0.6  # C, the weight of the loss against the regularizer

_MAX_FEATURE_COUNT = 1_500_000
_MAX_WEIGHT_COUNT = 12_000_000
_VECTOR_FEATURE_SCALE = 8.0  # squared, like the n-grams' scales
_NAIVE_BAYES_WEIGHT = 0.1  # of its log-odds, which are added to the SVM's margin
_NAIVE_BAYES_SMOOTHING = 1.0  # rows that each n-gram is assumed to have, divided among the classes by their sizes
_MIN_PASSES = 3
_MAX_PASSES = 10
_ROW_VISITS = 1_000_000  # the solver's budget: many rows converge in few passes
_CLASSES_PER_BLOCK = 128  # are solved together, so that memory doesn't grow with rows × classes


@dataclass(frozen=True)
class _SparseRows:
    """The training rows' features, in compressed sparse row format."""

    offsets: IndexArray
    features: NDArray[np.int32]
    values: NDArray[np.float32]

    def count_features(self, rows: IndexArray, feature_count: int) -> Tensor:
        """Return how many of `rows` have each feature, as (feature_count,)."""
        counts = np.zeros(feature_count, np.float32)
        for chunk in np.array_split(rows, 1 + len(rows) // 4096):
            sizes = self.offsets[chunk + 1] - self.offsets[chunk]
            entries = np.repeat(self.offsets[chunk] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
            np.add.at(counts, self.features[entries], np.float32(1))
        return torch.from_numpy(counts)


def fit_svm(
    svm: NgramSVM,
    batches: Iterable[tuple[Tensor, PackedLayout, Tensor]],
    class_weights: Tensor | None = None,
    cost: float = DEFAULT_COST,
) -> None:
    """Fit `svm`, on the CPU, to `batches` of (ids, layout, targets), where targets are class ids or multi-hot rows.

    If `svm` already has weights, it keeps their features and is regularized toward them instead of toward zero.
    """
    batch_counts = []
    batch_vectors = []
    batch_targets = []
    for ids, layout, targets in batches:
        batch_counts.append(count_ngrams(ids, layout, svm.max_order))
        vectors = svm.compute_text_vectors(ids, layout) if svm.has_vectors else torch.zeros(layout.batch_size, 0)
        batch_vectors.append(vectors.numpy())
        batch_targets.append(targets.cpu())
    targets = torch.cat(batch_targets)
    _add_features(svm, batch_counts, len(targets))
    rows = _create_rows(svm, batch_counts, batch_vectors)
    costs = torch.full((len(targets),), cost, dtype=torch.float64)
    if class_weights is not None:
        costs *= class_weights[targets]
    weights = torch.cat([svm.weights, svm.vector_weights]) if svm.has_vectors else svm.weights
    _solve_in_blocks(rows, targets, (0.5 / costs).float(), weights, svm.bias, len(svm.idf))
    if svm.has_vectors:
        svm.weights, svm.vector_weights = (part.clone() for part in weights.tensor_split([len(svm.idf)]))


def _add_features(svm: NgramSVM, batch_counts: list[NgramCounts], row_count: int) -> None:
    """Add the buckets with the highest document frequency to the features of `svm`, with zero weights."""
    document_frequency = np.zeros(BUCKET_COUNT, np.int32)
    for counts in batch_counts:
        np.add.at(document_frequency, counts.buckets, np.int32(1))
    old_buckets = svm.buckets.int().numpy()
    document_frequency[old_buckets] = 0
    class_count = len(svm.bias)
    max_features = max(0, min(_MAX_FEATURE_COUNT, _MAX_WEIGHT_COUNT // class_count) - len(old_buckets))
    new_buckets = _select_buckets(document_frequency, max_features)

    buckets = np.union1d(old_buckets, new_buckets)
    idf = torch.zeros(len(buckets) + 1)
    idf[1:] = torch.from_numpy(1 + np.log((1 + row_count) / (1 + document_frequency[buckets])))
    weights = torch.zeros(len(idf), class_count)
    if len(old_buckets):
        old_features = torch.from_numpy(np.searchsorted(buckets, old_buckets) + 1)
        idf[old_features] = svm.idf[1:]
        weights[old_features] = svm.weights[1:]
    svm.buckets = torch.from_numpy(buckets).int()
    svm.idf = idf
    svm.weights = weights
    if svm.has_vectors and not len(svm.vector_weights):
        svm.vector_weights = torch.zeros(svm.vectors.shape[1], class_count)


def _select_buckets(document_frequency: NDArray[np.int32], max_count: int) -> IndexArray:
    """Return at most `max_count` buckets: those above a frequency threshold, and then the most frequent unigrams.

    With many classes, the tokens that identify them can all tie just below the threshold.
    """
    buckets = np.flatnonzero(document_frequency)
    frequencies = document_frequency[buckets]
    count_by_threshold = np.cumsum(np.bincount(frequencies)[::-1])[::-1]
    is_frequent = frequencies >= np.count_nonzero(count_by_threshold > max_count)
    unigrams = buckets[~is_frequent & may_be_unigram(buckets)]
    order = np.argsort(-document_frequency[unigrams], kind="stable")
    return np.concatenate([buckets[is_frequent], unigrams[order[: max_count - is_frequent.sum()]]])


def _create_rows(
    svm: NgramSVM, batch_counts: list[NgramCounts], batch_vectors: list[NDArray[np.float32]]
) -> _SparseRows:
    """Return each row's TF-IDF entries followed by its vector. Both lists are emptied, to bound the memory."""
    vector_size = batch_vectors[0].shape[1]
    vector_features = len(svm.idf) + np.arange(vector_size, dtype=np.int32)
    row_sizes = np.concatenate([counts.row_sizes for counts in batch_counts]) + vector_size
    offsets = np.concatenate([[0], np.cumsum(row_sizes, dtype=np.int64)])
    rows = _SparseRows(offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32))
    end = offsets[-1]
    while batch_counts:
        counts = batch_counts.pop()
        vectors = batch_vectors.pop()
        features, values = svm.compute_tfidf(counts)
        row_ends = np.repeat(np.cumsum(counts.row_sizes), vector_size)
        start = end - len(features) - vectors.size
        rows.features[start:end] = np.insert(features, row_ends, np.tile(vector_features, len(vectors)))
        rows.values[start:end] = np.insert(values, row_ends, vectors.ravel())
        end = start
    return rows


def _solve_in_blocks(
    rows: _SparseRows, targets: Tensor, diagonal_terms: Tensor, weights: Tensor, bias: Tensor, ngram_count: int
) -> None:
    """Update `weights`, (feature_count, class_count), and `bias` in place. The first `ngram_count` are n-grams.

    The weights are interpolated with naive Bayes, except with several labels or vectors, where that scores lower.
    """
    naive_bayes_weight = _NAIVE_BAYES_WEIGHT if targets.dim() == 1 and ngram_count == len(weights) else 0.0
    row_count = len(targets)
    document_frequency = rows.count_features(np.arange(row_count), len(weights))[:ngram_count]
    for class_ids in torch.arange(len(bias)).split(_CLASSES_PER_BLOCK):
        is_positive = targets[:, None] == class_ids if targets.dim() == 1 else targets[:, class_ids] > 0
        scales = torch.full((len(weights), len(class_ids)), _VECTOR_FEATURE_SCALE)
        log_odds = torch.zeros_like(scales)
        for column, mask in enumerate(is_positive.t().numpy()):
            frequency = rows.count_features(np.flatnonzero(mask), len(weights))[:ngram_count]
            scales[:ngram_count, column] = _compute_feature_scales(frequency, document_frequency - frequency)
            log_odds[:ngram_count, column] = _compute_log_odds(frequency, document_frequency - frequency)
        problem = SvmProblem(
            row_offsets=torch.from_numpy(rows.offsets),
            feature_indices=torch.from_numpy(rows.features),
            values=torch.from_numpy(rows.values),
            signs=torch.where(is_positive, 1.0, -1.0),
            diagonal_terms=diagonal_terms,
            feature_scales=scales,
        )
        solution = SvmSolution(weights[:, class_ids].contiguous(), bias[class_ids], torch.zeros_like(problem.signs))
        backend = select_cpu_backend()
        rng = np.random.default_rng(0)
        for _ in range(np.clip(_ROW_VISITS // row_count, _MIN_PASSES, _MAX_PASSES)):
            backend.run_svm_pass(problem, solution, torch.from_numpy(rng.permutation(row_count)).long())
        weights[:, class_ids] = solution.weights.add_(log_odds, alpha=naive_bayes_weight)
        bias[class_ids] = solution.bias


def _compute_feature_scales(positive_frequency: Tensor, negative_frequency: Tensor) -> Tensor:
    """Return each feature's squared scale from its document frequency within and outside one class.

    A feature that separates the class from the rest is regularized less, as in NBSVM (Wang and Manning, 2012).
    Half of the scale is uniform, which serves small data better.
    """
    positive, negative = ((counts + 1) / (counts + 1).sum() for counts in (positive_frequency, negative_frequency))
    return (1 + (positive / negative).log().square()) / 2


def _compute_log_odds(positive_frequency: Tensor, negative_frequency: Tensor) -> Tensor:
    """Return each feature's weight in multinomial naive Bayes, for one class against the rest.

    Smoothing is in proportion to each side's size, so that a feature without counts gets 0 even for a rare class.
    """
    total = positive_frequency.sum() + negative_frequency.sum()
    positive, negative = (
        counts * (total / counts.sum().clamp(min=1)) + _NAIVE_BAYES_SMOOTHING
        for counts in (positive_frequency, negative_frequency)
    )
    return (positive / negative).log()

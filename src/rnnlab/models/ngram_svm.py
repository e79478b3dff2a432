"""A linear SVM on TF-IDF n-gram features and, optionally, on the mean of pretrained token vectors."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from rnnlab.backends.packing import PackedLayout, to_device
from rnnlab.models.ngram_counts import BUCKET_COUNT, NgramCounts, count_ngrams


class NgramSVM(torch.nn.Module):
    """`svm_training.fit_svm` sets the buffers, before the network trains."""

    buckets: Tensor  # the bucket of features 1, 2, ...; feature 0 stands for all other buckets, and has an idf of 0
    idf: Tensor  # (feature_count,)
    weights: Tensor  # (feature_count, class_count)
    bias: Tensor  # (class_count,)
    vectors: Tensor  # (vocabulary_size, vector_size) in float16, if `has_vectors`
    vector_weights: Tensor  # (vector_size, class_count), if `has_vectors`
    ensemble_weights: Tensor  # of the network's logits and of the margins, fitted on validation
    offsets: Tensor  # (class_count,): added to the ensemble's logits, fitted on validation

    def __init__(self, max_order: int, class_count: int, has_vectors: bool = False) -> None:
        super().__init__()
        self.max_order = max_order
        self.has_vectors = has_vectors
        self.data_sized_buffers = ["buckets", "idf", "weights"]
        if has_vectors:
            self.data_sized_buffers += ["vectors", "vector_weights"]
        for name in self.data_sized_buffers:
            self.register_buffer(name, torch.zeros(0))
        self.register_buffer("bias", torch.zeros(class_count))
        self.register_buffer("offsets", torch.zeros(class_count))
        self.register_buffer("ensemble_weights", torch.ones(2))
        torch.nn.Module._register_load_state_dict_pre_hook(self, _resize_buffers, with_module=True)

    def count_weights(self) -> int:
        """Return the number of fitted weights, without the pretrained vectors."""
        return self.weights.numel() + self.bias.numel() + (self.vector_weights.numel() if self.has_vectors else 0)

    def forward(self, ids: Tensor, layout: PackedLayout) -> Tensor:
        """Return each class's margin, as (batch_size, class_count)."""
        counts = count_ngrams(ids, layout, self.max_order)
        features, values, row_starts = (
            torch.from_numpy(array).to(self.weights.device)
            for array in (*self.compute_tfidf(counts), counts.row_starts)
        )
        margins = functional.embedding_bag(
            features.long(), self.weights, row_starts, mode="sum", per_sample_weights=values
        )
        if self.has_vectors:
            margins += self.compute_text_vectors(ids, layout) @ self.vector_weights
        return margins + self.bias

    @cached_property
    def _feature_by_bucket(self) -> NDArray[np.int32]:
        table = np.zeros(BUCKET_COUNT, np.int32)
        table[self.buckets.cpu().numpy()] = np.arange(1, len(self.buckets) + 1)
        return table

    def compute_tfidf(self, counts: NgramCounts) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Return the feature index and the sublinear TF-IDF value of each entry. Each row has unit norm."""
        features = self._feature_by_bucket[counts.buckets]
        values = (1 + np.log(counts.term_counts, dtype=np.float32)) * self.idf.cpu().numpy()[features]
        norms = np.sqrt(np.add.reduceat(values * values, counts.row_starts))
        return features, values / np.repeat(norms.clip(1e-6), counts.row_sizes)

    def compute_text_vectors(self, ids: Tensor, layout: PackedLayout) -> Tensor:
        """Return the sum of each text's `vectors`, scaled to unit norm: (batch_size, vector_size)."""
        token_vectors = self.vectors[(ids if ids.dim() == 1 else ids[:, 0]).to(self.vectors.device)].float()
        sums = token_vectors.new_zeros(layout.batch_size, token_vectors.shape[1])
        return functional.normalize(sums.index_add_(0, to_device(layout.row_indices, sums.device), token_vectors))


def _resize_buffers(svm: NgramSVM, state_dict: dict[str, Tensor], prefix: str, *_: object) -> None:
    for name in svm.data_sized_buffers:
        setattr(svm, name, torch.empty_like(state_dict[prefix + name], device=svm.bias.device))

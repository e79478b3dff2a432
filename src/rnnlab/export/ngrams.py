"""The n-gram SVM as ONNX operators."""

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.preprocessing.bigrams import KEY_BASE, BigramEncoder
from rnnlab.export.graph import FLOAT, INT64, GraphBuilder
from rnnlab.export.modules import add_pooling
from rnnlab.models.ngram_counts import BUCKET_COUNT, HASH_MULTIPLIER
from rnnlab.models.ngram_svm import NgramSVM

_MAX_TERM_COUNT = 255.0  # the SVM counts in uint8


def add_ensemble_logits(graph: GraphBuilder, svm: NgramSVM, network_logits: str, tokens: str, lengths: str) -> str:
    """Combine `network_logits`, (batch, classes), with the margins of `svm` on `tokens`, (batch, time, ...)."""
    ids = graph.Gather(graph.Reshape(tokens, [0, 0, -1]), 0, axis=2)  # without the spelling features
    network_weight, svm_weight = svm.ensemble_weights
    margins = _add_margins(graph, svm, ids, lengths)
    if svm.has_vectors:
        margins = graph.Add(margins, graph.MatMul(_add_text_vectors(graph, svm, ids, lengths), svm.vector_weights))
    return graph.Sum(graph.Mul(network_logits, network_weight), graph.Mul(margins, svm_weight), svm.offsets)


def add_bigram_ids(graph: GraphBuilder, encoder: BigramEncoder, tokens: str) -> str:
    """Return `tokens`, (batch, time), with each step's bigram id beside its own: (batch, time, 2)."""
    previous = graph.Pad(graph.Add(tokens, 1), [0, 1, 0, -1])
    indices = _add_binary_search(graph, encoder.key_array, graph.Add(graph.Mul(previous, KEY_BASE), tokens))
    bigram_ids = graph.Add(indices, len(encoder.vocabulary))
    return graph.Concat(graph.Unsqueeze(tokens, [2]), graph.Unsqueeze(bigram_ids, [2]), axis=2)


def _add_text_vectors(graph: GraphBuilder, svm: NgramSVM, ids: str, lengths: str) -> str:
    """Return the sum of each text's pretrained vectors, scaled to unit norm: (batch, vector_size)."""
    sums = add_pooling(graph, "sum", graph.Cast(graph.Gather(svm.vectors, ids), to=FLOAT), lengths)
    return graph.Div(sums, graph.Max(graph.Sqrt(graph.ReduceSum(graph.Mul(sums, sums), [1])), 1e-12))


def _add_margins(graph: GraphBuilder, svm: NgramSVM, ids: str, lengths: str) -> str:
    """Return each class's margin on the normalized, sublinear TF-IDF features of `ids`: (batch, classes)."""
    keys, _, _, term_counts = graph.add_node("Unique", [_add_ngram_keys(graph, svm.max_order, ids, lengths)], 4)
    rows = graph.Unsqueeze(graph.Div(keys, BUCKET_COUNT), [1])
    features = _add_binary_search(graph, svm.buckets.numpy(), graph.Mod(keys, BUCKET_COUNT))
    frequencies = graph.Add(graph.Log(graph.Min(graph.Cast(term_counts, to=FLOAT), _MAX_TERM_COUNT)), 1.0)
    values = graph.Unsqueeze(graph.Mul(frequencies, graph.Gather(svm.idf, features)), [1])

    def sum_by_row(terms: str, column_count: int) -> str:
        zeros = graph.Expand(0.0, graph.Concat(graph.Shape(lengths), [column_count], axis=0))
        return graph.ScatterElements(zeros, graph.Expand(rows, graph.Shape(terms)), terms, reduction="add")

    norms = graph.Max(graph.Sqrt(sum_by_row(graph.Mul(values, values), 1)), 1e-6)
    sums = sum_by_row(graph.Mul(values, graph.Gather(svm.weights, features)), len(svm.bias))
    return graph.Add(graph.Div(sums, norms), svm.bias)


def _add_ngram_keys(graph: GraphBuilder, max_order: int, ids: str, lengths: str) -> str:
    """Return row * BUCKET_COUNT + bucket for every n-gram of every row. A text's start and end count as the token 0."""
    lengths = graph.Unsqueeze(lengths, [1])
    shifted_ids = graph.Where(graph.Less(graph.add_indices(ids, 1), lengths), graph.Add(ids, 1), 0)
    text = graph.Pad(shifted_ids, [0, 1, 0, max_order])
    starts = graph.add_indices(graph.Pad(ids, [0, 1, 0, 1]), 1)
    row_offsets = graph.Mul(graph.Unsqueeze(graph.add_indices(ids, 0), [1]), BUCKET_COUNT)
    buckets = graph.Identity(1)
    keys = []
    for offset in range(max_order):
        ends = graph.Add(starts, offset)
        buckets = graph.Mod(
            graph.Add(graph.Mul(buckets, HASH_MULTIPLIER), graph.Gather(text, ends, axis=1)), BUCKET_COUNT
        )
        is_within_text = graph.Reshape(graph.Less(ends, graph.Add(lengths, 2)), [-1])
        keys.append(graph.Compress(graph.Add(row_offsets, buckets), is_within_text))
    return graph.Concat(*keys, axis=0)


def _add_binary_search(graph: GraphBuilder, sorted_keys: NDArray[np.signedinteger], keys: str) -> str:
    """Return the index from 1 of each of `keys` in `sorted_keys`, or 0. A table of all keys would be too large."""
    bit_count = len(sorted_keys).bit_length()
    padding = (1, 2**bit_count - len(sorted_keys) - 1)
    table = graph.Cast(np.pad(sorted_keys, padding, constant_values=np.iinfo(sorted_keys.dtype).max), to=INT64)
    indices = graph.Mul(keys, 0)
    for bit in reversed(range(bit_count)):
        candidates = graph.Add(indices, 2**bit)
        indices = graph.Where(graph.LessOrEqual(graph.Gather(table, candidates), keys), candidates, indices)
    return graph.Where(graph.Equal(graph.Gather(table, indices), keys), indices, 0)

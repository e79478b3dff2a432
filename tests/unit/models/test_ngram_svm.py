import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from rnnlab.backends.registry import get_backend
from rnnlab.data.datasets import Dataset, RaggedArray
from rnnlab.models import svm_training
from rnnlab.models.ngram_svm import NgramSVM

CLASS_COUNT = 3
# Token ids that depend on the class, with enough noise that many rows are support vectors.
RNG = np.random.default_rng(0)
CLASS_IDS = np.arange(150) % CLASS_COUNT
SEQUENCES = [RNG.integers(3 * class_id, 3 * class_id + 10, RNG.integers(1, 9)) for class_id in CLASS_IDS]


def list_ngrams(sequence):
    tokens = [-1, *sequence.tolist(), -1]
    return [str(tokens[start : start + order]) for order in (1, 2) for start in range(len(tokens) - order + 1)]


def compute_margins():
    inputs = RaggedArray.from_lengths(np.concatenate(SEQUENCES), list(map(len, SEQUENCES)))
    data = Dataset(None, inputs, torch.from_numpy(CLASS_IDS))
    svm = NgramSVM(2, CLASS_COUNT)
    svm_training.fit_svm(svm, ((batch.inputs, batch.layout, batch.targets) for batch in data.iterate_batches(40)))
    return data.map_batches(lambda batch: svm(batch.inputs, batch.layout)).numpy()


def compute_naive_bayes_log_odds(features, is_positive):
    """Score `features` by n-gram likelihoods that are smoothed with one row, divided by the two sides' sizes."""
    is_present = features > 0
    positive, negative = (
        MultinomialNB(alpha=is_present[rows].sum() / is_present.sum()).fit(is_present[rows], is_positive[rows])
        for rows in (is_positive, ~is_positive)
    )
    return features @ (positive.feature_log_prob_[0] - negative.feature_log_prob_[0])


@pytest.mark.parametrize("engine", ["fused", "loop"])
def test_margins_equal_linear_svc_on_scaled_tfidf_plus_naive_bayes(engine, monkeypatch):
    monkeypatch.setattr(svm_training, "select_cpu_backend", lambda: get_backend(engine))
    features = TfidfVectorizer(analyzer=list_ngrams, sublinear_tf=True).fit_transform(SEQUENCES).toarray()
    for class_id, actual in enumerate(compute_margins().T):
        is_positive = class_id == CLASS_IDS
        # NBSVM's log-count ratio. The SVM has one more feature, for unknown n-grams.
        counts = [1 + (features[rows] > 0).sum(0) for rows in (is_positive, ~is_positive)]
        positive, negative = (np.log(count / (count.sum() + 1)) for count in counts)
        scaled = features * np.sqrt((1 + (positive - negative) ** 2) / 2)
        expected = LinearSVC(C=0.6, tol=1e-6).fit(scaled, is_positive).decision_function(scaled)
        np.testing.assert_allclose(
            actual, expected + 0.1 * compute_naive_bayes_log_odds(features, is_positive), atol=0.01
        )


def test_many_classes_keep_their_tokens_within_the_weight_limit(monkeypatch):
    class_count = 150  # more than one block
    monkeypatch.setattr(svm_training, "_MAX_WEIGHT_COUNT", 200 * class_count)
    class_ids = np.arange(3 * class_count) % class_count
    data = Dataset(None, RaggedArray.from_lengths(class_ids, np.ones_like(class_ids)), torch.from_numpy(class_ids))
    svm = NgramSVM(2, class_count)
    svm_training.fit_svm(svm, ((batch.inputs, batch.layout, batch.targets) for batch in data.iterate_batches()))
    assert len(svm.buckets) <= 200
    assert data.map_batches(lambda batch: svm(batch.inputs, batch.layout)).argmax(1).equal(data.targets)

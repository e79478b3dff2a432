import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from rnnlab.metrics.multilabel import compute_mean_average_precision, fit_thresholds


def test_thresholds_are_fitted_per_label():
    rng = np.random.default_rng(0)
    targets = rng.random((2000, 2)) < [0.3, 0.1]
    scores = (2 * targets + rng.random((2000, 2)) + [0, 3]).astype(np.float32)
    assert ((scores >= fit_thresholds(scores, targets)) == targets).all()


def test_a_label_without_validation_examples_gets_the_shared_threshold():
    targets = np.array([[True, False], [False, False]])
    assert fit_thresholds(np.float32([[3, 0], [1, -5]]), targets).tolist() == [2, 2]


def test_mean_average_precision_equals_scikit_learn_on_the_labels_that_occur():
    rng = np.random.default_rng(0)
    targets = rng.random((200, 3)) < [0.3, 0.05, 0]
    scores = (targets + rng.normal(size=(200, 3))).astype(np.float32)
    expected = average_precision_score(targets[:, :2], scores[:, :2])
    assert compute_mean_average_precision(scores, targets) == pytest.approx(expected)

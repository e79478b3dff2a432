import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from rnnlab.metrics.confusion import ConfusionMatrix


@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    targets = rng.choice(list("abcdef"), 40).tolist()
    predictions = rng.choice(list("bcdefg"), 40).tolist()  # `a` is never predicted, and `g` is never a target
    confusion = ConfusionMatrix(targets, predictions)
    assert confusion.accuracy == pytest.approx(accuracy_score(targets, predictions))
    assert confusion.macro_f1 == pytest.approx(f1_score(targets, predictions, average="macro"))
    expected = precision_recall_fscore_support(targets, predictions, labels=confusion.labels, zero_division=0)
    functions = (confusion.compute_precision, confusion.compute_recall, confusion.compute_f1)
    np.testing.assert_allclose([list(map(function, confusion.labels)) for function in functions], expected[:3])

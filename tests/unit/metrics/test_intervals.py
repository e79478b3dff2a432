import numpy as np
import pytest
from scipy.stats import binomtest

from rnnlab.metrics.intervals import compute_ratio_interval, compute_wilson_interval


@pytest.mark.parametrize(("correct_count", "example_count"), [(0, 5), (12, 12), (81, 263)])
def test_wilson_interval_equals_scipy(correct_count, example_count):
    expected = binomtest(correct_count, example_count).proportion_ci(method="wilson")
    assert compute_wilson_interval(correct_count / example_count, example_count) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("example_count", [400, 20_000])
def test_bootstrap_interval_of_a_mean_matches_the_standard_error(example_count):
    values = np.random.default_rng(0).normal(5, 2, example_count)
    low, high = compute_ratio_interval(values, 1)
    assert low < values.mean() < high
    assert high - low == pytest.approx(2 * 1.96 * values.std() / example_count**0.5, rel=0.12)


def test_one_example_has_no_bootstrap_interval():
    assert compute_ratio_interval([3.0], 1) is None

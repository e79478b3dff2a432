import math

from rnnlab.metrics.specs import MetricSpec, get_result_specs, is_better_than, is_better_than_baseline

SPECS = [MetricSpec("accuracy", "max"), MetricSpec("loss", "min")]


def test_a_later_spec_only_breaks_ties():
    assert is_better_than(SPECS, {"accuracy": 0.9, "loss": 5}, {"accuracy": 0.8, "loss": 1})
    assert is_better_than(SPECS, {"accuracy": 0.9, "loss": 1}, {"accuracy": 0.9, "loss": 5})


def test_a_missing_or_nan_value_ranks_last():
    for metrics in ({}, {"accuracy": None}, {"accuracy": math.nan}):
        assert is_better_than(SPECS, {"accuracy": 0}, metrics)


def test_a_tie_with_the_baseline_does_not_beat_it():
    assert not is_better_than_baseline(SPECS, {"accuracy": 0.5, "loss": 1}, {"name": "majority", "accuracy": 0.5})


def test_a_format_1_counting_result_ranks_by_counts_to_first():
    specs = get_result_specs({"metric": "loss", "val": {"counts_to": 3, "loss": 0.2}})
    assert specs == [MetricSpec("counts_to", "max"), MetricSpec("loss", "min")]

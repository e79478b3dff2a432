"""Expanding a sweep into jobs."""

import pytest

from rnnlab.config.compose import Composer
from rnnlab.config.jobs import compose_jobs
from rnnlab.config.overrides import parse_overrides
from rnnlab.errors import InputError


@pytest.fixture(scope="module")
def expand():
    composer = Composer()
    return lambda *argv: compose_jobs(composer, parse_overrides(argv))


def test_typed_preset_wins_over_experiment(expand):
    jobs = expand("experiment=textbook/image", "model=gru,lstm")
    assert [(job.config.model.cell, job.config.model.layers) for job in jobs] == [("gru", 2), ("lstm", 2)]


def test_typed_task_keeps_experiment_settings(expand):
    [job] = expand("experiment=textbook/news", "task=news-sample")
    assert (job.config.task.source, job.config.task.vocab_size) == ("news-sample", 2000)


@pytest.mark.parametrize("argv", [["trainer.lr=0.1,1e-1"], ["model=gru,lstm", "model.cell=gru"], ["seed=1,1"]])
def test_duplicate_jobs_are_refused(argv, expand):
    with pytest.raises(InputError, match="resolve to one configuration"):
        expand(*argv)


def test_key_is_dropped_from_jobs_that_it_cannot_affect(expand):
    jobs = expand("model.cell=gru,lstm", "model.gate_bias=1,2")
    assert [job.settings for job in jobs] == [
        {"model.cell": "gru"},
        {"model.cell": "lstm", "model.gate_bias": "1"},
        {"model.cell": "lstm", "model.gate_bias": "2"},
    ]


def test_key_of_one_kind_is_accepted_in_sweep_over_tasks(expand):
    assert [job.config.model.ngrams for job in expand("task=names,pos", "model.ngrams=2")] == [2, 0]


def test_key_that_affects_no_job_is_refused(expand):
    with pytest.raises(InputError, match=r"model\.gate_bias=1\.0 has no effect"):
        expand("model.cell=gru,tanh", "model.gate_bias=0,1")


@pytest.mark.parametrize("argv", [["seed=range(1000000000)"], ["seed=range(101)", "model.hidden=range(1,101)"]])
def test_job_count_is_limited(argv, expand):
    with pytest.raises(InputError, match="more than 10,000 jobs"):
        expand(*argv)


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("task.input=标题,0011", ["标题", "0011"]),
        ("task.input='title,body',title", ["title,body", "title"]),
        ("task.mapping={a:b,c:d},{甲:乙}", [{"a": "b", "c": "d"}, {"甲": "乙"}]),
        ("task.mapping={a:b,c:d}", [{"a": "b", "c": "d"}]),
    ],
)
def test_text_values_are_swept_as_typed(override, expected, expand):
    jobs = expand("task=classify", "task.path=data.csv", override)
    assert [job.config.to_flat_dict()[override.partition("=")[0]] for job in jobs] == expected


def test_glob_chooses_presets(expand):
    assert [job.settings["model"] for job in expand("task=names", "model=glob(bi*)")] == ["bigru", "bilstm"]


def test_interval_is_refused_with_alternative(expand):
    with pytest.raises(InputError, match="rnnlab tune"):
        expand("trainer.lr=interval(0.1,1)")

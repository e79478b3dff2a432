from dataclasses import replace

import numpy as np
import pytest

from rnnlab.data.examples import Examples, RawSplits
from rnnlab.data.overlap import group_overlapping_windows
from rnnlab.data.splitting import split_examples
from tests.helpers.files import get_error_message


def cut_windows(recording_count, recording_length, hop):
    generator = np.random.default_rng(0)
    recordings = generator.normal(size=(recording_count, recording_length, 2)).astype(np.float32)
    windows = [steps[start : start + 20] for steps in recordings for start in range(0, recording_length - 19, hop)]
    return Examples([windows[row] for row in generator.permutation(len(windows))], [0.0] * len(windows))


@pytest.mark.parametrize(("recording_count", "recording_length", "hop"), [(12, 60, 1), (1, 2000, 1), (2, 900, 10)])
def test_no_step_of_overlapping_windows_reaches_two_splits(recording_count, recording_length, hop):
    examples = cut_windows(recording_count, recording_length, hop)
    grouped = group_overlapping_windows(examples)
    splits = split_examples(RawSplits(grouped), 0, stratify=False)
    steps = [{step.tobytes() for window in split.inputs for step in window} for split in splits.values()]
    assert sum(map(len, steps)) == len(set().union(*steps))
    assert len(grouped) > 0.85 * len(examples)


def test_separate_windows_and_constant_stretches_are_not_grouped():
    examples = cut_windows(3, 2000, 20)
    assert group_overlapping_windows(examples) is examples
    padded = replace(examples, inputs=[np.pad(window, [(9, 9), (0, 0)]) for window in examples.inputs])
    assert group_overlapping_windows(padded) is padded


def test_windows_of_too_short_a_recording_are_refused():
    assert "too short a recording" in get_error_message(group_overlapping_windows, cut_windows(1, 100, 1))


@pytest.mark.parametrize(("recording_count", "recording_length", "hop"), [(12, 60, 1), (2, 900, 5)])
@pytest.mark.parametrize(
    "scale", [lambda x: (x - x.mean(0)) / x.std(0), lambda x: (x - x.min(0)) / np.ptp(x, 0), lambda x: x - x[-1]]
)
def test_windows_that_were_scaled_one_by_one_form_the_same_groups(scale, recording_count, recording_length, hop):
    examples = cut_windows(recording_count, recording_length, hop)
    examples = replace(examples, lines=range(len(examples)))

    def find_partition(inputs):
        grouped = group_overlapping_windows(replace(examples, inputs=inputs))
        return {tuple(np.array(grouped.lines)[np.array(grouped.groups) == name]) for name in set(grouped.groups)}

    assert find_partition(list(map(scale, examples.inputs))) == find_partition(examples.inputs)


def test_independent_waves_and_ramps_are_not_grouped():
    phases, amplitudes = np.random.default_rng(0).uniform(1, 7, (2, 500, 1, 1))
    steps = np.arange(40)[:, None]
    for signals in (np.sin(0.4 * steps + phases), steps + phases):
        examples = Examples((amplitudes * signals).astype(np.float32), [0.0] * 500)
        assert group_overlapping_windows(examples) is examples

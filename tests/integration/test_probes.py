"""The generated probes of memory and state tracking."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

import rnnlab
from rnnlab.config.schema import TaskConfig
from rnnlab.data.preprocessing.arrays import ImageEncoder
from rnnlab.data.sources import probes
from tests.helpers.datasets import write_rows


@pytest.mark.parametrize("noise_channels", [0, 8])
def test_adding_target_is_sum_of_marked_values(noise_channels):
    examples = probes.generate_adding(TaskConfig(examples=20, window=6, noise_channels=noise_channels)).train
    assert examples.inputs.shape == (20, 6, 2 + noise_channels)
    for sequence, target in zip(examples.inputs, examples.targets, strict=True):
        first_step, second_step = np.flatnonzero(sequence[:, 1])
        assert first_step < 3 <= second_step
        assert target == pytest.approx(sequence[first_step, 0] + sequence[second_step, 0])


def test_copy_target_repeats_message_after_marker():
    examples = probes.generate_copy(TaskConfig(examples=20, window=5)).train
    for text, target in zip(examples.inputs, examples.targets, strict=True):
        assert re.fullmatch("[a-h]{10}-{4}:-{10}", text)
        assert target == "-" * 15 + text[:10]


def test_untrained_copy_model_scores_at_chance():
    overrides = ["task=copy", "task.examples=1000", "model.hidden=4", "trainer.max_steps=1", "trainer.lr=1e-9"]
    result = rnnlab.train(*overrides).result
    assert result["test"]["accuracy"] == pytest.approx(1 / 8, abs=0.04)
    assert result["baseline"]["accuracy"] == pytest.approx(1 / 8, abs=0.04)
    assert result["test"]["loss"] == pytest.approx(math.log(8), abs=0.3)


def test_row_with_only_ignored_tags_is_refused(cli):
    rows = [(f"word{index} x", "A B" if index % 2 else "B B") for index in range(30)]
    write_rows(Path("tags.tsv"), rows, sep="\t")
    assert "Every tag of" in cli.run_expecting_error("train", "task=tag", "task.path=tags.tsv", "task.ignore_tag=B")


def test_parity_is_evaluated_beyond_training_lengths():
    splits = probes.generate_parity(TaskConfig(examples=500, train_max=8, val_max=12, test_max=20))
    assert set(map(len, splits.train.inputs)) == set(range(1, 9))
    assert set(map(len, splits.val.inputs)) == set(range(9, 13))
    assert set(map(len, splits.test.inputs)) == set(range(9, 21))
    assert [label == "odd" for label in splits.test.targets] == [sum(map(int, text)) % 2 for text in splits.test.inputs]


def test_default_parity_recipe_generalizes():
    assert rnnlab.train("task=parity").result["test"]["accuracy"] >= 0.99


def test_permuted_scan_has_stable_order_and_keeps_channels_together():
    image = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    steps = ImageEncoder.from_shape(image.shape, "permuted").transform([image]).values
    assert steps.tolist() == image.reshape(6, 3)[[5, 2, 1, 3, 0, 4]].tolist()


def test_parity_refuses_window(cli):
    assert "task.window=7 has no effect" in cli.run_expecting_error("train", "task=parity", "task.window=7")

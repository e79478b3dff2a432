"""Compare results and checkpoints."""

import pytest
from safetensors.torch import load_file


def assert_nested_close(actual, expected, tolerance=1e-4):
    """Assert that nested dicts and lists are equal, and their floats within `tolerance`."""
    if isinstance(actual, dict):
        assert actual.keys() == expected.keys()
        for key in actual:
            assert_nested_close(actual[key], expected[key], tolerance)
    elif isinstance(actual, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_nested_close(actual_item, expected_item, tolerance)
    elif isinstance(actual, float):
        assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance)
    else:
        assert actual == expected


def load_weights(run_directory, name="last"):
    """Return the model's tensors in the checkpoint `name` of `run_directory`."""
    tensors = load_file(f"{run_directory}/{name}.safetensors")
    return {key: tensor for key, tensor in tensors.items() if key.startswith("model/")}


def have_equal_weights(first_directory, second_directory, name="last"):
    """Return whether two runs' checkpoints `name` hold identical weights."""
    first = load_weights(first_directory, name)
    second = load_weights(second_directory, name)
    return first.keys() == second.keys() and all(first[key].equal(second[key]) for key in first)

import pytest

from tests.helpers.cuda import HAS_GPU, visible_gpu  # noqa: F401


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a CUDA device")

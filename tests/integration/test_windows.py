"""Simulations of Windows: it can't replace a file in use, and NumPy 1's default integer there has 32 bits."""

import inspect
import os
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import rnnlab
from tests.helpers.assertions import assert_nested_close, have_equal_weights

# The functions whose result has the default integer type when their arguments are Python integers.
DEFAULT_INTEGER_FUNCTIONS = ("array", "asarray", "arange", "full", "cumsum", "repeat", "tile")


@pytest.fixture
def locked_open_files(monkeypatch):
    real_replace = Path.replace

    def replace_unless_in_use(source, target):
        open_paths = [file.path for file in psutil.Process().open_files()]
        name = os.path.realpath(target)
        if name in open_paths or name in Path("/proc/self/maps").read_text():
            raise PermissionError(f"{name} is in use")
        return real_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_in_use)


@pytest.fixture
def default_int32(monkeypatch):
    def wrap_function(function):
        def call_with_default_int32(*args, **kwargs):
            result = function(*args, **kwargs)
            if not inspect.currentframe().f_back.f_globals.get("__name__", "").startswith("rnnlab"):
                return result
            arguments = [*args, *kwargs.values()]
            has_dtype = any(
                isinstance(item, np.dtype) or (isinstance(item, type) and item is not int) for item in arguments
            )
            source = args[0][0] if isinstance(args[0], list) and args[0] else args[0]
            is_default_integer = result.dtype == np.int64 and not has_dtype and not hasattr(source, "dtype")
            return result.astype(np.int32) if is_default_integer else result

        return call_with_default_int32

    for name in DEFAULT_INTEGER_FUNCTIONS:
        monkeypatch.setattr(np, name, wrap_function(getattr(np, name)))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_resume_replaces_no_file_in_use(locked_open_files):
    overrides = ["task=char-transduce", "task.examples=100", "trainer.epochs=1", "seed=0,1", "out=sweep"]
    rnnlab.sweep(*overrides)
    predictor = rnnlab.load("sweep")
    assert [result["status"] for result in rnnlab.sweep("resume=sweep", "trainer.epochs=2").results] == ["finished"] * 2
    assert predictor.predict(["cat"])


def test_results_do_not_depend_on_default_integer(trained_run, request):
    expected_predictions = rnnlab.load(trained_run.run.folder).predict(trained_run.inputs)
    request.getfixturevalue("default_int32")
    run = rnnlab.train(*trained_run.overrides)
    assert have_equal_weights(run.folder, trained_run.run.folder)
    assert_nested_close(rnnlab.load(run.folder).predict(trained_run.inputs), expected_predictions)

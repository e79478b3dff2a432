"""Every schedule compiles for sm_80 and sm_90, including the inline assembly that the interpreter skips."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers.cuda import requires_triton

pytestmark = requires_triton

IS_RESIDENT = {"gru,50,80": True, "lstm,128,90": True, "every_operation,30,80": True, "mgu,1500,90": False}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path_factory.mktemp("triton"))}
    command = [sys.executable, "-m", "tests.backends.cuda.compile_kernels", *IS_RESIDENT]
    process = subprocess.run(command, env=environment, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return dict(zip(IS_RESIDENT, map(json.loads, process.stdout.splitlines()), strict=True))


def test_every_schedule_compiles(compiled):
    assert {case: result["is_resident"] for case, result in compiled.items()} == IS_RESIDENT


@pytest.mark.parametrize("case", ["gru,50,80", "lstm,128,90"])
def test_products_are_summed_within_threads(compiled, case):
    """If Triton lays the weights out differently, the results stay correct but each step takes hundreds of shuffles."""
    assert max(compiled[case]["shuffles"]) <= 16

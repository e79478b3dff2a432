"""Launch plans, threads, targets and the kernel cache."""

import ast
import dataclasses
import functools
import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import llvmlite.binding
import numpy as np
import pytest
import torch

import rnnlab.nn
from rnnlab import cells
from rnnlab.backends.cpu import backend, kernels
from rnnlab.backends.cpu.codegen import threads
from rnnlab.backends.cpu.codegen.target import Target, get_host_target
from rnnlab.backends.cpu.dispatch import use_target
from rnnlab.backends.cpu.kernels import cell_step
from rnnlab.backends.cpu.kernels.arrays import fill_array
from rnnlab.backends.cpu.kernels.cell_step import compile_cell, write_cell
from rnnlab.backends.cpu.kernels.optimizer import create_update_kernel
from rnnlab.backends.cpu.runtime import compiler, launch
from rnnlab.backends.cpu.runtime.allocator import Arena
from rnnlab.backends.cpu.runtime.buffers import Buffer, Slot
from rnnlab.backends.cpu.runtime.kernel import Kernel, write_library
from rnnlab.backends.cpu.runtime.plan import Plan
from rnnlab.backends.optimizer import apply_adam
from rnnlab.compiler.tracer import trace_cell
from tests.backends.cpu.cases import (
    check_random_recurrent,
    check_recurrent,
    check_surrounding_operations,
    create_layout,
    start_python,
    use_threads,
)
from tests.helpers.datasets import TINY, create_task_case

EXTERNAL_KERNEL = """
from rnnlab.backends.cpu.codegen.values import Floats
from rnnlab.backends.cpu.runtime.kernel import Kernel

@Kernel
def store_constant(group, out: Floats):
    out[0] = {}
"""

LOAD_SCRIPT = """
import ctypes, functools
from rnnlab.backends.cpu.codegen import functions, target, values
from rnnlab.backends.cpu.runtime import compiler

def store_seven(builder, out: values.Ints):
    out[0] = 7

write = functools.partial(functions.define_function, name="store", body=store_seven)
address = compiler.load_module(target.get_host_target(), "store", write)("store")
result = ctypes.c_int64()
ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)(ctypes.addressof(result))
assert result.value == 7
"""


class SixteenLaneTarget(Target):
    """The vectors, masks and tiles of AVX-512, which LLVM splits into the host's instructions."""

    lanes = 16


def create_plan():
    return Plan(get_host_target(), Arena())


def test_plan_reruns_with_new_slot_values():
    tensor = torch.zeros(5, 3)
    row_count = Slot(5)
    plan = create_plan()
    plan.add_call(fill_array, 0, value=2.5, column_count=3, row_count=row_count, out=Buffer.from_tensor(tensor))
    for count in (1, 4):
        row_count.word.value = count
        plan.run()
        assert tensor.sum(1).tolist() == [7.5] * count + [0] * (5 - count)


@pytest.mark.parametrize(
    "changes", [{"extra": 1}, {"out": 4096}, {"row_count": 1.5}, {"out": Buffer.from_tensor(torch.zeros(1).double())}]
)
def test_argument_of_wrong_name_or_type_is_rejected(changes):
    arguments = {"out": Buffer.from_tensor(torch.zeros(1)), "row_count": 1, "column_count": 1, "value": 0.0}
    with pytest.raises(TypeError, match=next(iter(changes))):
        create_plan().add_call(fill_array, 0, **arguments | changes)


def test_arena_reuses_only_unreferenced_buffers():
    plan = create_plan()
    first = plan.allocate(100)
    view = plan.allocate(10, 10).select_row(3)
    first_offset = first.offset
    del first
    assert plan.allocate(100).offset == first_offset
    assert plan.allocate(200).offset > view.offset


@pytest.mark.parametrize("thread_count", [1, 3, 5, 24])
@pytest.mark.parametrize("uses_openmp", [True, False])
def test_any_thread_count_with_or_without_openmp(thread_count, uses_openmp, monkeypatch):
    monkeypatch.setattr(launch, "_MIN_WORK_PER_THREAD", 1)
    monkeypatch.setattr(launch, "get_thread_count", lambda: thread_count)
    if not uses_openmp:
        monkeypatch.setattr(launch, "find_openmp", lambda: None)
    with use_threads(1):
        for seed in (0, 4, 8, 10):
            check_random_recurrent(seed)
        check_surrounding_operations(0)


def test_concurrent_calls_match_sequential_calls():
    layers = rnnlab.nn.GRU(20, 90)
    inputs = [torch.randn(30, 20, 20) for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(layers, inputs)), list(map(layers, inputs)))


@pytest.mark.parametrize(("vectors", "lanes"), [("avx2", 8), ("sse", 4)])
def test_narrower_vectors_match_reference(vectors, lanes):
    if not get_host_target().is_x86 or get_host_target().lanes <= lanes:
        pytest.skip("the host's own vectors are no wider")
    code = f"""
from rnnlab.backends.cpu.codegen.target import get_host_target
assert get_host_target().lanes == {lanes}
for seed in range(16): check_random_recurrent(seed)
for seed in range(4): check_surrounding_operations(seed)
"""
    assert start_python(code, RNNLAB_VECTORS=vectors).wait() == 0


def test_sixteen_lanes_match_reference(monkeypatch):
    target = SixteenLaneTarget(*dataclasses.astuple(get_host_target()))
    monkeypatch.setattr(cell_step, "get_host_target", lambda: target)
    cell = dataclasses.replace(cells.lstm)  # a new object, which is compiled again
    layout = create_layout(np.random.default_rng(0), 23, max_length=19)
    with use_target(target):
        for source, input_size, hidden_size in (("features", 37, 41), ("table", 5, 3), ("one-hot", 70, 32)):
            check_recurrent(cell, source, layout, input_size, hidden_size)
        check_surrounding_operations(0)


def test_every_kernel_compiles_for_arm():
    modules = [module for module in vars(kernels).values() if hasattr(module, "__file__")]
    all_kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    all_kernels.add(create_update_kernel(apply_adam))
    for write in (
        functools.partial(write_library, tuple(all_kernels)),
        functools.partial(write_cell, trace_cell(cells.lstm)),
        functools.partial(threads.define_executor, name="execute"),
    ):
        machine_code = compiler.compile_module(Target("aarch64-unknown-linux-gnu", "generic", "+neon"), write)
        assert machine_code[18] == 183  # ELF's machine number for AArch64


def start_loading(cache_directory):
    """Start an interpreter that loads one small module through the cache, and runs it."""
    environment = os.environ | {"RNNLAB_CACHE": str(cache_directory), "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen([sys.executable, "-c", LOAD_SCRIPT], env=environment)


def test_cache_may_be_shared_corrupt_or_unwritable(tmp_path):
    cache = tmp_path / "cache"
    processes = [start_loading(cache) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    (path,) = (cache / "kernels").iterdir()
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    (tmp_path / "file").touch()
    processes = [start_loading(directory) for directory in (cache, tmp_path / "file")]
    assert [process.wait() for process in processes] == [0, 0]
    assert path.read_bytes() == content


def test_editing_a_kernel_outside_the_package_invalidates_its_cache(tmp_path):
    tensor = torch.zeros(1)
    for value in (1, 2):
        (tmp_path / "kernel.py").write_text(EXTERNAL_KERNEL.format(value))
        plan = create_plan()
        plan.add_call(runpy.run_path(str(tmp_path / "kernel.py"))["store_constant"], 0, out=Buffer.from_tensor(tensor))
        plan.run()
        assert tensor.item() == value


def test_cache_digest_covers_every_module_that_kernels_import():
    root = Path(rnnlab.__file__).parent
    sources = [path for package in compiler.SOURCE_PACKAGES for path in (root / package).rglob("*.py")]
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("rnnlab")}
    hashed = tuple("rnnlab." + package.replace("/", ".") for package in compiler.SOURCE_PACKAGES)
    traced = ("rnnlab.cells", "rnnlab.backends.optimizer")  # their graphs are part of the key
    assert [name for name in imported if not name.startswith((*hashed, *traced, "rnnlab.utils"))] == []


def test_denied_executable_memory_falls_back_to_torch(cli, monkeypatch, tmp_path):
    def deny_execution():
        raise PermissionError("cannot allocate executable memory")

    monkeypatch.setattr(llvmlite.binding, "check_jit_execution", deny_execution)
    monkeypatch.setattr(compiler, "_get_engine", compiler._get_engine.__wrapped__)
    monkeypatch.setattr(backend, "_try_compiling", backend._try_compiling.__wrapped__)
    monkeypatch.setattr(backend, "compile_cell", compile_cell.__wrapped__)
    monkeypatch.setattr(Plan, "run", None)
    result = cli("train", *create_task_case("classify", tmp_path).overrides, *TINY, "model.ngrams=2")
    assert "Using the native engine, because the kernels can't be compiled" in result.err

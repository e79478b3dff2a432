"""Run a list of kernel calls on the threads that PyTorch allows."""

import ctypes
import functools
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from rnnlab.backends.cpu.codegen import threads
from rnnlab.backends.cpu.codegen.target import get_host_target
from rnnlab.backends.cpu.runtime.compiler import load_module

_MIN_WORK_PER_THREAD = 1_000_000  # multiply-adds; less doesn't pay for waking a thread
_EXECUTOR_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_workers = ThreadPoolExecutor(max_workers=256, thread_name_prefix="rnnlab")


def get_thread_count() -> int:
    """Return the number of threads that PyTorch allows."""
    return torch.get_num_threads()


def get_partition_count(work: int, thread_count: int) -> int:
    """Return how many of `thread_count` threads share a kernel that takes as long as `work` multiply-adds."""
    return max(1, min(thread_count, work // _MIN_WORK_PER_THREAD))


def launch_calls(calls_address: int, workspace_address: int, partition_count: int) -> None:
    """Run the calls at `calls_address`, none of which has more than `partition_count` partitions."""
    executor = load_executor()
    launch = (ctypes.c_int64 * threads.get_launch_size(partition_count))()
    launch[threads.CALLS_WORD] = calls_address
    launch[threads.WORKSPACE_WORD] = workspace_address
    launch[threads.YIELD_WORD] = _get_yield_address()
    if partition_count == 1:
        executor(launch)
    elif run_parallel := find_openmp():
        run_parallel(executor, launch, get_thread_count(), 0)  # a smaller team would stop and restart threads
    else:
        futures = [_workers.submit(executor, launch) for _ in range(partition_count - 1)]
        executor(launch)
        for future in futures:
            if not future.cancel():
                future.result()


@functools.cache
def load_executor() -> Callable[[object], None]:
    """Return the function that each thread runs. Raise `OSError` or `RuntimeError` if no code can be compiled."""
    write = functools.partial(threads.define_executor, name="execute")
    return _EXECUTOR_TYPE(load_module(get_host_target(), "executor", write)("execute"))


@functools.cache
def find_openmp() -> Callable[..., None] | None:
    """Return `GOMP_parallel` of PyTorch's own thread team, which is usually awake already, if it can be reached."""
    library = Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"
    if sys.platform != "linux" or not library.exists():
        return None
    run_parallel = getattr(ctypes.CDLL(str(library)), "GOMP_parallel", None)
    if run_parallel:
        run_parallel.argtypes = [_EXECUTOR_TYPE, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
        run_parallel.restype = None
    return run_parallel


@functools.cache
def _get_yield_address() -> int:
    function = ctypes.CDLL("kernel32").SwitchToThread if sys.platform == "win32" else ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0

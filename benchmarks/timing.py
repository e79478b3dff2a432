"""Time candidates in turn, so that a noisy machine slows them all alike."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

THREAD_COUNT = torch.get_num_threads()
RNNLAB_COMMAND = [sys.executable, "-m", "rnnlab"]


class ProcessResult(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: str


def benchmark_interleaved(candidates, rounds=5, seconds=0.15):
    """Return the median seconds per call of each of `candidates`, which are called for `seconds` in each round."""
    samples = {name: [] for name in candidates}
    for _ in range(rounds):
        for name, function in candidates.items():
            time.sleep(0.02)  # the previous candidate's threads spin for a while
            function()
            deadline = time.perf_counter() + seconds
            while True:
                start = time.perf_counter()
                function()
                samples[name].append(time.perf_counter() - start)
                if time.perf_counter() >= deadline:
                    break
    return {name: statistics.median(times) for name, times in samples.items()}


def bind_thread_count(function, thread_count):
    """Return `function`, run on `thread_count` threads."""

    def run():
        torch.set_num_threads(thread_count)
        function()
        torch.set_num_threads(THREAD_COUNT)

    return function if thread_count == THREAD_COUNT else run


def vary_thread_count(name, function):
    """Return candidates that run `function` on one thread, on half of the threads, and on all."""
    thread_counts = sorted({1, max(1, THREAD_COUNT // 2), THREAD_COUNT})
    return {f"{name}, {count} threads": bind_thread_count(function, count) for count in thread_counts}


def get_best_time(times, prefix):
    """Return the shortest of the `times` whose name starts with `prefix`."""
    return min(seconds for name, seconds in times.items() if name.startswith(prefix))


def compare_with_torch(run_rnnlab, run_torch, **options):
    """Return the seconds of `run_torch`, at its best thread count, and of `run_rnnlab`."""
    times = benchmark_interleaved({"rnnlab": run_rnnlab, **vary_thread_count("torch", run_torch)}, **options)
    return get_best_time(times, "torch"), times["rnnlab"]


def format_comparison(torch_seconds, rnnlab_seconds):
    """Return columns for both times in milliseconds, and their ratio."""
    return f"{torch_seconds * 1e3:10.2f}{rnnlab_seconds * 1e3:10.2f}{torch_seconds / rnnlab_seconds:7.1f}×"


def run_process(command, until=None, **environment):
    """Run `command` to its end, or until the text `until` appears in its log."""
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "output")
        log_path = Path(directory, "log")
        start = time.perf_counter()
        with output_path.open("w") as output_file, log_path.open("w") as log_file:
            argv = list(map(str, command))
            process = psutil.Popen(argv, stdout=output_file, stderr=log_file, env=os.environ | environment)
        peak_bytes = 0
        while process.poll() is None and not (until and until.encode() in log_path.read_bytes()):
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise subprocess.SubprocessError(f"{command} failed:\n{log_path.read_text('utf-8')}")
        if process.returncode is None:
            process.kill()
            process.wait()
        return ProcessResult(seconds, peak_bytes / 1e6, output_path.read_text("utf-8"))


def print_summary(ratios):
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}×, worst {min(ratios):.2f}×")

"""Two processes that train at once: each one's steps per second, as a fraction of one process alone."""

import multiprocessing
import time

from benchmarks.workloads import WORKLOADS, create_rnnlab_step


def measure_rate(step, seconds):
    """Return the steps per second over about `seconds`."""
    start = time.perf_counter()
    step_count = 0
    while time.perf_counter() < start + seconds:
        step()
        step_count += 1
    return step_count / (time.perf_counter() - start)


def run_worker(rank, barrier, workloads, seconds):
    """Time each of `workloads` alone, in turn with the other process, and then together with it."""
    for workload in workloads:
        step = create_rnnlab_step(workload)
        step()
        for active_rank in range(2):
            barrier.wait()
            if rank == active_rank:
                rate_alone = measure_rate(step, seconds)
        barrier.wait()
        print(f"{workload.name:16} process {rank}{measure_rate(step, 2 * seconds) / rate_alone:7.0%}", flush=True)


def main(workloads=(WORKLOADS[0], WORKLOADS[4], WORKLOADS[7]), seconds=0.5):
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(2)
    processes = [context.Process(target=run_worker, args=(rank, barrier, workloads, seconds)) for rank in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()

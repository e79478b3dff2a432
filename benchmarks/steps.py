"""A whole training step, against the faster of tuned PyTorch and jitted JAX."""

import importlib.util

import numpy as np

from benchmarks.peak import measure_peak_flops
from benchmarks.timing import benchmark_interleaved, get_best_time, print_summary, vary_thread_count
from benchmarks.workloads import WORKLOADS, create_rnnlab_step, create_torch_step


def time_workload(workload, **options):
    """Check that all candidates give the same losses, then return the seconds of PyTorch, JAX and rnnlab."""
    torch_steps = {f"torch {layout}": create_torch_step(workload, layout) for layout in workload.torch_layouts}
    candidates = {"rnnlab": create_rnnlab_step(workload)}
    if importlib.util.find_spec("jax"):
        candidates["jax"] = importlib.import_module("benchmarks.jax_peer").create_jax_step(workload)
    losses = [[float(step()) for _ in range(5)] for step in (candidates | torch_steps).values()]
    np.testing.assert_allclose(losses, [losses[0]] * len(losses), rtol=1e-3, err_msg="the losses differ")
    for name, step in torch_steps.items():
        candidates |= vary_thread_count(name, step)
    times = benchmark_interleaved(candidates, **options)
    return get_best_time(times, "torch"), times.get("jax", np.nan), times["rnnlab"]


def main(workloads=WORKLOADS, **options):
    peak_flops = measure_peak_flops(**options)
    print(f"peak {peak_flops / 1e9:.0f} GFLOP/s")
    print(f"{'':16}{'torch ms':>10}{'JAX ms':>10}{'rnnlab ms':>10}{'ratio':>8}{'of peak':>9}")
    ratios = []
    for workload in workloads:
        *peer_times, rnnlab_time = times = time_workload(workload, **options)
        ratios.append(np.nanmin(peer_times) / rnnlab_time)
        columns = "".join(f"{seconds * 1e3:10.2f}" for seconds in times)
        utilization = workload.flop_count / rnnlab_time / peak_flops
        print(f"{workload.name:16}{columns}{ratios[-1]:7.1f}×{utilization:9.0%}", flush=True)
    print_summary(ratios)

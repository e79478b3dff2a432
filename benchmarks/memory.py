"""A process's peak memory over twenty training steps, in MB."""

import sys

from benchmarks.timing import run_process
from benchmarks.workloads import WORKLOADS, create_rnnlab_step, create_torch_step


def measure_peak_megabytes(workload_index, candidate):
    return run_process([sys.executable, "-m", "benchmarks.memory", workload_index, candidate]).peak_megabytes


def run_steps(workload_index, candidate):
    """Take twenty steps with `candidate`: `rnnlab`, or one of the workload's PyTorch layouts."""
    workload = WORKLOADS[int(workload_index)]
    step = create_rnnlab_step(workload) if candidate == "rnnlab" else create_torch_step(workload, candidate)
    for _ in range(20):
        step()


def main():
    print(f"{'':16}{'torch':>8}{'rnnlab':>8}")
    for index, workload in enumerate(WORKLOADS):
        torch_size = min(measure_peak_megabytes(index, layout) for layout in workload.torch_layouts)
        rnnlab_size = measure_peak_megabytes(index, "rnnlab")
        print(f"{workload.name:16}{torch_size:8.0f}{rnnlab_size:8.0f}{rnnlab_size / torch_size:8.2f}×", flush=True)


if __name__ == "__main__":
    run_steps(*sys.argv[1:])

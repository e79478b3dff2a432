"""The fused engine on CUDA: training steps, cells that cuDNN lacks, the first compilation, and whole runs."""

import json
import sys
import tempfile

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence

from benchmarks.timing import RNNLAB_COMMAND, benchmark_interleaved, get_best_time, print_summary, run_process
from benchmarks.workloads import WORKLOADS, TorchModel, create_rnnlab_step, create_torch_step
from rnnlab import cells
from rnnlab.backends.packing import PackedLayout
from rnnlab.backends.registry import get_backend
from rnnlab.nn.stack import StackedCells

DEVICE = torch.device("cuda")
STEPS_PER_SAMPLE = 10
TIMING_OPTIONS = {"rounds": 3, "seconds": 0.03}
WARMUP_STEPS = 3
FIRST_STEP_PROGRAM = """
import time, torch
from benchmarks.workloads import WORKLOADS, create_rnnlab_step
torch.zeros(1, device="cuda")
start = time.perf_counter()
float(create_rnnlab_step(WORKLOADS[2], "cuda", "fused")())
print(time.perf_counter() - start)
"""


@cells.cell(gates=2)
def ugrnn(x, h, state):
    """Stand for a user's cell."""
    update_gate = torch.sigmoid(x[0] + h[0])
    return [update_gate * state[0] + (1 - update_gate) * torch.tanh(x[1] + h[1])]


def time_on_device(functions, call_count=STEPS_PER_SAMPLE):
    """Return the seconds per call of each of `functions`, including the host's time and the device's."""

    def repeat(function):
        def run():
            for _ in range(call_count):
                function()
            torch.cuda.synchronize()

        return run

    times = benchmark_interleaved({name: repeat(function) for name, function in functions.items()}, **TIMING_OPTIONS)
    return {name: seconds / call_count for name, seconds in times.items()}


def create_graphed_torch_step(workload, layout):
    """Return the plain PyTorch step as a CUDA graph. It replays one batch's lengths, which favors it on ragged data."""
    model = TorchModel(workload).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=True)
    inputs, lengths, targets = map(torch.from_numpy, workload.generate_batch())
    inputs = (pack_padded_sequence(inputs, lengths) if layout == "packed" else inputs).to(DEVICE)
    targets = targets.to(DEVICE)
    last_steps = (lengths.to(DEVICE) - 1, torch.arange(len(lengths), device=DEVICE))

    def step():
        optimizer.zero_grad()
        if layout == "padded" and not workload.length:  # `forward` would copy these indices from the host
            logits = model.head(model.layers(model.embed(inputs))[0][last_steps])
        else:
            logits = model(inputs, lengths)
        functional.cross_entropy(logits, targets).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARMUP_STEPS):
            step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()
    graph.step = step  # keeps the tensors that the graph reads alive
    return graph.replay


def compare_steps():
    print(f"{'':16}{'torch ms':>10}{'graph ms':>10}{'rnnlab ms':>10}{'ratio':>8}{'to graph':>9}")
    eager_ratios = []
    graph_ratios = []
    for workload in WORKLOADS:
        steps = {f"eager {layout}": create_torch_step(workload, layout, "cuda") for layout in workload.torch_layouts}
        steps["rnnlab"] = create_rnnlab_step(workload, "cuda", "fused")
        losses = [[float(step()) for _ in range(5)] for step in steps.values()]
        np.testing.assert_allclose(losses, [losses[0]] * len(losses), rtol=5e-3, err_msg="the losses differ")
        steps |= {f"graph {layout}": create_graphed_torch_step(workload, layout) for layout in workload.torch_layouts}
        times = time_on_device(steps)
        eager_time, graph_time, rnnlab_time = (get_best_time(times, name) for name in ("eager", "graph", "rnnlab"))
        eager_ratios.append(eager_time / rnnlab_time)
        graph_ratios.append(graph_time / rnnlab_time)
        columns = "".join(f"{seconds * 1e3:10.3f}" for seconds in (eager_time, graph_time, rnnlab_time))
        print(f"{workload.name:16}{columns}{eager_ratios[-1]:7.1f}×{graph_ratios[-1]:8.1f}×", flush=True)
    print_summary(eager_ratios)
    print_summary(graph_ratios)


def create_layer_pass(cell, engine, hidden_size, batch_size=32, length=100):
    """Return a function that runs one layer forward and backward, without a CUDA graph."""
    layers = StackedCells(cell, hidden_size, hidden_size, device=DEVICE)
    layout = PackedLayout.dense(length, batch_size)
    inputs = torch.randn(layout.token_count, hidden_size, device=DEVICE)
    backend = get_backend(engine, DEVICE)
    return lambda: layers.run_packed(backend, inputs, layout)[0].sum().backward()


def compare_cells():
    print(f"{'':16}{'loop ms':>10}{'fused ms':>10}{'ratio':>8}")
    for cell in (cells.ln_lstm, ugrnn):
        for hidden_size in (128, 256):
            passes = {engine: create_layer_pass(cell, engine, hidden_size) for engine in ("loop", "fused")}
            loop_time, fused_time = time_on_device(passes, call_count=1).values()
            title = f"{cell.name}, {hidden_size}"
            print(
                f"{title:16}{loop_time * 1e3:10.2f}{fused_time * 1e3:10.2f}{loop_time / fused_time:7.1f}×", flush=True
            )


def time_first_step():
    with tempfile.TemporaryDirectory() as directory:
        for title in ("first step, empty cache", "first step, cached"):
            output = run_process([sys.executable, "-c", FIRST_STEP_PROGRAM], TRITON_CACHE_DIR=directory).output
            print(f"{title:26}{float(output):6.1f} s", flush=True)


def compare_runs():
    print(f"{'':20}{'process s':>10}{'run s':>10}{'test loss':>10}")
    for name in ("news", "imdb", "language"):
        for engine in ("native", "fused"):
            with tempfile.TemporaryDirectory() as directory:
                overrides = [f"experiment=textbook/{name}", "trainer.device=cuda", f"model.engine={engine}"]
                process = run_process([*RNNLAB_COMMAND, "train", *overrides, f"out={directory}/run", "--json"])
            result = json.loads(process.output)
            title = f"{name}, {engine}"
            print(
                f"{title:20}{process.seconds:10.1f}{result['seconds']:10.1f}{result['test']['loss']:10.4f}", flush=True
            )


def main():
    if not torch.cuda.is_available():
        print("Skipped: there is no CUDA device.")
        return
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    compare_steps()
    compare_cells()
    time_first_step()
    compare_runs()

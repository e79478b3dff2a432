"""One layer of each cell, forward and backward, against its PyTorch loop and JAX's jitted scan, on random shapes."""

import importlib.util
import math
import random
import statistics
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.cell_peers import STEP_FUNCTIONS, create_jax_pass, create_torch_pass
from benchmarks.timing import benchmark_interleaved, get_best_time, vary_thread_count
from rnnlab.nn import Recurrent


class Shape(NamedTuple):
    length: int
    batch_size: int
    input_size: int
    hidden_size: int


HAS_JAX = importlib.util.find_spec("jax") is not None
SHAPE_BOUNDS = (Shape(20, 8, 16, 32), Shape(200, 128, 256, 384))
WIDE_SHAPE = Shape(100, 64, 256, 256)


def draw_shapes(count, seed=0):
    """Return `count` shapes whose sizes are log-uniform within `SHAPE_BOUNDS`."""
    rng = random.Random(seed)
    log_bounds = [(math.log(low), math.log(high)) for low, high in zip(*SHAPE_BOUNDS, strict=True)]
    return [Shape(*(round(math.exp(rng.uniform(*bounds))) for bounds in log_bounds)) for _ in range(count)]


def create_case(cell, shape):
    """Return one layer of `cell`, its inputs, and the gradient of its outputs."""
    torch.manual_seed(0)
    layers = Recurrent(cell, shape.input_size, shape.hidden_size)
    inputs = torch.randn(shape.length, shape.batch_size, shape.input_size, requires_grad=True)
    return layers, inputs, torch.randn(shape.length, shape.batch_size, shape.hidden_size)


def create_rnnlab_pass(layers, inputs, grad_outputs):
    """Return a function that runs a forward and a backward pass, and returns the gradient of `inputs`."""
    return lambda: torch.autograd.grad(layers(inputs)[0], [inputs, *layers.parameters()], grad_outputs)[0]


def compare_with_peers(cell, shape, uses_jax, **timing_options):
    """Return the speedup over each peer, after checking that it computes the same gradient."""
    case = create_case(cell, shape)
    run_rnnlab = create_rnnlab_pass(*case)
    run_torch = create_torch_pass(*case)
    peers = vary_thread_count("PyTorch", run_torch)
    gradients = {"PyTorch": run_torch()}
    if uses_jax:
        peers["JAX"] = create_jax_pass(*case)
        gradients["JAX"] = peers["JAX"]()
    expected = run_rnnlab().numpy()
    for name, gradient in gradients.items():
        if np.linalg.norm(np.asarray(gradient) - expected) > 1e-2 * np.linalg.norm(expected):
            raise RuntimeError(f"{name} computes another gradient for {cell} at {shape}")
    times = benchmark_interleaved({"rnnlab": run_rnnlab, **peers}, **timing_options)
    return {name: get_best_time(times, name) / times["rnnlab"] for name in gradients}


def compare_cells(first_cell, second_cell, shape, **timing_options):
    """Return the time of `first_cell` divided by that of `second_cell`, both on the fused engine."""
    candidates = {cell: create_rnnlab_pass(*create_case(cell, shape)) for cell in (first_cell, second_cell)}
    times = benchmark_interleaved(candidates, **timing_options)
    return times[first_cell] / times[second_cell]


def print_ratios(title, ratios):
    columns = "".join(f"{ratio:7.2f}" for ratio in ratios)
    print(f"{title:32}{columns}   geometric mean {statistics.geometric_mean(ratios):.2f}×", flush=True)


def main(shapes=None, wide_shape=WIDE_SHAPE, uses_jax=HAS_JAX, rounds=3, seconds=0.04):
    shapes = shapes or draw_shapes(6)
    timing_options = {"rounds": rounds, "seconds": seconds}
    print(f"Columns, as ({', '.join(Shape._fields)}):", *(tuple(shape) for shape in shapes))
    for cell in STEP_FUNCTIONS:
        speedups = [compare_with_peers(cell, shape, uses_jax, **timing_options) for shape in shapes]
        for peer in speedups[0]:
            print_ratios(f"{peer} / rnnlab, {cell}", [speedup[peer] for speedup in speedups])
    print_ratios("ln_lstm / lstm", [compare_cells("ln_lstm", "lstm", shape, **timing_options) for shape in shapes])
    print(f"gru / min_gru at {tuple(wide_shape)}: {compare_cells('gru', 'min_gru', wide_shape, rounds=rounds):.2f}×")

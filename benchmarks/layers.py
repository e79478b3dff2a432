"""rnnlab.nn against torch.nn, forward and backward, on shapes drawn at random."""

import functools
import math
import random

import torch
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

import rnnlab.nn
from benchmarks.timing import compare_with_torch, format_comparison, print_summary

SIZE_RANGES = [(8, 512), (8, 512), (1, 256), (5, 1000)]  # input size, hidden size, batch size, length


def draw_log_uniform(low, high):
    return round(math.exp(random.uniform(math.log(low), math.log(high))))


def run_forward_and_backward(layers, inputs):
    layers.zero_grad()
    outputs = layers(inputs)[0]
    (outputs.data if isinstance(outputs, PackedSequence) else outputs).sum().backward()


def main(shape_count=40, max_multiply_adds=1e10, rounds=3, seconds=0.05):
    """The default `max_multiply_adds`, of a forward pass, keeps the slowest candidate to about a second."""
    print(f"{'cell':5}{'inputs':>7}{'hidden':>7}{'batch':>6}{'length':>7}{'':8}{'torch ms':>10}{'rnnlab ms':>10}")
    ratios = []
    while len(ratios) < shape_count:
        name = random.choice(["RNN", "GRU", "LSTM"])
        layout = random.choice(["ragged", "dense"])
        input_size, hidden_size, batch_size, length = (draw_log_uniform(*bounds) for bounds in SIZE_RANGES)
        if batch_size * length * hidden_size * (input_size + hidden_size) * 4 > max_multiply_adds:
            continue
        inputs = torch.randn(length, batch_size, input_size)
        if layout == "ragged":
            inputs = pack_padded_sequence(inputs, torch.randint(1, length + 1, (batch_size,)), enforce_sorted=False)
        run_rnnlab, run_torch = (
            functools.partial(run_forward_and_backward, getattr(package, name)(input_size, hidden_size), inputs)
            for package in (rnnlab.nn, torch.nn)
        )
        torch_time, rnnlab_time = compare_with_torch(run_rnnlab, run_torch, rounds=rounds, seconds=seconds)
        ratios.append(torch_time / rnnlab_time)
        shape = f"{name:5}{input_size:7}{hidden_size:7}{batch_size:6}{length:7}{layout:>8}"
        print(shape + format_comparison(torch_time, rnnlab_time))
    print_summary(ratios)

"""A user's cell, one sequence at a time, one token at a time, and compiling."""

import functools
import sys
import tempfile

import torch

import rnnlab.nn
from benchmarks.timing import compare_with_torch, format_comparison, run_process
from rnnlab.backends.base import LayerWeights, RecurrentStack
from rnnlab.backends.packing import PackedLayout
from rnnlab.backends.registry import get_backend
from rnnlab.cells import cell

FIRST_CALL_SCRIPT = """
import time, torch, rnnlab.nn
layers = rnnlab.nn.LSTM(8, 8)
start = time.perf_counter()
layers(torch.zeros(5, 2, 8))[0].sum().backward()
print(time.perf_counter() - start)
"""


@cell(gates=2)
def ugrnn(x, h, state):
    update_gate = torch.sigmoid(x[0] + h[0])
    return [update_gate * state[0] + (1 - update_gate) * torch.tanh(x[1] + h[1])]


def print_comparison(title, run_rnnlab, run_torch, **options):
    print(f"{title:44}{format_comparison(*compare_with_torch(run_rnnlab, run_torch, **options))}", flush=True)


def time_user_cell(hidden_size, batch_size, length, **options):
    from_input = torch.nn.Linear(hidden_size, 2 * hidden_size)
    from_state = torch.nn.Linear(hidden_size, 2 * hidden_size)
    inputs = torch.randn(length, batch_size, hidden_size)
    weights = [from_input.weight, from_state.weight, from_input.bias, from_state.bias]

    def run_torch():
        outputs = [torch.zeros(batch_size, hidden_size)]
        for x in from_input(inputs):
            outputs += ugrnn.step(x.chunk(2, 1), from_state(outputs[-1]).chunk(2, 1), outputs[-1:])
        torch.autograd.grad(torch.stack(outputs).sum(), weights)

    def run_rnnlab():
        stack = RecurrentStack(ugrnn, [LayerWeights(*weights)])
        outputs, _ = get_backend("fused").run_recurrent(
            stack, inputs.flatten(0, 1), PackedLayout.dense(length, batch_size)
        )
        torch.autograd.grad(outputs.sum(), weights)

    title = f"UGRNN {hidden_size}, {batch_size} × {length}, forward and backward"
    print_comparison(title, run_rnnlab, run_torch, **options)


def time_generation(cell_name, hidden_size, directory, **options):
    overrides = ["task=language", f"task.path={__file__}", f"model.cell={cell_name}", f"model.hidden={hidden_size}"]
    run = rnnlab.train(*overrides, "trainer.max_steps=1", f"out={directory}/{cell_name}{hidden_size}")
    predictor = rnnlab.load(run.folder)
    embedding = predictor.model.input.embedding
    layer_count = predictor.model.recurrent.layers.num_layers
    layers = getattr(torch.nn, cell_name.upper())(embedding.embedding_dim, hidden_size, layer_count)
    head = torch.nn.Linear(hidden_size, embedding.num_embeddings)

    @torch.inference_mode()
    def run_torch():
        token = torch.ones(1, 1, dtype=torch.int64)
        state = None
        text = ""
        for _ in range(200):
            outputs, state = layers(embedding(token), state)
            token = torch.multinomial(head(outputs[0]).softmax(1), 1)
            text += chr(token.item())

    title = f"generating 200 tokens, {cell_name} {hidden_size}"
    print_comparison(title, lambda: predictor.generate(length=200), run_torch, **options)


def main():
    print(f"{'':44}{'torch ms':>10}{'rnnlab ms':>10}")
    for shape in ((64, 32, 100), (128, 64, 28)):
        time_user_cell(*shape)
    for name in ("GRU", "LSTM"):
        for size in (32, 128, 256, 512):
            inputs = torch.randn(100, 1, size)
            calls = (functools.partial(getattr(package, name)(size, size), inputs) for package in (rnnlab.nn, torch.nn))
            with torch.inference_mode():
                print_comparison(f"{name} {size}, one sequence of 100", *calls)
    with tempfile.TemporaryDirectory() as directory:
        for cell_name, hidden_size in (("gru", 128), ("lstm", 256), ("lstm", 512)):
            time_generation(cell_name, hidden_size, directory)
        for cache_state in ("empty", "filled"):
            output = run_process([sys.executable, "-c", FIRST_CALL_SCRIPT], RNNLAB_CACHE=f"{directory}/cache").output
            print(f"an LSTM's first call, cache {cache_state}: {float(output):.2f} s")

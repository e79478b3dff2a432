"""Compare the layers of `rnnlab.nn` with torch.nn's on random cases."""

import random

import torch
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

import rnnlab.nn
from tests.helpers.recurrent import compute_results

LAYER_KINDS = [("RNN", {}), ("RNN", {"nonlinearity": "relu"}), ("GRU", {}), ("LSTM", {})]


def create_layer_pair(name, *sizes, **options):
    """Return the layers `name` of `rnnlab.nn` and of torch.nn, with equal weights."""
    reference = getattr(torch.nn, name)(*sizes, **options)
    layers = getattr(rnnlab.nn, name)(*sizes, **options)
    layers.load_state_dict(reference.state_dict())
    return layers, reference


def _run_layers(layers, inputs, lengths, state):
    """Return the outputs, the final states and every gradient."""
    inputs, *state = (tensor.to(layers.weight_hh_l0.dtype).detach().requires_grad_() for tensor in (inputs, *state))
    leaves = [inputs, *state, *layers.parameters()]
    if lengths is not None:
        inputs = pack_padded_sequence(inputs, lengths, layers.batch_first, enforce_sorted=False)
    is_lstm = layers.mode == "LSTM"
    hx = None if not state else tuple(state) if is_lstm else state[0]
    outputs, final_state = layers(inputs, hx)
    outputs = outputs.data if isinstance(outputs, PackedSequence) else outputs
    return compute_results([outputs, *(final_state if is_lstm else [final_state])], leaves)


def check_random_case(seed):
    """Compare outputs, final states and every gradient with torch.nn in float64, on a case drawn from `seed`."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    name, options = LAYER_KINDS[seed % 4]
    hidden_size = rng.choice([1, 3, 8, 16, 17, 33, 64, 70, 130, 230 if name != "RNN" else 420])
    input_size = rng.choice([1, 5, 16, 31, 300])
    layer_count = rng.choice([1, 1, 2, 3])
    batch_size, length = rng.choice([(1, 1), (3, 1), (1, 9), (2, 5), (7, 12), (13, 50), (70, 9), (530, 2)])
    flags = {flag: rng.random() < 0.5 for flag in ("bidirectional", "batch_first")}
    layers, reference = create_layer_pair(
        name, input_size, hidden_size, layer_count, bias=rng.random() < 0.8, **flags, **options
    )
    inputs = torch.randn((batch_size, length, input_size) if flags["batch_first"] else (length, batch_size, input_size))
    lengths = rng.choice([None, [rng.randint(1, length) for _ in range(batch_size)]])
    state_shape = (layer_count * (2 if flags["bidirectional"] else 1), batch_size, hidden_size)
    state = rng.choice([[], [torch.randn(state_shape) for _ in range(2 if name == "LSTM" else 1)]])
    # A ReLU input near zero may round to either side, which changes a gradient by that unit's whole contribution.
    tolerance = 1e-2 if options else 2e-5
    actual_results = _run_layers(layers, inputs, lengths, state)
    expected_results = _run_layers(reference.double(), inputs, lengths, state)
    for actual, expected in zip(actual_results, expected_results, strict=True):
        assert actual.shape == expected.shape
        assert (actual - expected).norm() <= tolerance * expected.norm() + 1e-5

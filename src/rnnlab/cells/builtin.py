"""The built-in cells, written with the public `cell` interface."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional, init

from rnnlab.cells.functions import layer_norm
from rnnlab.cells.specification import Projection, Tensors, cell


@cell(gates=1)
def tanh(x: Tensors, h: Tensors, state: Tensors) -> Tensors:
    """Compute one step of torch.nn.RNN (Elman, 1990)."""
    return [torch.tanh(x[0] + h[0])]


@cell(gates=1)
def relu(x: Tensors, h: Tensors, state: Tensors) -> Tensors:
    """Compute one step of torch.nn.RNN with nonlinearity="relu"."""
    return [torch.relu(x[0] + h[0])]


@cell(gates=3)
def gru(x: Tensors, h: Tensors, state: Tensors) -> Tensors:
    """Compute one step of torch.nn.GRU, which applies the reset gate after the product (Cho et al., 2014)."""
    reset_gate = torch.sigmoid(x[0] + h[0])
    update_gate = torch.sigmoid(x[1] + h[1])
    candidate = torch.tanh(x[2] + reset_gate * h[2])
    return [(1 - update_gate) * candidate + update_gate * state[0]]


@cell(gates=4, states=2)
def lstm(x: Tensors, h: Tensors, state: Tensors) -> Tensors:
    """Compute one step of torch.nn.LSTM (Hochreiter and Schmidhuber, 1997; Gers et al., 2000)."""
    input_gate = torch.sigmoid(x[0] + h[0])
    forget_gate = torch.sigmoid(x[1] + h[1])
    candidate = torch.tanh(x[2] + h[2])
    output_gate = torch.sigmoid(x[3] + h[3])
    cell_state = forget_gate * state[1] + input_gate * candidate
    return [output_gate * torch.tanh(cell_state), cell_state]


@cell(gates=2, recurrent_gates=0)
def min_gru(x: Tensors, h: Tensors, state: Tensors) -> Tensors:
    """Compute one step of the minGRU, whose gate reads only the input (Feng et al., 2024, arXiv:2410.01201)."""
    update_gate = torch.sigmoid(x[0])
    return [torch.lerp(state[0], x[1], update_gate)]


@cell(gates=1, recurrent_gates=0, parameters={"recurrent_weight": init.uniform_})
def indrnn(x: Tensors, h: Tensors, state: Tensors, recurrent_weight: Tensor) -> Tensors:
    """Compute one step of the IndRNN (Li et al., 2018, arXiv:1803.04831), with its weight bounded to stay stable."""
    return [torch.relu(x[0] + recurrent_weight.clamp(-1, 1) * state[0])]


@cell(gates=2, products=1)
def mgu(x: Tensors, h: Tensors, state: Tensors, project: Projection) -> Tensors:
    """Compute one step of the minimal gated unit (Zhou et al., 2016, arXiv:1603.09420)."""
    forget_gate = torch.sigmoid(x[0] + h[0])
    candidate = torch.tanh(x[1] + project(forget_gate * state[0]))
    return [torch.lerp(state[0], candidate, forget_gate)]


@cell(
    gates=4,
    states=2,
    parameters={"input_peephole": 0.0, "forget_peephole": 0.0, "output_peephole": 0.0},
    gate_biases=(0, 1, 0, 0),
)
def peephole_lstm(
    x: Tensors, h: Tensors, state: Tensors, input_peephole: Tensor, forget_peephole: Tensor, output_peephole: Tensor
) -> Tensors:
    """Compute one step of the LSTM whose gates read the cell state (Gers and Schmidhuber, 2000)."""
    input_gate = torch.sigmoid(x[0] + h[0] + input_peephole * state[1])
    forget_gate = torch.sigmoid(x[1] + h[1] + forget_peephole * state[1])
    candidate = torch.tanh(x[2] + h[2])
    cell_state = forget_gate * state[1] + input_gate * candidate
    output_gate = torch.sigmoid(x[3] + h[3] + output_peephole * cell_state)
    return [output_gate * torch.tanh(cell_state), cell_state]


@cell(
    gates=4,
    states=2,
    parameters={"cell_gain": 1.0, "cell_bias": 0.0},
    # With a zero candidate bias, zero inputs would keep the state at zero, where the normalization's gradient explodes.
    gate_parameters={"x_gain": 1.0, "h_gain": 1.0, "gate_bias": (0, 1, partial(init.uniform_, a=-0.1, b=0.1), 0)},
)
def ln_lstm(
    x: Tensors,
    h: Tensors,
    state: Tensors,
    cell_gain: Tensor,
    cell_bias: Tensor,
    x_gain: Tensors,
    h_gain: Tensors,
    gate_bias: Tensors,
) -> Tensors:
    """Compute one step of the layer-normalized LSTM (Ba et al., 2016, arXiv:1607.06450)."""
    x = layer_norm(x)
    h = layer_norm(h)
    gates = [gate_bias[k] + x_gain[k] * x[k] + h_gain[k] * h[k] for k in range(4)]
    input_gate = torch.sigmoid(gates[0])
    forget_gate = torch.sigmoid(gates[1])
    candidate = torch.tanh(gates[2])
    output_gate = torch.sigmoid(gates[3])
    cell_state = forget_gate * state[1] + input_gate * candidate
    return [output_gate * torch.tanh(cell_gain * layer_norm(cell_state) + cell_bias), cell_state]


@cell(gates=4, states=4, initial_state=(0, 0, 0, -1e4), gate_biases=(0, 1, 0, 0))
def slstm(x: Tensors, h: Tensors, state: Tensors) -> Tensors:
    """Compute one step of the sLSTM, with one head and a sigmoid forget gate (Beck et al., 2024, arXiv:2405.04517)."""
    log_input = x[0] + h[0]
    log_forget = functional.logsigmoid(x[1] + h[1]) + state[3]
    stabilizer = torch.maximum(log_forget, log_input)
    input_gate = torch.exp(log_input - stabilizer)
    forget_gate = torch.exp(log_forget - stabilizer)
    candidate = torch.tanh(x[2] + h[2])
    output_gate = torch.sigmoid(x[3] + h[3])
    cell_state = forget_gate * state[1] + input_gate * candidate
    normalizer = forget_gate * state[2] + input_gate
    # From `initial_state` the normalizer is at least 1. The bound guards against other states, such as a decoder's.
    return [output_gate * cell_state / normalizer.clamp(min=0.5), cell_state, normalizer, stabilizer]


BUILT_IN = {
    built_in.name: built_in for built_in in (tanh, relu, gru, lstm, min_gru, indrnn, mgu, peephole_lstm, ln_lstm, slstm)
}

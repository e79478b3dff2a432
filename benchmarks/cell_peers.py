"""The built-in cells as a user would write them: a Python loop in PyTorch, and a jitted `scan` in JAX.

Both project the inputs of all steps at once, and use their library's own layer norm and activations.
"""

from types import SimpleNamespace

import torch
from torch.nn import functional

TORCH_OPS = SimpleNamespace(
    split=lambda values, count: values.chunk(count, -1),
    linear=functional.linear,
    sigmoid=torch.sigmoid,
    log_sigmoid=functional.logsigmoid,
    tanh=torch.tanh,
    relu=torch.relu,
    exp=torch.exp,
    maximum=torch.maximum,
    layer_norm=lambda values, gain, bias: functional.layer_norm(values, gain.shape, gain, bias),
)


def step_min_gru(ops, x, state):
    update_gate, candidate = ops.split(x, 2)
    return (state[0] + ops.sigmoid(update_gate) * (candidate - state[0]),)


def step_indrnn(ops, x, state, recurrent_weight):
    return (ops.relu(x + recurrent_weight * state[0]),)


def step_mgu(ops, x, state, gate_weight, candidate_weight, gate_bias, candidate_bias):
    x_gate, x_candidate = ops.split(x, 2)
    forget_gate = ops.sigmoid(x_gate + ops.linear(state[0], gate_weight, gate_bias))
    candidate = ops.tanh(x_candidate + ops.linear(forget_gate * state[0], candidate_weight, candidate_bias))
    return (state[0] + forget_gate * (candidate - state[0]),)


def step_peephole_lstm(ops, x, state, weight, bias, input_peephole, forget_peephole, output_peephole):
    i, f, g, o = ops.split(x + ops.linear(state[0], weight, bias), 4)
    retained = ops.sigmoid(f + forget_peephole * state[1]) * state[1]
    cell_state = retained + ops.sigmoid(i + input_peephole * state[1]) * ops.tanh(g)
    return ops.sigmoid(o + output_peephole * cell_state) * ops.tanh(cell_state), cell_state


def step_ln_lstm(ops, x, state, weight, bias, cell_gain, cell_bias, x_gain, h_gain, gate_bias):
    gates = ops.layer_norm(x, x_gain, gate_bias) + ops.layer_norm(ops.linear(state[0], weight, bias), h_gain, None)
    i, f, g, o = ops.split(gates, 4)
    cell_state = ops.sigmoid(f) * state[1] + ops.sigmoid(i) * ops.tanh(g)
    return ops.sigmoid(o) * ops.tanh(ops.layer_norm(cell_state, cell_gain, cell_bias)), cell_state


def step_slstm(ops, x, state, weight, bias):
    i, f, z, o = ops.split(x + ops.linear(state[0], weight, bias), 4)
    log_forget = ops.log_sigmoid(f) + state[3]
    stabilizer = ops.maximum(log_forget, i)
    input_gate = ops.exp(i - stabilizer)
    forget_gate = ops.exp(log_forget - stabilizer)
    cell_state = forget_gate * state[1] + input_gate * ops.tanh(z)
    normalizer = forget_gate * state[2] + input_gate
    return ops.sigmoid(o) * cell_state / normalizer, cell_state, normalizer, stabilizer


STEP_FUNCTIONS = {
    "min_gru": step_min_gru,
    "indrnn": step_indrnn,
    "mgu": step_mgu,
    "peephole_lstm": step_peephole_lstm,
    "ln_lstm": step_ln_lstm,
    "slstm": step_slstm,
}


def split_weights(layers):
    """Return the weights of the one layer `layers`: the input's, then the arguments of its step function."""
    (weights,) = layers.get_stack().weights
    cell = layers.cell
    tensors = [weights.weight_ih, weights.bias_ih]
    if weights.weight_hh is not None:
        tensors += [*weights.weight_hh.chunk(1 + cell.products), *weights.bias_hh.chunk(1 + cell.products)]
    if weights.cell_parameters is not None:
        row_counts = [1] * len(cell.parameters) + [cell.gates] * len(cell.gate_parameters)
        tensors += [rows.flatten() for rows in weights.cell_parameters.split(row_counts)]
    return [tensor.detach().clone().requires_grad_() for tensor in tensors]


def create_torch_pass(layers, inputs, grad_outputs):
    """Return a function that runs a forward and a backward pass, and returns the gradient of `inputs`."""
    step = STEP_FUNCTIONS[layers.cell.name]
    weight_ih, bias_ih, *step_weights = weights = split_weights(layers)
    initial_state = layers.create_initial_state(inputs.shape[1])[0].unbind()

    def run():
        state = initial_state
        outputs = []
        for x in functional.linear(inputs, weight_ih, bias_ih).unbind():
            state = step(TORCH_OPS, x, state, *step_weights)
            outputs.append(state[0])
        return torch.autograd.grad(torch.stack(outputs), [inputs, *weights], grad_outputs)[0]

    return run


def create_jax_pass(layers, inputs, grad_outputs):
    """Return the function of `create_torch_pass`, jitted by JAX."""
    import jax
    import jax.numpy as jnp

    def layer_norm(values, gain, bias):
        scaled = jax.nn.standardize(values, epsilon=1e-5) * gain
        return scaled if bias is None else scaled + bias

    ops = SimpleNamespace(
        split=lambda values, count: jnp.split(values, count, -1),
        linear=lambda values, weight, bias: values @ weight.T + bias,
        sigmoid=jax.nn.sigmoid,
        log_sigmoid=jax.nn.log_sigmoid,
        tanh=jnp.tanh,
        relu=jax.nn.relu,
        exp=jnp.exp,
        maximum=jnp.maximum,
        layer_norm=layer_norm,
    )
    step = STEP_FUNCTIONS[layers.cell.name]
    initial_state = tuple(map(jnp.array, layers.create_initial_state(inputs.shape[1])[0].numpy()))

    def forward(inputs, weight_ih, bias_ih, *step_weights):
        def scan_step(state, x):
            state = step(ops, x, state, *step_weights)
            return state, state[0]

        return jax.lax.scan(scan_step, initial_state, ops.linear(inputs, weight_ih, bias_ih))[1]

    @jax.jit
    def compute_gradients(grad_outputs, *leaves):
        return jax.vjp(forward, *leaves)[1](grad_outputs)

    arrays = [jnp.array(tensor.detach().numpy()) for tensor in (grad_outputs, inputs, *split_weights(layers))]
    return lambda: jax.block_until_ready(compute_gradients(*arrays))[0]

"""The same training step as one jitted JAX function, with `scan` over time."""

import functools

import jax
import jax.numpy as jnp

from benchmarks.workloads import TorchModel


def apply_cell(cell, x, h, state):
    if cell in ("tanh", "relu"):
        return ((jnp.tanh if cell == "tanh" else jax.nn.relu)(x + h),)
    if cell == "gru":
        x = jnp.split(x, 3, 1)
        h = jnp.split(h, 3, 1)
        update_gate = jax.nn.sigmoid(x[1] + h[1])
        candidate = jnp.tanh(x[2] + jax.nn.sigmoid(x[0] + h[0]) * h[2])
        return ((1 - update_gate) * candidate + update_gate * state[0],)
    input_gate, forget_gate, candidate, output_gate = jnp.split(x + h, 4, 1)
    cell_state = jax.nn.sigmoid(forget_gate) * state[1] + jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
    return jax.nn.sigmoid(output_gate) * jnp.tanh(cell_state), cell_state


def run_direction(workload, weights, suffix, inputs, mask):
    """Return the final state and the outputs of the direction whose weights end in `suffix`."""
    weight_ih, weight_hh, bias_ih, bias_hh = (
        weights[f"layers.{name}_{suffix}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )

    def step(state, step_inputs):
        x, is_active = step_inputs
        new_state = apply_cell(workload.cell, x, state[0] @ weight_hh.T + bias_hh, state)
        if not workload.length:
            new_state = tuple(jnp.where(is_active, new, old) for new, old in zip(new_state, state, strict=True))
        return new_state, new_state[0]

    projected = (weight_ih.T[inputs] if inputs.ndim == 2 else inputs @ weight_ih.T) + bias_ih
    initial_state = (jnp.zeros((workload.batch_size, workload.hidden_size)),) * (2 if workload.cell == "lstm" else 1)
    return jax.lax.scan(step, initial_state, (projected, mask), reverse=suffix.endswith("reverse"))


def compute_loss(workload, weights, inputs, mask, targets):
    features = weights["embedding.weight"][inputs] if workload.embedding_size else inputs
    for layer_index in range(workload.layer_count):
        suffixes = (f"l{layer_index}", f"l{layer_index}_reverse")[: workload.direction_count]
        directions = [run_direction(workload, weights, suffix, features, mask) for suffix in suffixes]
        features = jnp.concatenate([outputs for _, outputs in directions], -1)
    if workload.is_token_level:
        features = features.reshape(-1, features.shape[-1])
    else:
        features = jnp.concatenate([state[0] for state, _ in directions], -1)
    logits = features @ weights["head.weight"].T + weights["head.bias"]
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), targets[:, None], 1).mean()


def create_jax_step(workload):
    """Return a function that takes one step with clipping and Adam, and returns its loss."""

    @functools.partial(jax.jit, donate_argnums=0)
    def update(train_state, *batch):
        weights, exp_avgs, exp_avg_sqs, count = train_state
        loss, grads = jax.value_and_grad(functools.partial(compute_loss, workload))(weights, *batch)
        scale = jnp.minimum(1, 1 / (jnp.sqrt(sum((grad * grad).sum() for grad in grads.values())) + 1e-6))
        exp_avgs = {name: 0.9 * exp_avgs[name] + 0.1 * scale * grad for name, grad in grads.items()}
        exp_avg_sqs = {name: 0.999 * exp_avg_sqs[name] + 0.001 * (scale * grad) ** 2 for name, grad in grads.items()}
        denominators = {name: jnp.sqrt(value / (1 - 0.999**count)) + 1e-8 for name, value in exp_avg_sqs.items()}
        weights = {
            name: weights[name] - 0.001 * exp_avgs[name] / (1 - 0.9**count) / denominators[name] for name in grads
        }
        return (weights, exp_avgs, exp_avg_sqs, count + 1), loss

    weights = {name: jnp.array(weight.numpy()) for name, weight in TorchModel(workload).state_dict().items()}
    train_state = (weights, jax.tree.map(jnp.zeros_like, weights), jax.tree.map(jnp.zeros_like, weights), jnp.ones(()))
    inputs, lengths, targets = map(jnp.asarray, workload.generate_batch())
    mask = (jnp.arange(len(inputs))[:, None] < lengths)[..., None]

    def step():
        nonlocal train_state
        train_state, loss = update(train_state, inputs, mask, targets)
        return loss.block_until_ready()

    return step

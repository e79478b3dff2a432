"""Gradient clipping and the parameter update. Each rule is written once, and runs on tensors or as a kernel.

torch.optim isn't used on a CPU: constructing its first optimizer takes over a second.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from rnnlab.config.schema import TrainerConfig

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8
SGD_MOMENTUM = 0.9
_UNLIMITED = 1e30


class UpdateScalars(NamedTuple):
    """The scalars of one update, apart from the gradient's norm."""

    lr: float
    max_grad_norm: float
    max_grad_value: float
    l2_coefficient: float  # weight decay that is added to the gradient
    decay_factor: float  # decoupled weight decay
    exp_avg_scale: float  # Adam's bias corrections
    exp_avg_sq_scale: float


class UpdateState(NamedTuple):
    """A parameter and its optimizer state, all of one shape. SGD keeps its momentum in `exp_avg`."""

    weight: Tensor
    exp_avg: Tensor
    exp_avg_sq: Tensor


def _clip_and_regularize(weight: Tensor, grad: Tensor, grad_norm: Tensor, scalars: UpdateScalars) -> Tensor:
    grad = grad * (scalars.max_grad_norm / torch.clamp(grad_norm + 1e-6, min=scalars.max_grad_norm))
    return torch.clamp(grad, -scalars.max_grad_value, scalars.max_grad_value) + scalars.l2_coefficient * weight


def apply_adam(state: UpdateState, grad: Tensor, grad_norm: Tensor, scalars: UpdateScalars) -> UpdateState:
    """Return `state` after one Adam or AdamW step on `grad`. `grad_norm` is the norm of all gradients."""
    grad = _clip_and_regularize(state.weight, grad, grad_norm, scalars)
    exp_avg = torch.lerp(state.exp_avg, grad, 1 - ADAM_BETAS[0])
    exp_avg_sq = torch.lerp(state.exp_avg_sq, grad * grad, 1 - ADAM_BETAS[1])
    denominator = torch.sqrt(exp_avg_sq * scalars.exp_avg_sq_scale) + ADAM_EPSILON
    update = exp_avg * (scalars.lr * scalars.exp_avg_scale) / denominator
    return UpdateState(state.weight * scalars.decay_factor - update, exp_avg, exp_avg_sq)


def apply_sgd(state: UpdateState, grad: Tensor, grad_norm: Tensor, scalars: UpdateScalars) -> UpdateState:
    """Return `state` after one step of SGD with momentum on `grad`. `grad_norm` is the norm of all gradients."""
    momentum = SGD_MOMENTUM * state.exp_avg + _clip_and_regularize(state.weight, grad, grad_norm, scalars)
    return UpdateState(state.weight - scalars.lr * momentum, momentum, state.exp_avg_sq)


class Optimizer:
    """Adam, AdamW or SGD on any device. Frozen parameters are skipped; a sparse gradient updates only its rows."""

    def __init__(self, named_parameters: Iterable[tuple[str, Tensor]], config: TrainerConfig) -> None:
        self.config = config
        self.rule = apply_sgd if config.optimizer == "sgd" else apply_adam
        self._parameters = dict(named_parameters)
        self._stored_states: dict[str, UpdateState] = {}  # of each parameter that has been trainable
        self._set_states(self._get_trainable_names())

    def refresh_states(self) -> bool:
        """Make `states` those of the parameters that require a gradient now. Return whether that changed them."""
        names = self._get_trainable_names()
        has_changed = names != list(self.states)
        if has_changed:
            self._set_states(names)
        return has_changed

    def step(self, lr: float, step: int) -> float | Tensor:
        """Apply and clear the gradients, and return their norm before clipping. `step` counts from 1."""
        self.refresh_states()
        grads = [_pop_gradient(state.weight) for state in self.states.values()]
        with torch.no_grad():
            return self._update(grads, lr, step)

    def get_scalars(self, lr: float, step: int) -> UpdateScalars:
        """Return the scalars of update number `step`, which counts from 1."""
        config = self.config
        limit = config.clip or _UNLIMITED
        is_decoupled = config.optimizer == "adamw"
        return UpdateScalars(
            lr=lr,
            max_grad_norm=limit if config.clip_by == "norm" else _UNLIMITED,
            max_grad_value=limit if config.clip_by == "value" else _UNLIMITED,
            l2_coefficient=0.0 if is_decoupled else config.weight_decay,
            decay_factor=1 - lr * config.weight_decay if is_decoupled else 1.0,
            exp_avg_scale=1 / (1 - ADAM_BETAS[0] ** step),
            exp_avg_sq_scale=1 / (1 - ADAM_BETAS[1] ** step),
        )

    def state_dict(self) -> dict[str, Tensor]:
        """Return the state tensors, not copies, as `exp_avg/<parameter name>` and `exp_avg_sq/<parameter name>`."""
        tensors = {}
        for name, state in self._stored_states.items():
            tensors[f"exp_avg/{name}"] = state.exp_avg
            tensors[f"exp_avg_sq/{name}"] = state.exp_avg_sq
        return tensors

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        """Copy `tensors`, named as by `state_dict`, into the state. Other keys are ignored."""
        self._create_states(name for name in self._parameters if f"exp_avg/{name}" in tensors)
        for key, tensor in self.state_dict().items():
            if tensors[key].shape != tensor.shape:
                raise ValueError(f"{key}: expected shape {tuple(tensor.shape)}, got {tuple(tensors[key].shape)}")
            tensor.copy_(tensors[key])

    def _get_trainable_names(self) -> list[str]:
        return [name for name, parameter in self._parameters.items() if parameter.requires_grad]

    def _create_states(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._stored_states:
                weight = self._parameters[name]
                self._stored_states[name] = UpdateState(weight, torch.zeros_like(weight), torch.zeros_like(weight))

    def _set_states(self, names: list[str]) -> None:
        """Update only the parameters `names` from now on. A subclass extends this to rebuild what depends on them."""
        self._create_states(names)
        self.states = {name: self._stored_states[name] for name in names}

    def _update(self, grads: list[Tensor], lr: float, step: int) -> float | Tensor:
        """Apply `grads`, one for each of `states`, and return their norm."""
        scalars = self.get_scalars(lr, step)
        values = [grad.values() if grad.is_sparse else grad for grad in grads]
        flat_grad = _flatten(values)
        grad_norm: Tensor = torch.linalg.vector_norm(flat_grad)
        if not any(grad.is_sparse for grad in grads):
            self._update_dense(flat_grad, grad_norm, scalars)
            return grad_norm
        for state, grad, value in zip(self.states.values(), grads, values, strict=True):
            rows = grad.indices()[0] if grad.is_sparse else ...
            updated = self.rule(UpdateState(*(tensor[rows] for tensor in state)), value, grad_norm, scalars)
            for tensor, new_values in zip(state, updated, strict=True):
                tensor[rows] = new_values
        return grad_norm

    def _update_dense(self, flat_grad: Tensor, grad_norm: Tensor, scalars: UpdateScalars) -> None:
        """Update all parameters as one vector, so that a GPU gets few launches."""
        fields = list(zip(*self.states.values(), strict=True))
        updated = self.rule(UpdateState(*map(_flatten, fields)), flat_grad, grad_norm, scalars)
        for tensors, flat in zip(fields, updated, strict=True):
            pieces = flat.split([tensor.numel() for tensor in tensors])
            views = [piece.view_as(tensor) for piece, tensor in zip(pieces, tensors, strict=True)]
            torch._foreach_copy_(list(tensors), views)


def _flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def _pop_gradient(parameter: Tensor) -> Tensor:
    grad = parameter.grad
    parameter.grad = None
    if grad is None:
        return torch.zeros_like(parameter)
    return grad.coalesce() if grad.is_sparse else grad.contiguous()

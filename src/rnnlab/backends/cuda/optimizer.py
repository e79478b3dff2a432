"""Clipping and the update by torch's fused optimizers, with every scalar that changes on the device."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from rnnlab.backends.optimizer import ADAM_BETAS, ADAM_EPSILON, SGD_MOMENTUM, Optimizer

_ALIGNMENT = 4  # floats; the fused kernels vectorize their loads only at this alignment


class FusedOptimizer(Optimizer):
    """Keeps all gradients in `flat_grad`, so that their norm and their all-reduce take one call each.

    It calls torch.optim's functions, because constructing one of its classes imports TorchDynamo, which takes seconds.
    """

    def _set_states(self, names: list[str]) -> None:
        super()._set_states(names)
        self.weights = [state.weight for state in self.states.values()]
        sizes = [weight.numel() for weight in self.weights]
        slot_sizes = [size + -size % _ALIGNMENT for size in sizes]
        self.flat_grad = self.weights[0].new_zeros(sum(slot_sizes))
        slots = self.flat_grad.split(slot_sizes)
        self._grads = [slot[: weight.numel()].view_as(weight) for slot, weight in zip(slots, self.weights, strict=True)]
        self._zeros = self.flat_grad.new_zeros(_ALIGNMENT)
        self._lr = self.flat_grad.new_zeros(())
        self._step_counts = self.flat_grad.new_zeros(len(self.weights))

    def store_gradients(self, grads: Sequence[Tensor]) -> None:
        """Copy `grads`, one for each of `weights`, into `flat_grad`."""
        pieces = []
        for grad in grads:
            pieces.append(grad.reshape(-1))
            if padding := -grad.numel() % _ALIGNMENT:
                pieces.append(self._zeros[:padding])
        torch.cat(pieces, out=self.flat_grad)

    def set_scalars(self, lr: float, step: int) -> None:
        """Set the learning rate and the number, from 1, of the next update."""
        self._lr.fill_(lr)
        self._step_counts.fill_(step - 1)

    @torch.no_grad()
    def apply_gradients(self) -> Tensor:
        """Update the weights from `flat_grad`, and return its norm before clipping. A graph can capture this."""
        config = self.config
        grad_norm: Tensor = torch.linalg.vector_norm(self.flat_grad)
        if config.clip and config.clip_by == "norm":
            self.flat_grad.div_(((grad_norm + 1e-6) / config.clip).clamp_(min=1))
        elif config.clip:
            self.flat_grad.clamp_(-config.clip, config.clip)
        exp_avgs = [state.exp_avg for state in self.states.values()]
        if config.optimizer == "sgd":
            sgd(
                self.weights,
                self._grads,
                list(exp_avgs),
                fused=True,
                lr=self._lr,
                weight_decay=config.weight_decay,
                momentum=SGD_MOMENTUM,
                dampening=0,
                nesterov=False,
                maximize=False,
            )
        else:
            adam(
                self.weights,
                self._grads,
                exp_avgs,
                exp_avg_sqs=[state.exp_avg_sq for state in self.states.values()],
                max_exp_avg_sqs=[],
                state_steps=list(self._step_counts.unbind()),
                fused=True,
                lr=self._lr,
                weight_decay=config.weight_decay,
                decoupled_weight_decay=config.optimizer == "adamw",
                beta1=ADAM_BETAS[0],
                beta2=ADAM_BETAS[1],
                eps=ADAM_EPSILON,
                amsgrad=False,
                maximize=False,
            )
        return grad_norm

    def _update(self, grads: list[Tensor], lr: float, step: int) -> Tensor:
        self.store_gradients(grads)
        self.set_scalars(lr, step)
        return self.apply_gradients()

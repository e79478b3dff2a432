"""Modules that run on the model's backend."""

import torch
from torch import Tensor

from rnnlab.backends.base import Backend
from rnnlab.backends.reference import ReferenceBackend


class BackendModule(torch.nn.Module):
    """A module whose operations go through `backend`. Until `prepare_model`, that is the reference."""

    backend: Backend = ReferenceBackend()

    def set_backend(self, backend: Backend) -> None:
        """Use `backend` from now on. The module is already on its device."""
        self.backend = backend


def prepare_model(model: torch.nn.Module, device: torch.device, backend: Backend) -> None:
    """Move `model` to `device`, and run all its modules on `backend`."""
    model.to(device)
    for module in model.modules():
        if isinstance(module, BackendModule):
            module.set_backend(backend)


class Linear(BackendModule, torch.nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return self.backend.linear(input, self.weight, self.bias)


class Dropout(BackendModule):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, input: Tensor) -> Tensor:
        return self.backend.dropout(input, self.rate) if self.training and self.rate else input

"""The registered backends, and the choice of a device and a backend."""

import functools
import logging
import os
import pkgutil

import torch

from rnnlab import cells
from rnnlab.backends.base import Backend
from rnnlab.cells.dropout import add_dropout_mask
from rnnlab.cells.registry import load_cell
from rnnlab.config.schema import Config, ModelConfig
from rnnlab.errors import InputError

# (`model.engine`, device type or None for any) -> the class, which is imported on first use
BACKENDS: dict[tuple[str, str | None], str] = {
    ("fused", "cpu"): "rnnlab.backends.cpu.backend:CpuBackend",
    ("fused", "cuda"): "rnnlab.backends.cuda.backend:CudaBackend",
    ("native", None): "rnnlab.backends.torch_native:NativeBackend",
    ("loop", None): "rnnlab.backends.reference:ReferenceBackend",
}

_CPU = torch.device("cpu")

logger = logging.getLogger(__name__)


@functools.cache
def get_backend(name: str, device: torch.device = _CPU) -> Backend:
    """Return the backend that is registered as `name` for `device`."""
    class_path = BACKENDS.get((name, device.type)) or BACKENDS.get((name, None))
    if class_path is None:
        raise InputError(f"model.engine={name} can't be used with trainer.device={device}. Use model.engine=auto.")
    backend: Backend = pkgutil.resolve_name(class_path)()
    return backend


def select_device(config: Config) -> torch.device:
    """Return the device that `trainer.device` names, or raise an `InputError` if it is absent."""
    name = config.trainer.device
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and config.model.engine != "fused" else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    device = torch.device(name)
    lacks_cuda = device.type == "cuda" and device.index >= torch.cuda.device_count()
    lacks_mps = device.type == "mps" and not torch.backends.mps.is_available()
    if lacks_cuda or lacks_mps:
        raise InputError(f"There is no {name} device here. Use trainer.device=auto or trainer.device=cpu.")
    return device


def select_backend(config: ModelConfig, device: torch.device) -> Backend:
    """Return the backend that `config.engine` names or, for `auto`, the fastest that supports the model."""
    cell = load_cell(config.cell, config.hidden)
    if config.recurrent_dropout:
        cell = add_dropout_mask(cell)
    if config.engine != "auto":
        backend = get_backend(config.engine, device)
        if reason := backend.get_unsupported_reason(cell):
            raise InputError(f"model.engine={backend.name} can't be used: {reason}. Use model.engine=auto.")
        return backend

    native = get_backend("native")
    fallback = get_backend("loop") if native.get_unsupported_reason(cell) else native
    if device.type != "cpu":
        return fallback
    fused = get_backend("fused", device)
    if reason := fused.get_unsupported_reason(cell):
        logger.warning(f"Using the {fallback.name} engine, because {reason}.")
        return fallback
    return fused


def select_cpu_backend() -> Backend:
    """Return the backend for work on the CPU beside the model: the kernels, or torch if they can't be compiled."""
    fused = get_backend("fused")
    return get_backend("loop") if fused.get_unsupported_reason(cells.tanh) else fused

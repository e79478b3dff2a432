"""The precision of the matrix products around the recurrence."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Protocol, cast

import torch


class _Settings(Protocol):
    fp32_precision: str


def use_cudnn_precision() -> AbstractContextManager[None]:
    """Let cuBLAS use TF32 if cuDNN's recurrent layers may, as they do by default."""
    allows_tf32 = _get_cudnn_settings().fp32_precision == "tf32"
    return _set_precision(torch.backends.cuda.matmul, "tf32") if allows_tf32 else nullcontext()


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Compute every product in full float32."""
    with _set_precision(_get_cudnn_settings(), "ieee"), _set_precision(torch.backends.cuda.matmul, "ieee"):
        yield


def _get_cudnn_settings() -> _Settings:
    return cast(_Settings, torch.backends.cudnn.rnn)


@contextmanager
def _set_precision(settings: _Settings, precision: str) -> Iterator[None]:
    previous = settings.fp32_precision
    settings.fp32_precision = precision
    try:
        yield
    finally:
        settings.fp32_precision = previous

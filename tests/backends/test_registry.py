"""The choice of a backend."""

import pytest
import torch

from rnnlab import InputError
from rnnlab.backends.registry import get_backend, select_backend, select_cpu_backend
from rnnlab.config.schema import ModelConfig

CPU = torch.device("cpu")


@pytest.fixture
def unavailable_kernels(monkeypatch):
    monkeypatch.setattr(type(get_backend("fused")), "get_unsupported_reason", lambda *arguments: "there is no compiler")


@pytest.mark.parametrize(
    ("options", "device", "expected"),
    [
        ({"cell": "gru"}, "cpu", "fused"),
        ({"cell": "gru", "engine": "loop"}, "cpu", "loop"),
        ({"cell": "gru"}, "mps", "native"),
        ({"cell": "mgu"}, "mps", "loop"),
        ({"cell": "gru", "recurrent_dropout": 0.1}, "mps", "loop"),
    ],
)
def test_selection(options, device, expected):
    assert select_backend(ModelConfig(**options), torch.device(device)).name == expected


@pytest.mark.parametrize(
    ("options", "device"),
    [({"engine": "fused"}, "mps"), ({"engine": "native", "cell": "gru", "recurrent_dropout": 0.1}, "cpu")],
)
def test_explicit_engine_is_never_replaced(options, device):
    with pytest.raises(InputError, match=f"model.engine={options['engine']} can't be used"):
        select_backend(ModelConfig(**options), torch.device(device))


def test_auto_falls_back_and_logs_the_reason(unavailable_kernels, caplog):
    assert select_backend(ModelConfig(cell="lstm"), CPU).name == "native"
    assert select_backend(ModelConfig(cell="slstm"), CPU).name == "loop"
    assert "Using the native engine, because there is no compiler." in caplog.text


def test_cpu_backend_falls_back_to_torch(unavailable_kernels):
    assert select_cpu_backend().name == "loop"

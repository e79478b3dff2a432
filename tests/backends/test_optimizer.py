"""The optimizer, on tensors and on kernels."""

import functools

import pytest
import torch
from torch.nn import functional

from rnnlab.backends.cpu.optimizer import CpuOptimizer
from rnnlab.backends.cuda.optimizer import FusedOptimizer
from rnnlab.backends.optimizer import Optimizer
from rnnlab.config.schema import TrainerConfig

TORCH_OPTIMIZERS = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "sgd": functools.partial(torch.optim.SGD, momentum=0.9),
}

parametrize_optimizer_class = pytest.mark.parametrize("optimizer_class", [Optimizer, CpuOptimizer])


@parametrize_optimizer_class
@pytest.mark.parametrize("clip_by", ["norm", "value"])
@pytest.mark.parametrize("name", TORCH_OPTIMIZERS)
def test_updates_match_torch(name, clip_by, optimizer_class):
    torch.manual_seed(0)
    actual = [torch.randn(shape, requires_grad=True) for shape in ((3,), (170, 201), (1,))]
    expected = [parameter.detach().clone().requires_grad_() for parameter in actual]
    config = TrainerConfig(optimizer=name, weight_decay=0.1, clip=0.5, clip_by=clip_by)
    optimizer = optimizer_class(zip("abc", actual, strict=True), config)
    reference = TORCH_OPTIMIZERS[name](expected, lr=0.01, weight_decay=0.1)
    for step in range(1, 6):
        for parameter, reference_parameter in zip(actual, expected, strict=True):
            parameter.grad = torch.randn_like(parameter)
            reference_parameter.grad = parameter.grad.clone()
        grad_norm = torch.cat([parameter.grad.flatten() for parameter in expected]).norm().item()
        getattr(torch.nn.utils, f"clip_grad_{clip_by}_")(expected, 0.5)
        reference.step()
        assert float(optimizer.step(0.01, step)) == pytest.approx(grad_norm, rel=1e-4)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_sparse_gradient_updates_only_its_rows():
    tables = [torch.ones(50, 21, requires_grad=True) for _ in range(2)]
    for table, optimizer_class in zip(tables, (CpuOptimizer, Optimizer), strict=True):
        optimizer = optimizer_class([("table", table)], TrainerConfig())
        for step, ids in enumerate(([3, 7, 7], [7, 49]), 1):
            functional.embedding(torch.tensor(ids), table, sparse=True).square().sum().backward()
            optimizer.step(0.1, step)
    torch.testing.assert_close(*tables)
    assert (tables[0] != 1).any(1).nonzero().flatten().tolist() == [3, 7, 49]


@parametrize_optimizer_class
@pytest.mark.parametrize("name", TORCH_OPTIMIZERS)
def test_frozen_parameter_is_not_decayed(name, optimizer_class):
    parameters = {"frozen": torch.ones(5), "trained": torch.ones(5, requires_grad=True)}
    optimizer = optimizer_class(parameters.items(), TrainerConfig(optimizer=name, weight_decay=0.5))
    optimizer.step(0.1, 1)
    assert (parameters["frozen"] == 1).all()
    assert (parameters["trained"] < 1).all()


@parametrize_optimizer_class
def test_state_is_restored_by_name_in_any_parameter_order(optimizer_class):
    parameters = [(name, torch.ones(4, requires_grad=True)) for name in "ab"]
    optimizer = optimizer_class(parameters, TrainerConfig())
    parameters[0][1].grad = torch.ones(4)
    optimizer.step(0.1, 1)
    restored = optimizer_class(reversed(parameters), TrainerConfig())
    restored.load_state_dict(optimizer.state_dict())
    assert restored.states["a"].exp_avg.all()
    assert not restored.states["b"].exp_avg.any()


@pytest.mark.parametrize("optimizer_class", [Optimizer, CpuOptimizer, FusedOptimizer])
@pytest.mark.parametrize("name", TORCH_OPTIMIZERS)
def test_only_parameters_that_now_require_a_gradient_are_updated(name, optimizer_class):
    parameters = {"first": torch.ones(5, requires_grad=True), "second": torch.ones(3)}
    optimizer = optimizer_class(parameters.items(), TrainerConfig(optimizer=name, weight_decay=0.5))
    for step, trained_name in enumerate(("first", "second", "first"), 1):
        previous_values = {key: parameter.clone() for key, parameter in parameters.items()}
        for key, parameter in parameters.items():
            parameter.requires_grad_(key == trained_name)
        parameters[trained_name].sum().backward()
        optimizer.step(0.1, step)
        assert [key for key in parameters if not torch.equal(parameters[key], previous_values[key])] == [trained_name]
    restored = optimizer_class(parameters.items(), TrainerConfig(optimizer=name))
    restored.load_state_dict(optimizer.state_dict())
    torch.testing.assert_close(restored.state_dict(), optimizer.state_dict())

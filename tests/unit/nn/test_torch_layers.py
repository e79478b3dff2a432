"""The RNN, GRU and LSTM of `rnnlab.nn` against torch.nn's."""

import pytest
import torch
from torch.nn.utils.rnn import PackedSequence

import rnnlab.nn
from tests.helpers.torch_layers import LAYER_KINDS, check_random_case, create_layer_pair


@pytest.mark.parametrize("seed", range(60))
def test_random_case_matches_torch(seed):
    check_random_case(seed)


@pytest.mark.parametrize(("name", "options"), LAYER_KINDS)
def test_runs_on_the_kernels_and_takes_unbatched_input(name, options, monkeypatch):
    layers, reference = create_layer_pair(name, 3, 5, 2, batch_first=True, **options)
    x = torch.randn(7, 3)
    h = torch.randn(2, 5)
    state = (h, h + 1) if name == "LSTM" else h
    expected = reference(x, state)
    monkeypatch.delattr(type(reference), "forward")
    torch.testing.assert_close(layers(x, state), expected)
    with torch.inference_mode():
        torch.testing.assert_close(layers(x, state), expected)


@pytest.mark.parametrize(
    "arguments",
    [
        (torch.zeros(4, 2, 9),),
        (torch.zeros(4),),
        (torch.zeros(0, 2, 3),),
        (torch.zeros(4, 2, 3).double(),),
        (torch.zeros(4, 2, 3).long(),),
        (torch.zeros(4, 2, 3), torch.zeros(1, 3, 5)),
        (torch.zeros(4, 2, 3), torch.zeros(2, 5)),
        (PackedSequence(torch.zeros(3, 3), torch.tensor([2, 2])),),
    ],
)
def test_wrong_inputs_raise_as_torch_does(arguments):
    layers, reference = create_layer_pair("GRU", 3, 5)
    with pytest.raises(Exception) as expected:
        reference(*arguments)
    with pytest.raises(expected.type):
        layers(*arguments)


def test_a_weight_of_the_wrong_shape_is_refused():
    layers = rnnlab.nn.GRU(3, 5)
    layers.weight_ih_l0.data = torch.zeros(15, 2)
    with pytest.raises(RuntimeError, match=r"size|shape"):
        layers(torch.zeros(4, 2, 3))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_other_types_and_projections_run_natively():
    x = torch.randn(4, 2, 3)
    layers, reference = create_layer_pair("LSTM", 3, 5, proj_size=2)
    torch.testing.assert_close(layers(x), reference(x))
    layers, reference = create_layer_pair("GRU", 3, 5, dtype=torch.float64)
    torch.testing.assert_close(layers(x.double()), reference(x.double()))


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_large_inputs_saturate_and_nan_stays_in_its_row(name):
    layers, reference = create_layer_pair(name, 1, 20)
    x = torch.tensor([[1e30, -1e30, 1e4, float("nan"), 0]] * 3)[..., None]
    torch.testing.assert_close(layers(x)[0], reference(x)[0], equal_nan=True)


def test_floating_point_flags_are_restored():
    rnnlab.nn.LSTM(64, 64)(torch.randn(30, 64, 64))[0].sum().backward()
    assert (torch.full((1_000_000,), 1e-30) * 1e-10).min() > 0


def test_in_place_weight_update_takes_effect():
    layers, reference = create_layer_pair("LSTM", 3, 5)
    x = torch.randn(9, 2, 3)
    layers(x)
    for module in (layers, reference):
        module.weight_hh_l0.data.mul_(3)
    torch.testing.assert_close(layers(x), reference(x))


def test_dropout_is_seeded_and_its_gradient_uses_the_same_mask():
    layers = rnnlab.nn.GRU(3, 40, 3, dropout=0.4)
    x = torch.randn(6, 5, 3, requires_grad=True)

    def compute_gradient(seed, **options):
        torch.manual_seed(seed)
        return torch.autograd.grad(layers(x)[0].square().sum(), x, **options)[0]

    torch.testing.assert_close(
        compute_gradient(0), compute_gradient(0, create_graph=True)
    )  # the second is autograd's own
    assert not torch.allclose(compute_gradient(0), compute_gradient(1))
    layers.eval()
    assert torch.equal(compute_gradient(0), compute_gradient(1))


def test_second_derivatives_and_function_transforms():
    x = torch.randn(4, 2, 3, requires_grad=True)
    results = []
    for layers in create_layer_pair("GRU", 3, 5):
        (gradient,) = torch.autograd.grad(layers(x)[0].sum(), x, create_graph=True)
        by_transform = torch.func.grad(lambda x, layers=layers: layers(x)[0].sum())(x)
        results.append((torch.autograd.grad(gradient.square().sum(), layers.weight_hh_l0), by_transform))
    torch.testing.assert_close(*results)

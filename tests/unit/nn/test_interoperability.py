"""The layers of `rnnlab.nn` with PyTorch's transforms, tracers and serialization."""

import copy
import pickle

import pytest
import torch

import rnnlab.nn

FACTORIES = {
    "GRU": lambda: rnnlab.nn.GRU(3, 5),
    "LSTM": lambda: rnnlab.nn.LSTM(3, 5, 2),
    "Recurrent": lambda: rnnlab.nn.Recurrent("peephole_lstm", 3, 5),
}


class Wrapper(torch.nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = layers

    def forward(self, inputs):
        outputs, _ = self.layers(inputs)
        return outputs.sum(2)


@pytest.fixture(params=FACTORIES)
def layers(request):
    return FACTORIES[request.param]()


@pytest.fixture
def inputs():
    return torch.randn(4, 2, 3)


def test_final_state_detaches_in_place(layers, inputs):
    _, state = layers(inputs)
    for tensor in state if isinstance(state, tuple) else [state]:
        assert not tensor.detach_().requires_grad


def test_vectorized_jacobian(layers, inputs):
    actual, expected = (
        torch.autograd.functional.jacobian(Wrapper(layers), inputs, vectorize=vectorize) for vectorize in (True, False)
    )
    torch.testing.assert_close(actual, expected)


def test_function_transforms_around_frozen_layers(layers, inputs):
    model = Wrapper(layers).requires_grad_(False)
    gradient = torch.func.grad(lambda scale: (model(inputs) * scale).sum())(torch.ones(4, 2))
    torch.testing.assert_close(gradient, model(inputs))
    torch.testing.assert_close(torch.func.vmap(lambda scale: model(inputs) * scale)(torch.ones(3))[1], gradient)


def test_symbolic_trace(layers, inputs):
    torch.testing.assert_close(torch.fx.symbolic_trace(Wrapper(layers))(inputs), Wrapper(layers)(inputs))


def test_copy_and_pickle(layers, inputs):
    for duplicate in (copy.deepcopy(layers), pickle.loads(pickle.dumps(layers))):
        torch.testing.assert_close(duplicate(inputs), layers(inputs))


@pytest.mark.parametrize("weights_only", [True, False])
def test_torch_load_of_a_whole_module(layers, inputs, weights_only):
    expected = layers(inputs)
    torch.save(layers, "layers.pt")
    torch.testing.assert_close(torch.load("layers.pt", weights_only=weights_only)(inputs), expected)


@pytest.mark.filterwarnings("ignore")  # torch deprecates its quantization
def test_conversion_allows_dynamic_quantization(inputs):
    model = Wrapper(rnnlab.nn.LSTM(3, 5))
    quantized = torch.ao.quantization.quantize_dynamic(rnnlab.nn.convert_to_torch(model))
    assert isinstance(quantized.layers, torch.ao.nn.quantized.dynamic.LSTM)
    assert type(model.layers) is rnnlab.nn.LSTM
    torch.testing.assert_close(quantized(inputs), model(inputs), atol=0.05, rtol=0)

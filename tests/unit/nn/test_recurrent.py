"""`rnnlab.nn.Recurrent`."""

import pytest
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from rnnlab import InputError, cells
from rnnlab.nn import Recurrent
from tests.helpers.recurrent import assert_relative_close, compute_results


@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_is_a_drop_in_replacement_for_torch(name):
    arguments = (3, 5, 2, True, True, 0.0, True)
    torch.manual_seed(0)
    actual = Recurrent(name, *arguments)
    torch.manual_seed(0)
    expected = getattr(torch.nn, name.upper())(*arguments)
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())
    inputs = torch.randn(2, 7, 3)
    state = expected(inputs)[1]
    torch.testing.assert_close(actual(inputs, state), expected(inputs, state))


@pytest.mark.parametrize("name", ["min_gru", "mgu", "ln_lstm", "slstm"])
def test_packed_batch_equals_unbatched_sequences(name):
    torch.manual_seed(0)
    layers = Recurrent(name, 3, 9, num_layers=2, bidirectional=True, residual=True)
    sequences = [torch.randn(length, 3) for length in (2, 6, 1, 4)]
    outputs, _ = layers(pack_sequence(sequences, enforce_sorted=False))
    assert_relative_close(unpack_sequence(outputs), [layers(sequence)[0] for sequence in sequences])


@pytest.mark.parametrize("name", ["indrnn", "slstm"])
def test_final_state_continues_the_sequence(name):
    layers = Recurrent(name, 3, 9, num_layers=2)
    inputs = torch.randn(8, 2, 3)
    first_outputs, state = layers(inputs[:3])
    torch.testing.assert_close(torch.cat([first_outputs, layers(inputs[3:], state)[0]]), layers(inputs)[0])


def test_declared_initial_values_are_applied():
    @cells.cell(
        gates=2,
        recurrent_gates=0,
        parameters={"decay": 0.5, "noise": torch.nn.init.normal_},
        gate_parameters={"scale": (2, lambda row: torch.full_like(row, 3))},
        initial_state=[8],
        gate_biases=[100, 0],
    )
    def decaying(x, h, state, decay, noise, scale):
        return [decay * state[0]]

    layers = Recurrent(decaying, 1, 50)
    assert layers(torch.zeros(3, 1))[0][:, 0].tolist() == [4, 2, 1]
    assert layers.bias_ih_l0.round().tolist() == [100] * 50 + [0] * 50
    assert layers.cell_parameters_l0[1].std() > 0.5
    assert layers.cell_parameters_l0[2:].tolist() == [[2] * 50, [3] * 50]


def test_residual_layers_match_their_definition():
    layers = Recurrent("gru", 3, 6, num_layers=3, residual=True)
    expected = inputs = torch.randn(5, 2, 3)
    total = 0
    for index, norm in enumerate(layers.norms):
        torch.nn.init.normal_(norm.weight)
        layer = torch.nn.GRU(expected.shape[2], 6)
        layer.load_state_dict({name: getattr(layers, name.replace("l0", f"l{index}")) for name in layer.state_dict()})
        total = total + layer(expected)[0]
        expected = functional.layer_norm(total, (6,), norm.weight, norm.bias)
    assert_relative_close([layers(inputs)[0]], [expected])


@pytest.mark.parametrize("name", ["tanh", "min_gru", "mgu", "slstm"])
def test_recurrent_dropout_has_one_mask_per_sequence(name):
    torch.manual_seed(0)
    layers = Recurrent(name, 3, 100, bidirectional=True, recurrent_dropout=0.3)
    inputs = torch.randn(6, 4, 3)
    is_dropped = layers(inputs)[0] == 0
    assert (is_dropped == is_dropped[0]).all()
    assert not torch.equal(is_dropped[0, 0], is_dropped[0, 1])
    assert is_dropped.float().mean().item() == pytest.approx(0.3, abs=0.06)
    assert (layers.eval()(inputs)[0] != 0).all()


def test_recurrent_dropout_masks_the_product_and_not_the_recurrent_state():
    torch.manual_seed(0)
    layers = Recurrent("gru", 3, 20, recurrent_dropout=0.5)
    inputs = torch.randn(6, 3)
    initial_state = torch.randn(1, 20)
    actual, _ = layers(inputs, initial_state)
    mask = 2.0 * (actual[0] != 0)
    weights = {name.removesuffix("_l0"): weight for name, weight in layers.named_parameters()}
    weights["weight_hh"] = weights["weight_hh"] * mask
    states = [initial_state]
    for x in inputs:
        states.append(torch.func.functional_call(torch.nn.GRUCell(3, 20), weights, (x[None], states[-1])))
    leaves = list(layers.parameters())
    assert_relative_close(compute_results([actual], leaves), compute_results([torch.cat(states[1:]) * mask], leaves))


def test_fallback_to_the_loop_is_logged_once(caplog):
    layers = Recurrent(cells.cell(gates=1)(lambda x, h, state: [(x[0] + h[0]).flip(1)]), 2, 3)
    for _ in range(2):
        layers(torch.randn(3, 2, 2))
    assert caplog.text.count("it uses flip") == 1


def test_untraceable_cells_and_other_dtypes_run_on_the_loop():
    cumulative = cells.cell(gates=1)(lambda x, h, state: [(x[0] + h[0]).cumsum(1).tanh()])
    for layers in (Recurrent(cumulative, 2, 3), Recurrent("ln_lstm", 2, 3)):
        inputs = torch.randn(3, 2, 2)
        expected = layers(inputs)[0]
        assert_relative_close([layers.double()(inputs.double())[0]], [expected])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.zeros(4, 2, 9),), r"the last of size 3, got shape \(4, 2, 9\)"),
        ((torch.zeros(0, 2, 3),), "non-empty"),
        ((torch.zeros(4, 2, 3), torch.zeros(1, 2, 5)), r"a tuple of 4 tensors of shape \(1, 2, 5\)"),
    ],
)
def test_wrong_shapes_are_refused(arguments, message):
    with pytest.raises(RuntimeError, match=message):
        Recurrent("slstm", 3, 5)(*arguments)


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        (("grus", 3, 5), InputError, "min_gru"),
        ((print, 3, 5), TypeError, "cell must be"),
        (("gru", 3, 0), ValueError, r"hidden_size \(0\)"),
        (("gru", 3, 5, 2, True, False, 1.5), ValueError, r"dropout \(1.5\)"),
    ],
)
def test_wrong_arguments_are_refused(arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        Recurrent(*arguments)

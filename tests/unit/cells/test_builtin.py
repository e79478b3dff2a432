"""Each built-in cell against an independent implementation of its paper's equations, on one sequence in float64."""

import pytest
import torch
from torch.nn import functional

from rnnlab import cells
from rnnlab.config.schema import BUILT_IN_CELLS
from rnnlab.nn import Recurrent
from tests.helpers.recurrent import assert_relative_close, compute_results

HIDDEN_SIZE = 11


def run_min_gru(inputs, weight_ih, bias_ih):
    """Use the parallel form: each h_t is a sum over earlier candidates, weighted by products of gates."""
    z, candidates = functional.linear(inputs, weight_ih, bias_ih).chunk(2, 1)
    decay = torch.cumprod(1 - z.sigmoid(), 0)
    return decay * torch.cumsum(z.sigmoid() * candidates / decay, 0)


def run_indrnn(inputs, weight_ih, bias_ih, cell_parameters):
    h = [inputs.new_zeros(HIDDEN_SIZE)]
    for x in inputs:
        h.append((weight_ih @ x + cell_parameters[0] * h[-1] + bias_ih).relu())
    return torch.stack(h[1:])


def run_mgu(inputs, weight_ih, weight_hh, bias_ih, bias_hh):
    w_f, w_h = torch.cat([weight_hh, weight_ih], 1).chunk(2)
    b_f, b_h = (bias_ih + bias_hh).chunk(2)
    h = [inputs.new_zeros(HIDDEN_SIZE)]
    for x in inputs:
        f = (w_f @ torch.cat([h[-1], x]) + b_f).sigmoid()
        h.append((1 - f) * h[-1] + f * (w_h @ torch.cat([f * h[-1], x]) + b_h).tanh())
    return torch.stack(h[1:])


def run_peephole_lstm(inputs, weight_ih, weight_hh, bias_ih, bias_hh, cell_parameters):
    p_i, p_f, p_o = cell_parameters
    c = inputs.new_zeros(HIDDEN_SIZE)
    h = [c]
    for x in inputs:
        i, f, g, o = (weight_ih @ x + weight_hh @ h[-1] + bias_ih + bias_hh).chunk(4)
        c = (f + p_f * c).sigmoid() * c + (i + p_i * c).sigmoid() * g.tanh()
        h.append((o + p_o * c).sigmoid() * c.tanh())
    return torch.stack(h[1:])


def run_ln_lstm(inputs, weight_ih, weight_hh, bias_ih, bias_hh, cell_parameters):
    """With `bias_ih` and `bias_hh` at zero, these are the paper's equations."""
    gain_c, bias_c, gain_x, gain_h, bias = cell_parameters.flatten().split([n * HIDDEN_SIZE for n in (1, 1, 4, 4, 4)])
    c = inputs.new_zeros(HIDDEN_SIZE)
    h = [c]
    for x in inputs:
        from_x = functional.layer_norm(weight_ih @ x + bias_ih, gain_x.shape, gain_x)
        from_h = functional.layer_norm(weight_hh @ h[-1] + bias_hh, gain_h.shape, gain_h)
        i, f, g, o = (from_x + from_h + bias).chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h.append(o.sigmoid() * functional.layer_norm(c, c.shape, gain_c, bias_c).tanh())
    return torch.stack(h[1:])


def run_slstm(inputs, weight_ih, weight_hh, bias_ih, bias_hh):
    """Use the form without the stabilizer, which the paper shows to give the same output and gradients."""
    c = n = inputs.new_zeros(HIDDEN_SIZE)
    h = [c]
    for x in inputs:
        i, f, z, o = (weight_ih @ x + weight_hh @ h[-1] + bias_ih + bias_hh).chunk(4)
        c = f.sigmoid() * c + i.exp() * z.tanh()
        n = f.sigmoid() * n + i.exp()
        h.append(o.sigmoid() * c / n)
    return torch.stack(h[1:])


IMPLEMENTATIONS = {
    "min_gru": run_min_gru,
    "indrnn": run_indrnn,
    "mgu": run_mgu,
    "peephole_lstm": run_peephole_lstm,
    "ln_lstm": run_ln_lstm,
    "slstm": run_slstm,
}


def test_config_lists_every_built_in_cell():
    assert tuple(cells.BUILT_IN) == BUILT_IN_CELLS


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", IMPLEMENTATIONS)
def test_cell_matches_its_paper(name, seed):
    torch.manual_seed(seed)
    layers = Recurrent(name, 5, HIDDEN_SIZE)
    for parameter in layers.parameters():
        torch.nn.init.uniform_(parameter, -0.7, 0.7)
    inputs = torch.randn(14, 5, requires_grad=True)
    leaves = [inputs, *layers.parameters()]
    weights = {name.removesuffix("_l0"): parameter.double() for name, parameter in layers.named_parameters()}
    expected = IMPLEMENTATIONS[name](inputs.double(), **weights)
    assert_relative_close(compute_results([layers(inputs)[0]], leaves), compute_results([expected], leaves))


@pytest.mark.parametrize("name", cells.BUILT_IN)
def test_parameter_count_matches_the_layers(name):
    actual = sum(parameter.numel() for parameter in Recurrent(name, 5, 7).parameters())
    assert actual == cells.BUILT_IN[name].count_parameters(5, 7)


def test_min_gru_has_no_recurrent_matrix():
    assert list(Recurrent("min_gru", 5, 7).state_dict()) == ["weight_ih_l0", "bias_ih_l0"]


@pytest.mark.parametrize("scale", [0, 1e3])
@pytest.mark.parametrize("name", IMPLEMENTATIONS)
def test_long_extreme_inputs_give_finite_results(name, scale):
    torch.manual_seed(0)
    layers = Recurrent(name, 3, 16, bias=scale > 0)
    outputs, _ = layers(scale * torch.randn(100, 2, 3))
    assert all(tensor.isfinite().all() for tensor in compute_results([outputs], list(layers.parameters())))

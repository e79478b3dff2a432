"""Every backend in the registry that runs on a CPU must compute what plain torch computes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from rnnlab import cells
from rnnlab.backends.base import SvmProblem, SvmSolution
from rnnlab.backends.packing import PackedLayout, TokenLookup, to_dense
from rnnlab.backends.registry import BACKENDS, get_backend
from rnnlab.cells.dropout import add_dropout_mask
from rnnlab.models.layers import Linear, prepare_model
from tests.helpers.recurrent import (
    CUSTOM_CELLS,
    assert_relative_close,
    check_random_stack,
    compute_results,
    create_layout,
    create_stack,
    pointwise_cell,
)

NAMES = [name for name, device_type in BACKENDS if device_type in ("cpu", None)]
CELLS = {cell.name: cell for cell in [*cells.BUILT_IN.values(), *CUSTOM_CELLS]}
CELLS["masked_lstm"] = add_dropout_mask(cells.lstm)
CELLS["masked_mgu"] = add_dropout_mask(cells.mgu)
CASES = [
    (name, cell_name)
    for name in NAMES
    for cell_name in CELLS
    if name != "native" or not get_backend(name).get_unsupported_reason(CELLS[cell_name])
]


@pytest.fixture(params=NAMES)
def backend(request):
    return get_backend(request.param)


@pytest.mark.parametrize("name", NAMES)
def test_name_matches_the_registry(name):
    assert get_backend(name).name == name


@pytest.mark.parametrize(("name", "cell_name"), CASES)
def test_outputs_states_and_gradients_match_the_reference(name, cell_name):
    backend = get_backend(name)
    first_seed = 100 * list(CELLS).index(cell_name)
    for seed in range(first_seed, first_seed + (3 if name == "loop" else 10)):
        check_random_stack(backend, CELLS[cell_name], seed)


@pytest.mark.parametrize("input_kind", ["features", "table", "one-hot"])
@pytest.mark.parametrize("cell", [pointwise_cell, cells.gru], ids=lambda cell: cell.name)
def test_every_kind_of_input(backend, cell, input_kind):
    for seed in range(4):
        check_random_stack(backend, cell, seed, input_kind=input_kind)


def test_final_state_is_the_same_without_outputs(backend):
    stack = create_stack(cells.lstm, 4, 9, layer_count=2, direction_count=2)
    layout = create_layout([5, 3, 1])
    inputs = torch.randn(layout.token_count, 4, requires_grad=True)
    actual, expected = (
        compute_results(backend.run_recurrent(stack, inputs, layout, None, return_outputs)[1:], [inputs])
        for return_outputs in (False, True)
    )
    torch.testing.assert_close(actual, expected)


def test_dropout_between_layers_follows_the_seed(backend):
    stack = replace(create_stack(cells.gru, 4, 30, layer_count=2), dropout=0.5)
    inputs = torch.randn(12, 4)

    def run(seed):
        torch.manual_seed(seed)
        return backend.run_recurrent(stack, inputs, PackedLayout.dense(4, 3))[0]

    assert torch.equal(run(0), run(0))
    assert not torch.allclose(run(0), run(1))


@pytest.mark.parametrize("has_table", [False, True])
@pytest.mark.parametrize(
    ("name", "cell_name"), [case for case in CASES if case[1] in ("lstm", "min_gru", "mgu", "ln_lstm")]
)
@torch.no_grad()
def test_stepper_matches_the_whole_sequence(name, cell_name, has_table):
    backend = get_backend(name)
    torch.manual_seed(0)
    stack = create_stack(CELLS[cell_name], 7, 21, layer_count=2)
    lookup = TokenLookup(torch.randint(7, (9,)), 7, torch.randn(7, 7) if has_table else None)
    state = torch.randn(2, stack.cell.states, 1, 21)
    step = backend.create_stepper(stack, lookup, state)
    actual = torch.cat([step(token).clone() for token in lookup.ids.tolist()])
    expected, _ = get_backend("loop").run_recurrent(stack, lookup, PackedLayout.dense(9, 1), state)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("activation", [torch.nn.ReLU(), torch.nn.Softmax(-1)], ids=["with a kernel", "without"])
@torch.inference_mode()
def test_specialized_function_matches_the_module(backend, activation):
    module = torch.nn.Sequential(torch.nn.LayerNorm(9), Linear(9, 14), activation)
    inputs = torch.randn(3, 1, 9)
    expected = module(inputs)
    prepare_model(module, torch.device("cpu"), backend)
    function = backend.specialize_function(module, module, inputs[0])
    torch.testing.assert_close(torch.stack([function(row).clone() for row in inputs]), expected)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("vocabulary_size", "shape"), [(5, (200,)), (90, (200,)), (900, (30,)), (90, (40, 3))])
def test_embed(backend, vocabulary_size, shape, sparse):
    table = torch.randn(vocabulary_size, 19, requires_grad=True)
    ids = torch.randint(vocabulary_size, shape)
    actual = to_dense(backend.embed(table, ids, sparse=sparse))
    expected = table[ids].view(len(ids), -1, 19).sum(1)
    assert_relative_close(compute_results([actual], [table]), compute_results([expected], [table]))


def test_embed_applies_dropout(backend):
    embeddings = to_dense(backend.embed(torch.ones(3, 50), torch.randint(3, (100,)), dropout=0.5))
    assert embeddings.unique().tolist() == [0, 2]


@pytest.mark.parametrize("shape", [(1, 5, 3), (70, 130, 90)])
def test_linear(backend, shape):
    row_count, input_size, output_size = shape
    shapes = [(row_count, input_size), (output_size, input_size), (output_size,)]
    leaves = [torch.randn(shape, requires_grad=True) for shape in shapes]
    actual, expected = (compute_results([linear(*leaves)], leaves) for linear in (backend.linear, functional.linear))
    assert_relative_close(actual, expected)


def test_dropout_preserves_the_mean_and_masks_the_gradient(backend):
    inputs = torch.ones(300, 111, requires_grad=True)
    outputs = backend.dropout(inputs, 0.25)
    assert outputs.unique().tolist() == pytest.approx([0, 4 / 3])
    assert outputs.mean().item() == pytest.approx(1, abs=0.02)
    torch.testing.assert_close(torch.autograd.grad(outputs.sum(), inputs)[0], outputs)


@pytest.mark.parametrize("mode", ["mean", "sum", "max", "mean_max"])
def test_pool(backend, mode):
    layout = create_layout([9, 4, 4, 1])
    inputs = torch.randn(layout.token_count, 21, requires_grad=True)
    sequences = [inputs[torch.from_numpy(layout.row_indices == row)] for row in range(layout.batch_size)]
    reductions = [{"mean": torch.mean, "sum": torch.sum, "max": torch.amax}[name] for name in mode.split("_")]
    expected = torch.stack([torch.cat([reduce(sequence, 0) for reduce in reductions]) for sequence in sequences])
    actual = backend.pool(inputs, layout, mode)
    assert_relative_close(compute_results([actual], [inputs]), compute_results([expected], [inputs]))


def test_svm_passes_converge_to_a_stationary_point(backend):
    torch.manual_seed(0)
    dense = torch.rand(30, 12) * (torch.rand(30, 12) < 0.4)
    rows, features = dense.nonzero().t()
    problem = SvmProblem(
        row_offsets=torch.from_numpy(np.searchsorted(rows.numpy(), np.arange(31))).long(),
        feature_indices=features.int().contiguous(),
        values=dense[rows, features],
        signs=torch.where(torch.rand(30, 11) < 0.2, 1.0, -1.0),
        diagonal_terms=0.5 + torch.rand(30),
        feature_scales=0.5 + torch.rand(12, 11),
    )
    solution = SvmSolution(weights=torch.zeros(12, 11), bias=torch.zeros(11), duals=torch.zeros(30, 11))
    for _ in range(30):
        backend.run_svm_pass(problem, solution, torch.randperm(30))

    weights = solution.weights.clone().requires_grad_()
    bias = solution.bias.clone().requires_grad_()
    hinge = (1 - problem.signs * (dense @ weights + bias)).relu()
    penalty = (weights.square() / problem.feature_scales).sum() + bias.square().sum()
    objective = (penalty + (hinge.square() / problem.diagonal_terms[:, None]).sum()) / 2
    assert weights.abs().max() > 0.1
    assert all(gradient.abs().max() < 0.01 for gradient in torch.autograd.grad(objective, [weights, bias]))

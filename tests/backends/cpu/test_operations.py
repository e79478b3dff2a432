"""The kernels' results, and the checks that protect them."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from rnnlab import cells
from rnnlab.backends.packing import PackedLayout, TokenLookup, to_dense
from tests.backends.cpu.cases import (
    FUSED,
    REFERENCE,
    assert_relatively_close,
    check_random_recurrent,
    check_recurrent,
    check_surrounding_operations,
    create_layout,
    create_stack,
    use_threads,
)


@cells.cell(gates=3, states=2)
def many_functions(x, h, state):
    a = functional.silu(x[0]) - h[0].abs()
    b = torch.exp(-(x[1] ** 2)) / torch.sqrt(1 + h[1].square())
    c = torch.lerp(state[1], functional.leaky_relu(a, 0.2).clamp(-0.5, 0.7), b.sigmoid())
    return [functional.softsign(c) + 0.1 * state[0] * functional.relu(x[2]), c]


@pytest.mark.parametrize(("source", "input_size"), [("features", 6), ("table", 6), ("one-hot", 6), ("one-hot", 200)])
@pytest.mark.parametrize("cell", [many_functions, cells.gru])
def test_each_input_source_matches_reference(cell, source, input_size):
    torch.manual_seed(0)
    check_recurrent(cell, source, PackedLayout.from_lengths(np.array([9, 9, 4, 1])), input_size, hidden_size=19)


@pytest.mark.parametrize("source", ["features", "one-hot"])
@pytest.mark.parametrize("is_dense", [False, True])
def test_batch_of_several_rounds_matches_reference(source, is_dense):
    torch.manual_seed(0)
    layout = PackedLayout.dense(3, 301) if is_dense else create_layout(np.random.default_rng(0), 301, max_length=5)
    with use_threads(2):
        check_recurrent(cells.lstm, source, layout, input_size=5, hidden_size=13)


def test_one_wide_sequence_matches_reference():
    torch.manual_seed(0)
    with use_threads(2):
        check_recurrent(cells.gru, "features", PackedLayout.dense(30, 1), input_size=5, hidden_size=131)


@pytest.mark.parametrize("seed", range(18))
def test_random_recurrent_shapes_match_reference(seed):
    check_random_recurrent(seed)


@pytest.mark.parametrize("seed", range(8))
def test_embedding_linear_and_pooling_match_reference(seed):
    check_surrounding_operations(seed)


@pytest.mark.parametrize("sparse", [False, True])
def test_distinct_token_lookup_has_the_gradient_of_an_embedding(sparse):
    table = torch.randn(50, 7, requires_grad=True)
    ids = torch.randint(50, (40,))
    (actual,) = torch.autograd.grad(to_dense(FUSED.embed(table, ids, sparse=sparse)).sin().sum(), table)
    (expected,) = torch.autograd.grad(table[ids].sin().sum(), table)
    assert actual.is_sparse == sparse
    torch.testing.assert_close(actual.to_dense(), expected)


@pytest.mark.parametrize("invalid_id", [-1, 5])
def test_out_of_range_id_raises(invalid_id):
    ids = torch.tensor([0, invalid_id])
    with pytest.raises(IndexError):
        FUSED.run_recurrent(create_stack(cells.tanh, 5, 3), TokenLookup(ids, 5), PackedLayout.dense(2, 1))
    with pytest.raises(IndexError):
        FUSED.embed(torch.zeros(5, 3), ids)


def test_wrong_weight_shape_raises_before_any_kernel_runs():
    stack = create_stack(cells.gru, 5, 4)
    stack.weights[2] = stack.weights[2]._replace(weight_hh=torch.zeros(12, 3))
    with pytest.raises(RuntimeError, match=r"weight_hh_l1: expected shape \(12, 4\), got \(12, 3\)"):
        FUSED.run_recurrent(stack, torch.zeros(2, 5), PackedLayout.dense(2, 1))


def test_dropout_zeroes_its_fraction_uniformly():
    outputs = FUSED.dropout(torch.ones(999, 333), 0.25)
    assert outputs.unique().tolist() == pytest.approx([0, 4 / 3])
    assert abs(outputs.mean() - 1) < 0.01
    assert (outputs.mean(0) - 1).abs().max() < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_attention_matches_reference(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    batch_size, size = rng.integers(1, 80, 2).tolist()
    query_layout = create_layout(rng, batch_size, max_length=7)
    key_layout = create_layout(rng, batch_size, max_length=37)
    queries, keys = leaves = [
        torch.randn(layout.token_count, size, requires_grad=True) for layout in (query_layout, key_layout)
    ]
    key_rows = torch.randperm(batch_size)
    results = []
    for backend in (FUSED, REFERENCE):
        contexts = backend.attend(queries, query_layout, keys, key_layout, key_rows)
        results.append([contexts, *torch.autograd.grad(contexts.sin().sum(), leaves)])
    assert_relatively_close(*results)


def test_attention_refuses_rows_that_are_not_a_permutation():
    layout = PackedLayout.dense(1, 2)
    with pytest.raises(IndexError, match="permutation"):
        FUSED.attend(torch.zeros(2, 3), layout, torch.zeros(2, 3), layout, torch.tensor([1, 1]))

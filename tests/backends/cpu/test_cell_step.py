"""The code generated for a cell: the accuracy of its functions, and its schedule on random graphs."""

import math
import random

import pytest
import torch
from torch.nn import functional

from rnnlab import cells
from rnnlab.backends.base import LayerWeights, RecurrentStack
from rnnlab.backends.packing import PackedLayout
from rnnlab.backends.registry import get_backend
from rnnlab.compiler.schedule import schedule_cell
from rnnlab.compiler.tracer import trace_cell
from tests.helpers.recurrent import check_random_stack

FUNCTIONS = [torch.log, torch.erf, functional.softplus, functional.logsigmoid, torch.tanh, torch.sigmoid, torch.exp]
OPERATIONS = [
    lambda a, b: 0.5 * (a + b),
    lambda a, b: a * b.tanh(),
    lambda a, b: a - b.mean(-1, keepdim=True),
    lambda a, b: a * b.square().mean(-1, keepdim=True).sigmoid(),
    lambda a, b: cells.rms_norm(a, eps=0.5),
    lambda a, b: torch.zeros_like(a) + b.mean(-1, keepdim=True),
]


def test_functions_are_accurate_over_the_whole_range():
    cell = cells.cell(gates=1, recurrent_gates=0, states=len(FUNCTIONS))(
        lambda x, h, state: [function(value) for function, value in zip(FUNCTIONS, state, strict=True)]
    )
    magnitudes = torch.cat([torch.logspace(-30, 30, 2000), torch.linspace(0, 6, 2000), torch.tensor([math.inf])])
    values = torch.cat([magnitudes, -magnitudes, torch.tensor([math.nan])])
    stack = RecurrentStack(cell, [LayerWeights(torch.zeros(len(values), 1), None, None, None)])
    state = values.repeat(1, len(FUNCTIONS), 1, 1)
    _, actual = get_backend("fused").run_recurrent(stack, torch.zeros(1, 1), PackedLayout.dense(1, 1), state)
    expected = torch.stack([function(values.double()).float() for function in FUNCTIONS])
    torch.testing.assert_close(actual[0, :, 0], expected, rtol=2e-6, atol=1e-37, equal_nan=True)


@pytest.mark.parametrize("name", ["lstm", "min_gru", "indrnn", "peephole_lstm", "slstm"])
def test_elementwise_cell_is_one_loop_with_no_spills(name):
    schedule = schedule_cell(trace_cell(cells.BUILT_IN[name]))
    assert [len(stage.loops) for stage in (*schedule.forward, *schedule.backward)] == [1, 1]
    assert schedule.workspace_blocks == 0


def create_random_cell(seed):
    """Return a cell that mixes reductions, products and parameters in a random order. Some results go unused."""
    rng = random.Random(seed)
    program = [(rng.choice(OPERATIONS), rng.random(), rng.random()) for _ in range(8)]
    product_steps = rng.sample(range(8), rng.choice([0, 1, 2, 3]))
    result_positions = [0.99, rng.random()]

    @cells.cell(2, 2, recurrent_gates=rng.choice([0, 1, 2]), products=len(product_steps), parameters={"gain": 1.0})
    def random_cell(x, h, state, gain, project=None):
        values = [*x, *state, *h, gain * x[0]]
        for index, (operation, *positions) in enumerate(program):
            value = operation(*(values[int(position**0.5 * len(values))] for position in positions))
            values.append(project(value) if index in product_steps else value)
        return [(x[1] + values[int(position * len(values))]).tanh() for position in result_positions]

    return random_cell


@pytest.mark.parametrize("seed", range(4))
def test_random_cell_matches_the_reference(seed):
    cell = create_random_cell(seed)
    for case_seed in range(4):
        check_random_stack(get_backend("fused"), cell, 10 * seed + case_seed)

"""The reference backend: plain torch, on any device and for any cell. The others override what they speed up."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import Module, functional

from rnnlab.backends.base import (
    Backend,
    LayerWeights,
    PoolingMode,
    RecurrentStack,
    Stepper,
    SvmProblem,
    SvmSolution,
    TensorFunction,
)
from rnnlab.backends.packing import PackedLayout, TokenLookup, to_dense
from rnnlab.backends.train_step import BatchT, LossFunction, TrainStep
from rnnlab.cells import Cell
from rnnlab.config.schema import TrainerConfig

# (inputs, layout, initial state) -> (outputs, final state)
RecurrentFunction = Callable[[Tensor | TokenLookup, PackedLayout, Tensor | None], tuple[Tensor, Tensor]]
# The same, for the one layer that is its first argument.
LayerFunction = Callable[[RecurrentStack, Tensor | TokenLookup, PackedLayout, Tensor | None], tuple[Tensor, Tensor]]


class ReferenceBackend(Backend):
    """Runs a cell as a Python loop over the time steps. `Backend` documents each method."""

    name = "loop"
    materializes_one_hot = False

    def get_unsupported_reason(self, cell: Cell) -> str | None:
        return None

    def prepare_weights(self, stack: RecurrentStack) -> None:
        return None

    def run_recurrent(
        self,
        stack: RecurrentStack,
        inputs: Tensor | TokenLookup,
        layout: PackedLayout,
        initial_state: Tensor | None = None,
        return_outputs: bool = True,
    ) -> tuple[Tensor, Tensor]:
        return run_stack(stack, inputs, layout, initial_state)

    def create_stepper(self, stack: RecurrentStack, lookup: TokenLookup, initial_state: Tensor) -> Stepper:
        return create_stepper(functools.partial(self.run_recurrent, stack), lookup, initial_state)

    def specialize_function(self, function: TensorFunction, model: Module, example: Tensor) -> TensorFunction:
        return function

    def embed(self, table: Tensor, ids: Tensor, *, sparse: bool = False, dropout: float = 0) -> Tensor | TokenLookup:
        rows = functional.embedding(ids, table, sparse=sparse)
        embeddings = rows if ids.dim() == 1 else rows.sum(1)
        return self.dropout(embeddings, dropout) if dropout else embeddings

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.linear(inputs, weight, bias)

    def dropout(self, inputs: Tensor, rate: float) -> Tensor:
        return functional.dropout(inputs, rate)

    def pool(self, inputs: Tensor, layout: PackedLayout, mode: PoolingMode) -> Tensor:
        if mode == "max":
            return layout.pad(inputs, -torch.inf).max(0).values
        if mode == "sum":
            return layout.pad(inputs).sum(0)
        if mode == "mean":
            return self.pool(inputs, layout, "sum") / layout.get_lengths(inputs.device)[:, None]
        return torch.cat([self.pool(inputs, layout, "mean"), self.pool(inputs, layout, "max")], 1)

    def attend(
        self, queries: Tensor, query_layout: PackedLayout, keys: Tensor, key_layout: PackedLayout, key_rows: Tensor
    ) -> Tensor:
        padded_keys = key_layout.pad(keys).transpose(0, 1).index_select(0, key_rows)
        mask = key_layout.pad(keys.new_zeros(len(keys)), -torch.inf).t().index_select(0, key_rows)
        scores = torch.baddbmm(mask[:, None], query_layout.pad(queries).transpose(0, 1), padded_keys.transpose(1, 2))
        return query_layout.unpad((scores.softmax(-1) @ padded_keys).transpose(0, 1))

    def run_svm_pass(self, problem: SvmProblem, solution: SvmSolution, row_order: Tensor) -> None:
        offsets = problem.row_offsets.tolist()
        for row in row_order.tolist():
            features = problem.feature_indices[offsets[row] : offsets[row + 1]]
            values = problem.values[offsets[row] : offsets[row + 1]]
            scaled_values = values[:, None] * problem.feature_scales.index_select(0, features)  # (features, classes)
            signs = problem.signs[row]
            scores = solution.bias + values @ solution.weights.index_select(0, features)
            duals = solution.duals[row]
            gradient = signs * scores - 1 + problem.diagonal_terms[row] * duals
            hessian = 1 + values @ scaled_values + problem.diagonal_terms[row]
            new_duals = (duals - gradient / hessian).clamp(min=0)
            change = (new_duals - duals) * signs
            duals.copy_(new_duals)
            solution.bias.add_(change)
            solution.weights.index_add_(0, features, change * scaled_values)

    def create_train_step(
        self, model: Module, compute_loss: LossFunction[BatchT], config: TrainerConfig, capturable: bool = False
    ) -> TrainStep[BatchT]:
        return TrainStep(model, compute_loss, config)


def create_stepper(run: RecurrentFunction, lookup: TokenLookup, initial_state: Tensor) -> Stepper:
    """Return a function that calls `run` on one token at a time, and carries the state between calls."""
    state = initial_state

    def step(token: int) -> Tensor:
        nonlocal state
        ids = torch.tensor([token], device=state.device)
        outputs, state = run(lookup._replace(ids=ids), PackedLayout.dense(1, 1), state)
        return outputs

    return step


def run_step(cell: Cell, weights: LayerWeights, x: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
    """Return the state after one step. `x` is the projected input, (batch, cell.gates * hidden_size)."""
    hidden_size = state[0].shape[1]
    next_block = 0

    def project(operand: Tensor, block_count: int = 1) -> Tensor:
        nonlocal next_block
        assert weights.weight_hh is not None
        if block_count == cell.recurrent_blocks:  # a slice would cost a copy of the whole gradient at each step
            return functional.linear(operand, weights.weight_hh, weights.bias_hh)
        rows = slice(next_block * hidden_size, (next_block + block_count) * hidden_size)
        next_block += block_count
        bias = None if weights.bias_hh is None else weights.bias_hh[rows]
        return functional.linear(operand, weights.weight_hh[rows], bias)

    h = project(state[0], cell.recurrent_gates).chunk(cell.recurrent_gates, 1) if cell.recurrent_gates else ()
    parameters = () if weights.cell_parameters is None else weights.cell_parameters.unbind()
    return list(cell.step(x.chunk(cell.gates, 1), h, state, **cell.bind_arguments(parameters, project)))


def _project_inputs(weights: LayerWeights, inputs: Tensor | TokenLookup) -> Tensor:
    if isinstance(inputs, TokenLookup) and inputs.table is None:  # a one-hot vector selects a column
        columns = functional.embedding(inputs.ids, weights.weight_ih.t())
        return columns if weights.bias_ih is None else columns + weights.bias_ih
    return functional.linear(to_dense(inputs), weights.weight_ih, weights.bias_ih)


def _run_direction(
    cell: Cell,
    weights: LayerWeights,
    inputs: Tensor | TokenLookup,
    layout: PackedLayout,
    initial_state: Tensor | None,
    reverse: bool,
) -> tuple[Tensor, Tensor]:
    """Return the outputs, (token_count, hidden_size), and the final state, (cell.states, batch, hidden_size)."""
    projected = _project_inputs(weights, inputs)
    if initial_state is None:
        initial_state = projected.new_zeros(cell.states, layout.batch_size, projected.shape[1] // cell.gates)
    state = list(initial_state.unbind())
    steps = projected.split(layout.batch_sizes.tolist())
    outputs = []
    for x in reversed(steps) if reverse else steps:
        row_count = len(x)  # the other sequences have ended or, in reverse, not yet begun
        if row_count == layout.batch_size:
            state = run_step(cell, weights, x, state)
            outputs.append(state[0])
        else:
            active_state = run_step(cell, weights, x, [tensor[:row_count] for tensor in state])
            state = [torch.cat([new, old[row_count:]]) for new, old in zip(active_state, state, strict=True)]
            outputs.append(active_state[0])
    return torch.cat(outputs[::-1] if reverse else outputs), torch.stack(state)


def _run_layer(
    layer: RecurrentStack, inputs: Tensor | TokenLookup, layout: PackedLayout, initial_state: Tensor | None
) -> tuple[Tensor, Tensor]:
    outputs = []
    final_states = []
    for direction, weights in enumerate(layer.weights):
        state = None if initial_state is None else initial_state[direction]
        output, final_state = _run_direction(layer.cell, weights, inputs, layout, state, reverse=direction == 1)
        outputs.append(output)
        final_states.append(final_state)
    return torch.cat(outputs, 1), torch.stack(final_states)


def run_stack(
    stack: RecurrentStack,
    inputs: Tensor | TokenLookup,
    layout: PackedLayout,
    initial_state: Tensor | None,
    apply_dropout: Callable[[Tensor, int], Tensor] | None = None,
    run_layer: LayerFunction = _run_layer,
) -> tuple[Tensor, Tensor]:
    """Call `run_layer` on each layer of `stack`, with `apply_dropout(outputs, layer_index)` or torch's between them."""
    final_states = []
    for layer_index in range(stack.layer_count):
        state = None if initial_state is None else initial_state.chunk(stack.layer_count)[layer_index]
        outputs, final_state = run_layer(stack.get_layer(layer_index), inputs, layout, state)
        final_states.append(final_state)
        inputs = outputs
        if stack.dropout and layer_index < stack.layer_count - 1:
            inputs = (
                apply_dropout(outputs, layer_index) if apply_dropout else functional.dropout(outputs, stack.dropout)
            )
    return outputs, torch.cat(final_states)

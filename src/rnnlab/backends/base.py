"""The `Backend` protocol, and the values that cross it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

from torch import Tensor
from torch.nn import Module

from rnnlab.backends.packing import PackedLayout, TokenLookup
from rnnlab.backends.train_step import BatchT, LossFunction, TrainStep
from rnnlab.cells import Cell
from rnnlab.config.schema import TrainerConfig

PoolingMode = Literal["mean", "sum", "max", "mean_max"]
Stepper = Callable[[int], Tensor]
TensorFunction = Callable[[Tensor], Tensor]


class LayerWeights(NamedTuple):
    """The weights of one direction of one layer, in torch.nn's layout."""

    weight_ih: Tensor  # (cell.gates * hidden_size, input_size)
    weight_hh: Tensor | None  # (cell.recurrent_blocks * hidden_size, hidden_size); None if there are no blocks
    bias_ih: Tensor | None
    bias_hh: Tensor | None
    cell_parameters: Tensor | None = None  # (cell.parameter_rows, hidden_size); None if there are no rows


@dataclass(frozen=True)
class RecurrentStack:
    """Stacked recurrent layers. Their state is (layer_count * direction_count, cell.states, batch, hidden_size)."""

    cell: Cell
    weights: Sequence[LayerWeights]  # layer by layer, forward direction first
    direction_count: int = 1
    dropout: float = 0  # between layers; 0 outside training

    @property
    def layer_count(self) -> int:
        return len(self.weights) // self.direction_count

    @property
    def hidden_size(self) -> int:
        return self.weights[0].weight_ih.shape[0] // self.cell.gates

    def get_layer(self, layer_index: int) -> RecurrentStack:
        """Return a stack of the one layer `layer_index`."""
        start = layer_index * self.direction_count
        return replace(self, weights=self.weights[start : start + self.direction_count], dropout=0)


class SvmProblem(NamedTuple):
    """One-vs-rest linear SVMs with squared hinge loss, on sparse rows. All tensors are contiguous and on the CPU."""

    row_offsets: Tensor  # (rows + 1,) int64: each row's range in `feature_indices` and `values`
    feature_indices: Tensor  # int32
    values: Tensor  # float32
    signs: Tensor  # (rows, classes) float32: 1 where the row has the class, else -1
    diagonal_terms: Tensor  # (rows,) float32: 1 / 2C
    feature_scales: Tensor  # (features, classes) float32: the square of each feature's scale


class SvmSolution(NamedTuple):
    """The float32 variables. `duals` starts at zero, and the other two at the point that regularization favors."""

    weights: Tensor  # (features, classes), with the features' scales folded in
    bias: Tensor  # (classes,)
    duals: Tensor  # (rows, classes)


class Backend(Protocol):
    """The operations that a model runs. Every backend computes the same values from the same weights."""

    name: str  # the value of `model.engine`
    materializes_one_hot: bool  # whether one-hot inputs occupy (token_count, vocabulary_size) floats

    def get_unsupported_reason(self, cell: Cell) -> str | None:
        """Return why this backend can't run `cell` on this machine, or None if it can."""

    def prepare_weights(self, stack: RecurrentStack) -> None:
        """Rearrange the storage of `stack.weights`, once they are on their device. Their values don't change."""

    def run_recurrent(
        self,
        stack: RecurrentStack,
        inputs: Tensor | TokenLookup,
        layout: PackedLayout,
        initial_state: Tensor | None = None,
        return_outputs: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """Run `stack` over `inputs`, (token_count, input_size), from `initial_state` or zeros.

        Return the top layer's outputs, (token_count, direction_count * hidden_size), and the final state.
        Without `return_outputs`, the outputs may be empty.
        """

    def create_stepper(self, stack: RecurrentStack, lookup: TokenLookup, initial_state: Tensor) -> Stepper:
        """Return a function from the next token of one sequence to the top layer's output, (1, hidden_size).

        It is for generation: one direction, no gradient, and weights that don't change. `lookup.ids` is ignored.
        """

    def specialize_function(self, function: TensorFunction, model: Module, example: Tensor) -> TensorFunction:
        """Return `function`, which uses `model`, for many calls without a gradient on inputs shaped as `example`.

        `model` must not change meanwhile. Each call may overwrite the previous result.
        """

    def embed(self, table: Tensor, ids: Tensor, *, sparse: bool = False, dropout: float = 0) -> Tensor | TokenLookup:
        """Return the rows `ids` of `table`, after `dropout`. With (token_count, features) ids, sum each token's."""

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Return `inputs @ weight.T + bias`."""

    def dropout(self, inputs: Tensor, rate: float) -> Tensor:
        """Zero a fraction `rate` of `inputs` and rescale the rest. The mask follows `torch.manual_seed`."""

    def pool(self, inputs: Tensor, layout: PackedLayout, mode: PoolingMode) -> Tensor:
        """Reduce (token_count, size) to (batch, size) over each sequence; `mean_max` gives (batch, 2 * size)."""

    def attend(
        self, queries: Tensor, query_layout: PackedLayout, keys: Tensor, key_layout: PackedLayout, key_rows: Tensor
    ) -> Tensor:
        """Return, for each of `queries`, the mean of its `keys` under the softmax of their dot products with it.

        Both are packed, as (token_count, size). Sequence j of `queries` attends to sequence `key_rows[j]` of `keys`.
        """

    def run_svm_pass(self, problem: SvmProblem, solution: SvmSolution, row_order: Tensor) -> None:
        """Update `solution` in place by dual coordinate descent (Hsieh et al., 2008) on the rows in `row_order`."""

    def create_train_step(
        self, model: Module, compute_loss: LossFunction[BatchT], config: TrainerConfig, capturable: bool = False
    ) -> TrainStep[BatchT]:
        """Return the training step of `model`. `capturable` says that `compute_loss` never waits for the device."""

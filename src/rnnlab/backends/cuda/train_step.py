"""A training step that replays CUDA graphs: one per bucket for the gradients, and one for the update."""

import functools
import gc
from collections.abc import Callable, Hashable

import torch
from torch import Tensor, distributed
from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel

from rnnlab.backends.cuda.graphs import GraphPool
from rnnlab.backends.cuda.optimizer import FusedOptimizer
from rnnlab.backends.cuda.self_check import require_close
from rnnlab.backends.cuda.static_batch import StaticBatch, get_bucket_key
from rnnlab.backends.train_step import BatchT, LossFunction, StepResult, TrainStep
from rnnlab.config.schema import TrainerConfig

MAX_GRAPHS = 64  # further buckets run the same operations without a graph

LossAndState = tuple[Tensor, Tensor | None]


class GraphTrainStep(TrainStep[BatchT]):
    """The step for a `compute_loss` that depends only on its arguments' tensors, and never waits for the device.

    The all-reduce runs between the two graphs, so ranks may capture different buckets at different steps.
    """

    optimizer: FusedOptimizer

    def __init__(self, model: Module, compute_loss: LossFunction[BatchT], config: TrainerConfig) -> None:
        if isinstance(model, DistributedDataParallel):  # it has broadcast the weights, which is all that is needed
            model = model.module
        super().__init__(model, compute_loss, config, FusedOptimizer(model.named_parameters(), config))
        self.buckets: dict[Hashable, tuple[StaticBatch[BatchT], Callable[[], LossAndState]]] = {}
        self._pool = GraphPool(self.device)
        self._apply_gradients = self._capture_update()

    def __call__(
        self, batch: BatchT, state: Tensor | None, *, lr: float, step: int, loss_scale: float = 1.0
    ) -> StepResult:
        if self.optimizer.refresh_states():
            self.buckets.clear()
            self._pool = GraphPool(self.device)
            self._apply_gradients = self._capture_update()
        loss, state = self._prepare_gradient_function(batch, state)()
        loss = loss * loss_scale  # these two copy the results out of the graphs' memory
        state = None if state is None else state.to(torch.float32, copy=True)
        flat_grad = self.optimizer.flat_grad
        world_size = distributed.get_world_size() if distributed.is_initialized() else 1
        if loss_scale != world_size:
            flat_grad.mul_(loss_scale / world_size)
        if distributed.is_initialized():
            distributed.all_reduce(flat_grad)
        self.optimizer.set_scalars(lr, step)
        return StepResult(loss, self._apply_gradients().clone(), state)

    def _capture_update(self) -> Callable[[], Tensor]:
        """Capture the update. Its trial run has a learning rate of 0, so it changes only the moments."""
        moments = {key: moment.clone() for key, moment in self.optimizer.state_dict().items()}
        self.optimizer.set_scalars(lr=0, step=1)
        apply_gradients = self._pool.capture(self.optimizer.apply_gradients)
        self.optimizer.load_state_dict(moments)
        return apply_gradients

    def _prepare_gradient_function(self, batch: BatchT, state: Tensor | None) -> Callable[[], LossAndState]:
        """Load `batch` and `state` into their bucket's buffers, and return the function that processes those."""
        key = get_bucket_key(batch, state)
        if key is None:
            return functools.partial(self._compute_gradients, batch, state)
        if key in self.buckets:
            static, function = self.buckets[key]
            static.load(batch, state)
            return function
        if distributed.is_initialized() and not self.buckets:
            gc.collect()  # the discarded wrapper's autograd nodes are bound to a stream that a capture must not touch
        static = StaticBatch(batch, state, self.device)
        static.load(batch, state)
        function = functools.partial(self._compute_gradients, static.batch, static.state)
        if len(self.buckets) == MAX_GRAPHS:
            return function
        replay = self._pool.capture(function)
        if not self.buckets:
            require_close("the first graph", self._try_step(replay), self._try_step(function))
        self.buckets[key] = (static, replay)
        return replay

    def _try_step(self, function: Callable[[], LossAndState]) -> list[Tensor]:
        """Return the loss and the gradient that `function` computes, without consuming random numbers."""
        flat_grad = self.optimizer.flat_grad.zero_()
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            loss, _ = function()
        return [loss.clone(), flat_grad.clone()]

    def _compute_gradients(self, batch: BatchT, state: Tensor | None) -> LossAndState:
        """Store the gradients in the optimizer, and return the reported loss and the final state."""
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.uses_autocast, cache_enabled=False):
            loss, reported_loss, state = self.compute_loss(self.model, batch, state)
        grads = torch.autograd.grad(loss, self.optimizer.weights, allow_unused=True, materialize_grads=True)
        self.optimizer.store_gradients(grads)
        return reported_loss.detach(), None if state is None else state.detach()

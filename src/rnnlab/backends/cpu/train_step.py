"""A training step that runs as one recorded plan, with no Python or autograd between its layers."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel

from rnnlab.backends.cpu.codegen.target import Target
from rnnlab.backends.cpu.dispatch import use_target
from rnnlab.backends.cpu.optimizer import CpuOptimizer
from rnnlab.backends.cpu.recording.batches import BatchInputs, compute_signature, flatten_leaves
from rnnlab.backends.cpu.recording.hooks import has_global_hooks, has_module_hooks
from rnnlab.backends.cpu.recording.host import HostProgram, ShapeMismatchError
from rnnlab.backends.cpu.recording.mode import record_calls
from rnnlab.backends.cpu.recording.trace import PlanTensor, Trace
from rnnlab.backends.cpu.runtime.allocator import Arena
from rnnlab.backends.cpu.runtime.buffers import Slot
from rnnlab.backends.cpu.runtime.plan import Plan
from rnnlab.backends.train_step import BatchT, LossFunction, StepResult, TrainStep, get_named_parameters
from rnnlab.compiler.ir import UntraceableError
from rnnlab.config.schema import TrainerConfig

_MAX_RECORDED_STEPS = 256

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecordedStep:
    """A step's plan, what must be done before it runs, and where its results lie."""

    plan: Plan
    inputs: BatchInputs
    host: HostProgram
    reported_loss: PlanTensor
    state: PlanTensor | None


class CpuTrainStep(TrainStep[BatchT]):
    """Records a plan for each signature of batch. Where that fails, it takes the general step, on the same kernels.

    `compute_loss` must depend only on its arguments, on the model and on tensors that are changed in place.
    """

    optimizer: CpuOptimizer

    def __init__(
        self, model: Module, compute_loss: LossFunction[BatchT], config: TrainerConfig, target: Target
    ) -> None:
        super().__init__(model, compute_loss, config, CpuOptimizer(get_named_parameters(model), config))
        self.uses_autocast = False  # `target` sets the precision of the products
        self.recorded_steps: dict[Hashable, RecordedStep | None] = {}  # None where recording failed
        self._target = target
        self._arena = Arena()
        self._model_snapshot = _ModelSnapshot(model)

    def __call__(
        self, batch: BatchT, state: Tensor | None, *, lr: float, step: int, loss_scale: float = 1.0
    ) -> StepResult:
        if self.optimizer.refresh_states() or not self._model_snapshot.is_current():
            self._model_snapshot = _ModelSnapshot(self.model)
            self.recorded_steps.clear()
        if loss_scale == 1 and self._model_snapshot.is_recordable and not self._has_other_hooks():
            leaves = flatten_leaves((batch, state), [])
            signature = (torch.get_num_threads(), compute_signature(leaves))
            if signature not in self.recorded_steps:
                if len(self.recorded_steps) >= _MAX_RECORDED_STEPS:
                    self.recorded_steps.clear()
                self.recorded_steps[signature] = self._try_recording(batch, state)
            recorded = self.recorded_steps[signature]
            if recorded is not None and (result := self._try_running(recorded, leaves, lr, step)):
                return result
        with use_target(self._target):
            return super().__call__(batch, state, lr=lr, step=step, loss_scale=loss_scale)

    def _has_other_hooks(self) -> bool:
        """Return whether there is a hook that the snapshot doesn't cover: a global one, or a parameter's."""
        return has_global_hooks() or any(
            weight._backward_hooks or weight._post_accumulate_grad_hooks
            for weight, _, _ in self.optimizer.states.values()
        )

    def _try_recording(self, batch: BatchT, state: Tensor | None) -> RecordedStep | None:
        try:
            with torch.random.fork_rng(devices=[]):
                return self._record_step(batch, state)
        except Exception as error:  # if the fault is the model's own, the general step raises it again
            logger.debug("The step runs under autograd: %r", error)
            return None

    def _record_step(self, batch: BatchT, state: Tensor | None) -> RecordedStep:
        parameters = [update_state.weight for update_state in self.optimizer.states.values()]
        trace = Trace(Plan(self._target, self._arena), parameters)
        inputs = BatchInputs()
        traced_batch, traced_state = inputs.replace_leaves(trace, (batch, state))
        with record_calls(trace):
            loss, reported_loss, final_state = self.compute_loss(self.model, traced_batch, traced_state)
        if not isinstance(loss, PlanTensor) or not isinstance(reported_loss, PlanTensor) or loss.node is None:
            raise UntraceableError("its loss doesn't depend on a parameter")
        if loss.traced_shape or reported_loss.traced_shape or not isinstance(final_state, PlanTensor | None):
            raise UntraceableError("its loss is not a scalar, or its state is not computed")
        if final_state is not None and isinstance(final_state.buffer.rows, Slot):
            raise UntraceableError("its state has a row for each token")
        self.optimizer.record_update(trace.plan, trace.record_backward(loss))
        return RecordedStep(trace.plan, inputs, trace.host, reported_loss, final_state)

    def _try_running(self, recorded: RecordedStep, leaves: Sequence[object], lr: float, step: int) -> StepResult | None:
        try:
            recorded.inputs.assign(leaves)
            recorded.host.run()
            grad_norm = self.optimizer.run_plan(recorded.plan, lr, step)
        except ShapeMismatchError:
            return None
        finally:
            recorded.host.release()
        state = None
        if recorded.state is not None:
            shape = tuple(map(int, recorded.state.traced_shape))
            state = torch.from_numpy(recorded.plan.read(recorded.state.buffer).reshape(shape).copy())
        return StepResult(float(recorded.plan.read(recorded.reported_loss.buffer)[0]), grad_norm, state)


class _ModelSnapshot:
    """The Python attributes of a model's modules, on which a recording depends."""

    def __init__(self, model: Module) -> None:
        self._attributes = [vars(module) for module in model.modules()]
        self._copies = [
            {name: dict(value) if isinstance(value, dict) else value for name, value in attributes.items()}
            for attributes in self._attributes
        ]
        self.is_recordable = not has_module_hooks(model) and not isinstance(model, DistributedDataParallel)

    def is_current(self) -> bool:
        """Return whether no attribute, submodule, buffer or hook has been replaced."""
        try:
            return self._attributes == self._copies  # objects that are identical aren't compared further
        except (RuntimeError, ValueError):  # from comparing two arrays
            return False

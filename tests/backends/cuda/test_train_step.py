"""The bucketed training step against the general one. Without a GPU, a bucket's function is called and not replayed."""

import copy
import weakref
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import distributed
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from rnnlab.backends.cuda import train_step
from rnnlab.backends.cuda.precision import disable_tf32
from rnnlab.backends.packing import PackedLayout
from rnnlab.backends.reference import ReferenceBackend
from rnnlab.backends.train_step import TrainStep
from rnnlab.config.schema import ModelConfig, TrainerConfig
from rnnlab.errors import RunError
from rnnlab.models.embeddings import TokenEmbedding
from rnnlab.models.layers import prepare_model
from rnnlab.models.sequence import SequenceModel
from tests.helpers.cuda import DEVICE, HAS_GPU, CheckingPool, ScheduledBackend, requires_triton

pytestmark = requires_triton

CLASS_COUNT = 3
VOCABULARY_SIZE = 6
SAME_BUCKET = [[5, 3, 1], [6, 2, 2], [5, 2, 2]]  # 9, 10 and 9 tokens


@dataclass(frozen=True)
class Batch:
    rows: np.ndarray
    inputs: torch.Tensor
    layout: PackedLayout
    targets: torch.Tensor


@pytest.fixture(autouse=True)
def graph_pool(monkeypatch):
    if not HAS_GPU:
        monkeypatch.setattr(train_step, "GraphPool", CheckingPool)
    with disable_tf32():
        yield


def create_batch(lengths, pooled):
    layout = PackedLayout.from_lengths(np.array(lengths))
    inputs = torch.randint(VOCABULARY_SIZE, (layout.token_count,), device=DEVICE)
    targets = torch.randint(CLASS_COUNT, (layout.batch_size if pooled else layout.token_count,), device=DEVICE)
    return Batch(np.arange(len(lengths)), inputs, layout, targets)


def compute_loss(model, batch, state):
    logits, state = model(batch.inputs, batch.layout, state)
    loss = cross_entropy(logits, batch.targets, label_smoothing=0.1)
    return loss, loss.detach(), state


def create_steps(pooled, loss_function=compute_loss, **model_options):
    """Return the bucketed step and the general step, on equal models."""
    torch.manual_seed(0)
    config = ModelConfig(cell="tanh", hidden=4, layers=1, **model_options)
    reference = SequenceModel(config, TokenEmbedding(config, VOCABULARY_SIZE), CLASS_COUNT, pooled)
    model = copy.deepcopy(reference)
    prepare_model(model, DEVICE, ScheduledBackend())
    prepare_model(reference, DEVICE, ReferenceBackend())
    trainer_config = TrainerConfig(optimizer="sgd", weight_decay=0.01)
    step = model.backend.create_train_step(model, loss_function, trainer_config, capturable=True)
    return step, TrainStep(reference, loss_function, trainer_config)


def assert_steps_agree(step, reference_step, batches, carries_state=False):
    states = [None, None]
    for number, batch in enumerate(batches, 1):
        actual = step(batch, states[0], lr=0.5 / number, step=number, loss_scale=0.5)
        expected = reference_step(batch, states[1], lr=0.5 / number, step=number, loss_scale=0.5)
        assert float(actual.loss) == pytest.approx(float(expected.loss), rel=1e-4)
        assert float(actual.grad_norm) == pytest.approx(float(expected.grad_norm), rel=1e-4)
        if carries_state:
            states = [actual.state, expected.state]
    torch.testing.assert_close(step.model.state_dict(), reference_step.model.state_dict(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("pooled", "options"),
    [(True, {"pooling": "mean_max", "embedding": 0}), (False, {"embedding": 3})],
    ids=["pooled one-hot", "token-level"],
)
def test_ragged_batches_share_a_bucket_and_train_as_without_padding(pooled, options):
    step, reference_step = create_steps(pooled, **options)
    assert_steps_agree(step, reference_step, [create_batch(lengths, pooled) for lengths in SAME_BUCKET])
    assert len(step.buckets) == 1


def test_final_state_is_the_next_initial_state():
    step, reference_step = create_steps(pooled=False)
    assert_steps_agree(step, reference_step, [create_batch([2, 2], False) for _ in range(3)], carries_state=True)


def test_parameter_frozen_after_a_capture_keeps_its_value():
    steps = create_steps(pooled=True)
    batches = [create_batch([2, 1], True)]
    assert_steps_agree(*steps, batches)
    for step in steps:
        step.model.head.requires_grad_(False)
    expected = copy.deepcopy(steps[0].model.head.state_dict())
    assert_steps_agree(*steps, batches)
    torch.testing.assert_close(steps[0].model.head.state_dict(), expected, rtol=0, atol=0)


def test_buckets_beyond_the_limit_run_without_a_graph(monkeypatch):
    monkeypatch.setattr(train_step, "MAX_GRAPHS", 1)
    step, reference_step = create_steps(pooled=True)
    assert_steps_agree(step, reference_step, [create_batch(lengths, True) for lengths in ([1], [2, 1], [1])])
    assert len(step.buckets) == 1


def test_batch_that_cannot_be_padded_runs_without_a_graph():
    step, reference_step = create_steps(pooled=False)
    batch = create_batch([2, 1], pooled=False)
    probabilities = torch.rand(3, CLASS_COUNT, device=DEVICE).softmax(1)
    assert_steps_agree(step, reference_step, [Batch(batch.rows, batch.inputs, batch.layout, probabilities)])
    assert not step.buckets


def test_loss_that_reads_host_lengths_is_rejected():
    def read_lengths(model, batch, state):
        return batch.layout.lengths.sum() * compute_loss(model, batch, state)

    step, _ = create_steps(pooled=True, loss_function=read_lengths)
    with pytest.raises(AttributeError, match="supports_graph_capture=False"):
        step(create_batch([2, 1], pooled=True), None, lr=0.1, step=1)


def test_graph_that_stores_no_gradient_fails_the_self_check(monkeypatch):
    def capture_result_only(self, function):
        result = function()
        return lambda: result

    monkeypatch.setattr(train_step.GraphPool, "capture", capture_result_only)
    step, _ = create_steps(pooled=True)
    with pytest.raises(RunError, match="the first graph"):
        step(create_batch([1], pooled=True), None, lr=0.1, step=1)


def test_distributed_wrapper_is_released_before_the_first_capture():
    distributed.init_process_group("nccl" if HAS_GPU else "gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        step, reference_step = create_steps(pooled=True)
        wrapper = DistributedDataParallel(step.model)
        step = train_step.GraphTrainStep(wrapper, compute_loss, step.config)
        wrapper = weakref.ref(wrapper)
        assert_steps_agree(step, reference_step, [create_batch([2, 1], pooled=True) for _ in range(2)])
        assert wrapper() is None
    finally:
        distributed.destroy_process_group()

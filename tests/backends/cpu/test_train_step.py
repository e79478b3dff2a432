"""The recorded training step gives the general step's results, or hands the step over to it."""

import copy
import dataclasses

import numpy as np
import pytest
import torch
from torch.nn import functional

from rnnlab.backends.cpu.optimizer import CpuOptimizer
from rnnlab.backends.cpu.runtime import launch
from rnnlab.backends.train_step import TrainStep
from rnnlab.config.compose import Composer
from rnnlab.config.overrides import parse_overrides
from rnnlab.config.schema import ModelConfig, TrainerConfig
from rnnlab.data.datasets import Batch
from rnnlab.experiments.setup import DataCache, create_trainer
from rnnlab.metrics.losses import CrossEntropyLoss, SquaredErrorLoss
from rnnlab.models import embeddings
from rnnlab.models.layers import prepare_model
from rnnlab.models.sequence import SequenceModel
from rnnlab.training.distributed import DistributedContext
from tests.backends.cpu.cases import FUSED, REFERENCE, assert_relatively_close, create_layout
from tests.helpers.datasets import KINDS, TINY, create_task_case

VOCABULARY_SIZE = 40
CLASS_COUNT = 5
SGD = TrainerConfig(optimizer="sgd", weight_decay=0.01)  # Adam would amplify the rounding of tiny gradients


def create_model(inputs="tokens", pooled=True, **options):
    torch.manual_seed(0)
    config = ModelConfig(**{"cell": "gru", "hidden": 11, "embedding": 6} | options)
    if inputs == "features":
        embedding = embeddings.FeatureEmbedding(config, 3)
    else:
        embedding = embeddings.TokenEmbedding(config, VOCABULARY_SIZE)
    model = SequenceModel(config, embedding, VOCABULARY_SIZE if config.tie_embeddings else CLASS_COUNT, pooled)
    prepare_model(model, torch.device("cpu"), FUSED)
    return model


def create_batches(inputs="tokens", pooled=True):
    """Return ragged batches, several of which share a plan, and one whose sequences have one token each."""
    rng = np.random.default_rng(0)
    batches = []
    for batch_size, max_length in [(13, 9)] * 6 + [(13, 1), (2, 30)]:
        layout = create_layout(rng, batch_size, max_length)
        if inputs == "features":
            values = torch.randn(layout.token_count, 3)
        else:
            values = torch.randint(
                VOCABULARY_SIZE, (layout.token_count, 2) if inputs == "sums" else (layout.token_count,)
            )
        targets = torch.randint(CLASS_COUNT, (batch_size if pooled else layout.token_count,))
        batches.append(Batch(np.arange(batch_size), values, layout, targets))
    return batches


def create_loss_function(loss):
    def compute_loss(model, batch, state):
        outputs, final_state = model(batch.inputs, batch.layout, state)
        return loss(outputs, batch.targets, final_state)

    return compute_loss


def from_outputs(function):
    """Return a loss function that reports `function(outputs, batch)`."""

    def compute_loss(model, batch, state):
        loss = function(model(batch.inputs, batch.layout, state)[0], batch)
        return loss, loss.detach(), None

    return compute_loss


def run_steps(train_step, batches, carries_state=False):
    """Return all that the steps report, and the final parameters."""
    torch.manual_seed(1)
    results = []
    state = None
    for step, batch in enumerate(batches, 1):
        result = train_step(batch, state, lr=0.05, step=step)
        state = result.state if carries_state else None
        results += [torch.tensor(result.loss), torch.tensor(result.grad_norm)]
        results += [] if result.state is None else [result.state]
    return results + [parameter.detach() for parameter in train_step.model.parameters()]


def compare_with_general_step(model, compute_loss, batches, backend=REFERENCE, carries_state=False):
    """Assert that the results equal those under autograd on `backend`, and return the recorded steps."""
    general_model = copy.deepcopy(model)
    prepare_model(general_model, torch.device("cpu"), backend)
    train_step = FUSED.create_train_step(model, compute_loss, SGD)
    actual = run_steps(train_step, batches, carries_state)
    assert_relatively_close(actual, run_steps(TrainStep(general_model, compute_loss, SGD), batches, carries_state))
    return list(train_step.recorded_steps.values())


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"cell": "lstm", "bidirectional": True, "layers": 2},
        {"cell": "relu", "embedding": 0, "head": "mlp", "pooling": "mean"},
        {"inputs": "features", "embedding": 0, "pooling": "max"},
        {"inputs": "features", "pooling": "mean_max", "bidirectional": True},
        {"inputs": "sums", "pooled": False, "cell": "tanh"},
        {"pooled": False, "layers": 2, "residual": True, "embedding": 11, "tie_embeddings": True},
        {"cell": "slstm", "pooling": "sum"},
        {"cell": "mgu", "head": "none", "hidden": CLASS_COUNT},
    ],
    ids=str,
)
def test_recorded_step_matches_reference(case):
    batches = create_batches(case.get("inputs"), case.get("pooled", True))
    recorded_steps = compare_with_general_step(create_model(**case), create_loss_function(CrossEntropyLoss()), batches)
    assert all(recorded_steps)
    assert len(recorded_steps) < len(batches)


@pytest.mark.parametrize("inputs", ["tokens", "sums"])
def test_sparse_embedding_gradient_matches_reference(inputs, monkeypatch):
    monkeypatch.setattr(embeddings, "_MAX_DENSE_TABLE_SIZE", 0)
    assert all(
        compare_with_general_step(create_model(), create_loss_function(CrossEntropyLoss()), create_batches(inputs))
    )


def test_dropout_draws_the_masks_of_the_general_step():
    model = create_model(layers=2, dropout=0.3, input_dropout=0.2, recurrent_dropout=0.2, pooling="mean")
    assert all(compare_with_general_step(model, create_loss_function(CrossEntropyLoss()), create_batches(), FUSED))


def test_recurrent_state_persists_between_steps():
    batches = create_batches(pooled=False)[:6]
    model = create_model(pooled=False, cell="lstm")
    assert all(compare_with_general_step(model, create_loss_function(CrossEntropyLoss()), batches, carries_state=True))


def test_more_threads_than_rows_match_reference(monkeypatch):
    monkeypatch.setattr(launch, "_MIN_WORK_PER_THREAD", 1)
    monkeypatch.setattr(launch, "get_thread_count", lambda: 19)
    model = create_model(layers=2, head="mlp", pooling="mean_max", bidirectional=True)
    assert all(compare_with_general_step(model, create_loss_function(CrossEntropyLoss(0.1)), create_batches()))


@pytest.mark.parametrize("class_weights", [None, torch.arange(1.0, CLASS_COUNT + 1)])
def test_smoothed_and_weighted_cross_entropy_matches_reference(class_weights):
    compute_loss = create_loss_function(CrossEntropyLoss(0.2, class_weights))
    assert all(compare_with_general_step(create_model(), compute_loss, create_batches()))


def test_ignored_targets_add_no_loss():
    batches = create_batches(pooled=False)
    for batch in batches:
        batch.targets[1::3] = -100
    assert all(
        compare_with_general_step(create_model(pooled=False), create_loss_function(CrossEntropyLoss(0.1)), batches)
    )


def test_squared_error_matches_reference():
    batches = [
        dataclasses.replace(batch, targets=torch.randn(len(batch.rows), CLASS_COUNT)) for batch in create_batches()
    ]
    assert all(compare_with_general_step(create_model(), create_loss_function(SquaredErrorLoss()), batches))


def one_hot(batch):
    return functional.one_hot(batch.targets, CLASS_COUNT).float()


@pytest.mark.parametrize(
    "function",
    [
        lambda outputs, batch: functional.binary_cross_entropy_with_logits(outputs, one_hot(batch)),
        lambda outputs, batch: functional.l1_loss(outputs, one_hot(batch), reduction="sum"),
        lambda outputs, batch: torch.where(one_hot(batch) > 0, 1 - outputs, 2 / (3 + outputs.tanh())).mean(),
        lambda outputs, batch: (
            (outputs[:, 1:4].t() * outputs[:, 0] - outputs.mean(1)).sum(0, keepdim=True).square().mean()
        ),
        lambda outputs, batch: torch.stack(outputs.unbind(1)[::2], 1).flip(0)[1:].exp().sum(),
        lambda outputs, batch: (torch.cat([outputs, one_hot(batch)], 1) * torch.rand(2 * CLASS_COUNT)).sigmoid().mean(),
    ],
)
def test_composed_loss_is_recorded(function):
    assert all(compare_with_general_step(create_model(), from_outputs(function), create_batches()))


def add_in_place(outputs, batch):
    outputs += 1
    return outputs.square().mean()


@pytest.mark.parametrize(
    "function",
    [
        lambda outputs, batch: outputs.cumsum(0).square().mean(),
        lambda outputs, batch: outputs.square().sum() / len(outputs),
        lambda outputs, batch: outputs.square().sum() / batch.layout.max_length,
        lambda outputs, batch: outputs.square().mean() * (2 if batch.layout.token_count > 65 else 1),
        lambda outputs, batch: outputs.square().mean() * batch.targets.sum().item(),
        lambda outputs, batch: outputs.square().mean() * float(batch.rows.sum()),
        lambda outputs, batch: outputs[batch.targets > 1].square().mean(),
        lambda outputs, batch: functional.cross_entropy(outputs, batch.targets, weight=torch.arange(1.0, 6)),
        lambda outputs, batch: (outputs * batch.targets.double()[:, None]).mean().float(),
        add_in_place,
    ],
)
def test_unsupported_loss_takes_the_general_step(function):
    batches = create_batches(pooled=False)[:6]
    assert not any(compare_with_general_step(create_model(pooled=False), from_outputs(function), batches))


def test_host_value_of_varying_shape_takes_the_general_step():
    def compute_loss(outputs, batch):
        return (outputs * batch.targets[batch.targets > 0].float().mean()).square().mean()

    compare_with_general_step(create_model(pooled=False), from_outputs(compute_loss), create_batches(pooled=False))


def test_changed_module_attribute_is_followed():
    model = create_model(dropout=0.5)
    train_step = FUSED.create_train_step(model, create_loss_function(CrossEntropyLoss()), SGD)
    batch = create_batches()[0]
    assert len({train_step(batch, None, lr=0, step=1).loss for _ in range(2)}) == 2
    model.head.dropout.rate = 0
    assert len({train_step(batch, None, lr=0, step=1).loss for _ in range(2)}) == 1


def test_hook_added_later_sees_every_step():
    model = create_model()
    train_step = FUSED.create_train_step(model, create_loss_function(CrossEntropyLoss()), SGD)
    batch = create_batches()[0]
    train_step(batch, None, lr=0.1, step=1)
    shapes = []
    model.head.register_forward_hook(lambda module, inputs, outputs: shapes.append(outputs.shape))
    for step in (2, 3):
        train_step(batch, None, lr=0.1, step=step)
    assert shapes == [(13, CLASS_COUNT)] * 2


def test_parameter_frozen_with_an_attribute_change_is_not_trained():
    model = create_model()
    train_step = FUSED.create_train_step(model, create_loss_function(CrossEntropyLoss()), TrainerConfig(weight_decay=0))
    model.input.eval().requires_grad_(False)
    expected = model.input.embedding.weight.clone()
    train_step(create_batches()[0], None, lr=0.1, step=1)
    assert torch.equal(model.input.embedding.weight, expected)


def test_freezing_and_unfreezing_are_followed():
    models = [create_model(), create_model()]
    prepare_model(models[1], torch.device("cpu"), REFERENCE)
    batch = create_batches()[0]
    for model, backend in zip(models, (FUSED, REFERENCE), strict=True):
        model.head.requires_grad_(False)
        train_step = backend.create_train_step(model, create_loss_function(CrossEntropyLoss()), SGD)
        for step, frozen in enumerate((model.head, model.input, model.recurrent, model.head), 1):
            model.requires_grad_(True)
            frozen.requires_grad_(False)
            previous_values = [parameter.clone() for parameter in model.parameters()]
            train_step(batch, None, lr=0.1, step=step)
            for parameter, previous in zip(model.parameters(), previous_values, strict=True):
                assert torch.equal(parameter, previous) != parameter.requires_grad
    assert_relatively_close(*([parameter.detach() for parameter in model.parameters()] for model in models))


@pytest.mark.parametrize("kind", ["forward", "forward_pre"])
def test_global_hook_sees_every_step(kind):
    model = create_model()
    train_step = FUSED.create_train_step(model, create_loss_function(CrossEntropyLoss()), SGD)
    batch = create_batches()[0]
    train_step(batch, None, lr=0.1, step=1)
    modules = []
    with getattr(torch.nn.modules.module, f"register_module_{kind}_hook")(lambda module, *_: modules.append(module)):
        for step in (2, 3):
            train_step(batch, None, lr=0.1, step=step)
    assert modules.count(model.head) == 2


@pytest.mark.parametrize("method", ["register_hook", "register_post_accumulate_grad_hook"])
def test_parameter_hook_is_called(method):
    model = create_model()
    train_step = FUSED.create_train_step(model, create_loss_function(CrossEntropyLoss()), SGD)
    shapes = []
    getattr(model.head.output.bias, method)(lambda tensor: shapes.append(tensor.shape))
    train_step(create_batches()[0], None, lr=0.1, step=1)
    assert shapes == [(CLASS_COUNT,)]


@pytest.mark.parametrize("field", ["inputs", "targets"])
def test_out_of_range_id_raises_in_a_recorded_step(field):
    train_step = FUSED.create_train_step(create_model(), create_loss_function(CrossEntropyLoss()), SGD)
    batch = create_batches()[0]
    train_step(batch, None, lr=0.1, step=1)
    getattr(batch, field)[0] = VOCABULARY_SIZE
    with pytest.raises(IndexError):
        train_step(batch, None, lr=0.1, step=2)


def test_results_do_not_depend_on_earlier_recordings():
    compute_loss = create_loss_function(CrossEntropyLoss())
    batches = create_batches()
    results = []
    for warm_up_batches in ([], batches[::-1]):
        model = create_model(dropout=0.2)
        train_step = FUSED.create_train_step(model, compute_loss, SGD)
        for batch in warm_up_batches:
            train_step(batch, None, lr=0, step=1)
        train_step.optimizer.load_state_dict(CpuOptimizer(model.named_parameters(), SGD).state_dict())
        results.append(run_steps(train_step, batches))
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_recorded_and_matches_reference(kind, tmp_path):
    overrides = [*create_task_case(kind, tmp_path).overrides, *TINY]
    config = Composer().compose(parse_overrides(overrides)).with_values({"model.dropout": 0, "model.input_dropout": 0})
    trainer = create_trainer(config, DataCache().get(config).prepared, FUSED, DistributedContext(torch.device("cpu")))
    if kind == "transduce":
        trainer.model.copy_gate = None  # copying runs under autograd
    batches = [trainer.train.get_batch(rows) for rows in trainer.sample_batches(epoch=1)[:3]]
    assert all(compare_with_general_step(trainer.model.train(), trainer.task.compute_loss, batches))

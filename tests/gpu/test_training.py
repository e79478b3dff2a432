"""Whole runs on a GPU, with each engine."""

import signal

import pytest
import torch

import rnnlab
from rnnlab.training.trainer import Trainer
from tests.helpers.assertions import assert_nested_close, have_equal_weights
from tests.helpers.datasets import KINDS, TINY, create_task_case

gpu = pytest.mark.gpu
parametrize_engine = pytest.mark.parametrize("engine", ["fused", "native"])

DEEP = ["model.layers=2", "model.dropout=0.2", "trainer.batch_size=4", "trainer.epochs=3"]
NO_DROPOUT = ["model.dropout=0", "model.input_dropout=0", "trainer.epochs=1"]


@pytest.fixture(params=KINDS)
def case(request, tmp_path):
    case = create_task_case(request.param, tmp_path)
    return case._replace(overrides=[*case.overrides, *TINY])


def train_on_gpu(engine, *overrides):
    return rnnlab.train(*overrides, "trainer.device=cuda", f"model.engine={engine}")


def get_first_loss(run):
    return run.history[0]["train"]["loss"]


@gpu
def test_auto_device_is_the_gpu_unless_the_engine_is_fused():
    assert rnnlab.train("trainer=quick").result["device"] == "cuda:0"
    assert rnnlab.train("trainer=quick", "model.engine=fused").result["device"] == "cpu"


@gpu
@parametrize_engine
@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_training_matches_the_cpu(case, engine, cell):
    overrides = [*case.overrides, *DEEP, *NO_DROPOUT, f"model.cell={cell}"]
    expected = get_first_loss(rnnlab.train(*overrides, "trainer.device=cpu", "model.engine=native"))
    assert get_first_loss(train_on_gpu(engine, *overrides)) == pytest.approx(expected, rel=0.02)


@gpu
@parametrize_engine
def test_resumed_run_equals_uninterrupted_run(case, engine, monkeypatch):
    overrides = [*case.overrides, *DEEP]
    uninterrupted = train_on_gpu(engine, *overrides)
    run_step = Trainer.step

    def interrupt_halfway(self, rows):
        run_step(self, rows)
        if self.state.step == self.total_steps // 2:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", interrupt_halfway)
        train_on_gpu(engine, *overrides, "out=interrupted")
    assert have_equal_weights(rnnlab.train("resume=interrupted").folder, uninterrupted.folder)


@gpu
@parametrize_engine
def test_checkpoint_gives_the_same_results_on_both_devices(case, engine):
    run = train_on_gpu(engine, *case.overrides)
    assert run.result["engine"] == engine
    on_gpu = rnnlab.load(run.folder, "trainer.device=cuda", f"model.engine={engine}")
    on_cpu = rnnlab.load(run.folder, "trainer.device=cpu", "model.engine=native")
    assert_nested_close(on_gpu.evaluate().metrics["loss"], on_cpu.evaluate().metrics["loss"], 1e-2)
    assert len(on_gpu.predict(case.inputs)) == len(case.inputs)
    assert len(on_gpu.inspect(case.inputs[0])) == len(on_cpu.inspect(case.inputs[0]))


@gpu
def test_generation_matches_the_cpu(tmp_path):
    run = train_on_gpu("fused", *create_task_case("language", tmp_path).overrides, *TINY, "model.layers=2")
    on_gpu, on_cpu = (
        rnnlab.load(run.folder, f"trainer.device={device}", "model.engine=fused").generate("the", length=40, seed=1)
        for device in ("cuda", "cpu")
    )
    assert on_gpu == on_cpu


@gpu
@parametrize_engine
def test_no_step_waits_for_the_device(case, engine, monkeypatch):
    """A capture does wait, once per bucket, so only a repeated call is checked."""

    def repeat_strictly(method):
        def run(*arguments):
            method(*arguments)
            torch.cuda.set_sync_debug_mode("error")
            try:
                return method(*arguments)
            finally:
                torch.cuda.set_sync_debug_mode("default")

        return run

    for name in ("_assemble_batch", "step"):
        monkeypatch.setattr(Trainer, name, repeat_strictly(getattr(Trainer, name)))
    assert train_on_gpu(engine, *case.overrides, "trainer.schedule=constant").result["status"] == "finished"


@pytest.mark.parametrize(
    ("device", "engine"),
    [pytest.param("cuda", "fused", marks=gpu), pytest.param("cuda", "native", marks=gpu), ("cpu", "native")],
)
def test_bf16_loss_is_close_to_float32_loss(case, device, engine):
    overrides = [*case.overrides, f"trainer.device={device}", f"model.engine={engine}", "trainer.epochs=1"]
    actual = get_first_loss(rnnlab.train(*overrides, "trainer.precision=bf16"))
    expected = get_first_loss(rnnlab.train(*overrides, "trainer.precision=fp32"))
    assert actual != expected
    assert actual == pytest.approx(expected, rel=0.1)


@gpu
@pytest.mark.parametrize("option", ["model.cell=slstm", "model.recurrent_dropout=0.2", "model.residual=true"])
def test_model_options_train(option, tmp_path):
    overrides = [*create_task_case("language", tmp_path).overrides, *TINY, "model.layers=2", "model.dropout=0", option]
    expected = get_first_loss(rnnlab.train(*overrides, "trainer.device=cpu", "model.engine=loop"))
    assert get_first_loss(train_on_gpu("fused", *overrides)) == pytest.approx(expected, rel=0.05)

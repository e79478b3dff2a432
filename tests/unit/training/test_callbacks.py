"""The public callbacks, and the loss within an epoch."""

import pytest

import rnnlab

SMALL = ["task=char-transduce", "task.examples=400", "model.hidden=4", "trainer.batch_size=32"]


class Recorder(rnnlab.Callback):
    def __init__(self):
        self.events = []
        self.losses = []

    def on_train_start(self, trainer):
        self.events.append("start")

    def on_log(self, trainer, step, loss):
        self.losses.append([step, loss])

    def on_epoch_end(self, trainer, record):
        self.events.append(record["epoch"])

    def on_run_end(self, run):
        self.events.append(run.result["status"])


def test_hooks_run_in_order():
    recorder = Recorder()
    run = rnnlab.train(*SMALL, "trainer.epochs=2", callbacks=[recorder])
    assert recorder.events == ["start", 1, 2, "finished"]
    assert recorder.losses == [pair for record in run.history for pair in record["step_losses"]]


def test_one_epoch_has_loss_curve():
    [record] = rnnlab.train(*SMALL, "trainer.epochs=1").history
    steps, losses = zip(*record["step_losses"], strict=True)
    assert len(steps) > 5
    assert steps == tuple(range(1, len(steps) + 1))
    assert losses[-1] < record["train"]["loss"] < losses[0]


def test_callback_stops_training():
    class StopAfterTwoEpochs(rnnlab.Callback):
        def should_stop(self, trainer):
            return len(trainer.state.history) == 2

    run = rnnlab.train(*SMALL, "trainer.epochs=5", callbacks=[StopAfterTwoEpochs()])
    assert (len(run.history), run.result["status"]) == (2, "finished")


def test_error_in_callback_is_raised_unchanged_and_run_resumes():
    class OfflineTracker(rnnlab.Callback):
        def on_epoch_end(self, trainer, record):
            raise ConnectionError("offline")

    with pytest.raises(ConnectionError, match="offline"):
        rnnlab.train(*SMALL, "trainer.epochs=2", "out=run", callbacks=[OfflineTracker()])
    recorder = Recorder()
    rnnlab.train("resume=run", callbacks=[recorder])
    assert recorder.events == ["start", 2, "finished"]

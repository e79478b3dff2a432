"""Callbacks that stop a run at a chosen point."""

import rnnlab


class InterruptAtStep(rnnlab.Callback):
    """Raise `KeyboardInterrupt` after `step`, as a second Ctrl-C does: nothing more is saved."""

    def __init__(self, step):
        self.step = step

    def on_step_end(self, trainer):
        if trainer.state.step == self.step:
            raise KeyboardInterrupt

"""Train recurrent networks. `train` and `sweep` make runs, and `load` opens one."""

import logging

from rnnlab.api import load, sweep, train, tune
from rnnlab.errors import InputError, RunError
from rnnlab.training.callbacks import Callback

__all__ = ["Callback", "InputError", "RunError", "load", "sweep", "train", "tune"]

logging.getLogger(__name__).setLevel(logging.INFO)

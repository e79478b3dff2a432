"""`rnnlab` with `model.engine=loop` replaced by the bucketed step, and with gloo as the process group on any device.

The recurrence stays the reference's, because Triton's interpreter is too slow for whole runs.
"""

import functools
import sys

import torch
from torch.nn import functional

from rnnlab.backends import registry
from rnnlab.backends.cuda import train_step
from rnnlab.backends.cuda.backend import CudaBackend
from rnnlab.backends.cuda.static_batch import StaticLayout
from rnnlab.backends.packing import PackedLayout, TokenLookup
from rnnlab.backends.reference import ReferenceBackend
from rnnlab.cli.main import run_command
from tests.helpers.cuda import CheckingPool


class BucketedBackend(ReferenceBackend):
    create_train_step = CudaBackend.create_train_step

    def run_recurrent(self, stack, inputs, layout, initial_state=None, return_outputs=True):
        """Treat padding tokens as the kernels do: skip them, and give them zero outputs."""
        if not isinstance(layout, StaticLayout):
            return super().run_recurrent(stack, inputs, layout, initial_state)
        unpadded = PackedLayout.from_lengths(layout.get_lengths(torch.device("cpu")).numpy())
        tokens = slice(unpadded.token_count)
        inputs = inputs._replace(ids=inputs.ids[tokens]) if isinstance(inputs, TokenLookup) else inputs[tokens]
        outputs, state = super().run_recurrent(stack, inputs, unpadded, initial_state)
        return functional.pad(outputs, (0, 0, 0, layout.token_count - unpadded.token_count)), state


def replace_loop_engine(set_attribute=setattr):
    """Make `model.engine=loop` use `BucketedBackend`, through `set_attribute`."""
    get_backend = registry.get_backend
    backend = BucketedBackend()
    set_attribute(train_step, "GraphPool", CheckingPool)
    set_attribute(registry, "get_backend", lambda name, *args: backend if name == "loop" else get_backend(name, *args))


if __name__ == "__main__":
    if not torch.cuda.is_available():
        replace_loop_engine()
    initialize = functools.partial(torch.distributed.init_process_group, "gloo")
    torch.distributed.init_process_group = lambda backend, **options: initialize(**options)  # NCCL needs a GPU per rank
    sys.exit(run_command(sys.argv[1:]))

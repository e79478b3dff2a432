"""The thread count and, under torchrun, the other processes."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

import torch
import torch.distributed as distributed

from rnnlab.errors import RnnlabError
from rnnlab.utils.limits import get_cpu_count

Value = TypeVar("Value")


@contextmanager
def limit_threads(thread_count: int | None) -> Iterator[None]:
    """Run with `thread_count` threads; None keeps PyTorch's count, up to the CPUs that this process may use."""
    previous_count = torch.get_num_threads()
    thread_count = thread_count or min(previous_count, get_cpu_count())
    if thread_count == previous_count:
        yield
        return
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1
    host_group: "distributed.ProcessGroup | None" = None  # communicates without touching a GPU

    @staticmethod
    @contextmanager
    def join(device: torch.device) -> Iterator["DistributedContext"]:
        """Join torchrun's process group, if there is one."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            yield DistributedContext(device)
            return
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            host_group = cast(distributed.ProcessGroup, distributed.new_group(backend="gloo"))
            yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size(), host_group)
        finally:
            distributed.destroy_process_group()

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def wrap_model(self, model: torch.nn.Module) -> torch.nn.Module:
        """Return `model`, with its gradients averaged over the processes."""
        if self.world_size == 1:
            return model
        return torch.nn.parallel.DistributedDataParallel(model, broadcast_buffers=False)

    def all_gather(self, value: Value) -> list[Value]:
        """Return each process's `value`, by rank."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value, self.host_group)
        return values

    def run_on_rank_zero(self, function: Callable[[], Value]) -> Value:
        """Call `function` in the first process, and return its result, or raise its error, in all of them."""
        if self.world_size == 1:
            return function()
        outcomes: list[Value | Exception] = []
        if self.is_rank_zero:
            try:
                outcomes.append(function())
            except (RnnlabError, OSError) as error:
                outcomes.append(error)
        outcome = self.all_gather(outcomes)[0][0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

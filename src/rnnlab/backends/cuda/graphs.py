"""Capture functions as CUDA graphs. Only a GPU can run this module."""

import gc
from collections.abc import Callable
from typing import TypeVar

import torch

ResultT = TypeVar("ResultT")

_MEMORY_FRACTION = 0.25  # of the device's memory, for the graphs of one pool


class GraphPool:
    """Graphs that share their working memory, so a result is valid only until the next replay of any of them."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)  # the default stream can't be captured
        self._handle = torch.cuda.graph_pool_handle()
        self._available_bytes = _MEMORY_FRACTION * torch.cuda.get_device_properties(device).total_memory

    def capture(self, function: Callable[[], ResultT]) -> Callable[[], ResultT]:
        """Return a function that replays `function`, or `function` itself if its graph would exceed the memory limit.

        `function` is run once beforehand, to compile kernels. That run doesn't consume random numbers; undoing its
        other effects is up to the caller.
        """
        torch.cuda.synchronize(self._device)
        with torch.cuda.stream(self._stream):
            torch.cuda.reset_peak_memory_stats()
            allocated_bytes = torch.cuda.memory_allocated()
            with torch.random.fork_rng([self._device]):
                function()
            self._stream.synchronize()
            required_bytes = torch.cuda.max_memory_allocated() - allocated_bytes
            if required_bytes > self._available_bytes:
                torch.cuda.empty_cache()  # other streams can't reuse this one's blocks
                return function
            self._available_bytes -= required_bytes
            graph, result = self._record_graph(function)
            self._stream.synchronize()

        def replay() -> ResultT:
            graph.replay()
            return result

        return replay

    def _record_graph(self, function: Callable[[], ResultT]) -> tuple[torch.cuda.CUDAGraph, ResultT]:
        """Do what `torch.cuda.graph` does, without its full garbage collection, which costs more than a capture."""
        graph = torch.cuda.CUDAGraph()
        was_collecting = gc.isenabled()
        gc.disable()  # destroying an unreachable graph would invalidate this capture
        graph.capture_begin(self._handle, capture_error_mode="thread_local")
        try:
            return graph, function()
        finally:
            if was_collecting:
                gc.enable()
            graph.capture_end()

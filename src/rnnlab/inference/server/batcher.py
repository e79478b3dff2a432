"""Run requests on one model thread, and merge the prediction requests that wait for it into batches."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

InputT = TypeVar("InputT")
OutputT = TypeVar("OutputT")
ResultT = TypeVar("ResultT")


class QueueFullError(Exception):
    """`max_requests` requests are already waiting or running."""


@dataclass(frozen=True)
class _Request(Generic[InputT, OutputT]):
    inputs: Sequence[InputT]
    future: "asyncio.Future[Sequence[OutputT]]"


class Batcher(Generic[InputT, OutputT]):
    """Uses no timer: a batch is the requests that have arrived by the time that the model thread is free.

    Its methods must be called from one event loop.
    """

    def __init__(
        self, predict: Callable[[Sequence[InputT]], Sequence[OutputT]], max_batch_size: int, max_requests: int
    ) -> None:
        self._predict = predict
        self._max_batch_size = max_batch_size
        self._max_requests = max_requests
        self._request_count = 0
        self._queue: deque[_Request[InputT, OutputT]] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="model")

    async def predict_inputs(self, inputs: Sequence[InputT]) -> Sequence[OutputT]:
        """Return `predict(inputs)`, computed together with other requests' inputs."""
        self._require_capacity()
        request: _Request[InputT, OutputT] = _Request(inputs, asyncio.get_running_loop().create_future())
        self._queue.append(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain_queue())
        return await self._wait_for(request.future)

    async def run_alone(self, function: Callable[[], ResultT]) -> ResultT:
        """Return `function()`, called on the model thread between batches."""
        self._require_capacity()
        return await self._wait_for(asyncio.wrap_future(self._executor.submit(function)))

    def close(self) -> None:
        """Wait for the model thread to finish."""
        self._executor.shutdown()

    def _require_capacity(self) -> None:
        if self._request_count >= self._max_requests:
            raise QueueFullError

    async def _wait_for(self, future: "asyncio.Future[ResultT]") -> ResultT:
        self._request_count += 1
        try:
            return await future
        finally:
            self._request_count -= 1

    async def _drain_queue(self) -> None:
        while self._queue:
            await self._collect_ready_requests()
            await self._run_batch(self._take_batch())

    async def _collect_ready_requests(self) -> None:
        """Let the event loop read the requests that have already arrived, until the bounded queue stops growing."""
        queue_length = 0
        while queue_length != len(self._queue):
            queue_length = len(self._queue)
            await asyncio.sleep(0)  # the loop reads the sockets
            await asyncio.sleep(0)  # the routes enqueue what was read

    def _take_batch(self) -> list[_Request[InputT, OutputT]]:
        batch = [self._queue.popleft()]
        batch_size = len(batch[0].inputs)
        while self._queue and batch_size + len(self._queue[0].inputs) <= self._max_batch_size:
            batch.append(self._queue.popleft())
            batch_size += len(batch[-1].inputs)
        return batch

    async def _run_batch(self, batch: Sequence[_Request[InputT, OutputT]]) -> None:
        """Complete each request's future. If the batch fails, bisect it, so that only the faulty requests fail."""
        inputs = [item for request in batch for item in request.inputs]
        try:
            outputs = await asyncio.wrap_future(self._executor.submit(self._predict, inputs))
        except Exception as error:
            if len(batch) > 1:
                await self._run_batch(batch[: len(batch) // 2])
                await self._run_batch(batch[len(batch) // 2 :])
            elif not batch[0].future.cancelled():
                batch[0].future.set_exception(error)
            return
        start = 0
        for request in batch:
            stop = start + len(request.inputs)
            if not request.future.cancelled():
                request.future.set_result(outputs[start:stop])
            start = stop

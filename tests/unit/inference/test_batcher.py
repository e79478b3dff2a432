import asyncio

import pytest

from rnnlab.inference.server.batcher import Batcher, QueueFullError


def submit_concurrently(requests, max_batch_size=100, max_requests=100):
    """Return each request's outputs or exception, and the batches that the model saw."""
    batches = []

    def invert_values(inputs):
        batches.append(inputs)
        return [1 / value for value in inputs]

    async def submit_all():
        batcher = Batcher(invert_values, max_batch_size, max_requests)
        outputs = await asyncio.gather(*map(batcher.predict_inputs, requests), return_exceptions=True)
        batcher.close()
        return outputs

    return asyncio.run(submit_all()), batches


def test_concurrent_requests_share_batch():
    outputs, batches = submit_concurrently([[1, 2], [], [4]])
    assert outputs == [[1, 0.5], [], [0.25]]
    assert batches == [[1, 2, 4]]


def test_batch_size_is_limited():
    _, batches = submit_concurrently([[1, 2], [4], [5, 8]], max_batch_size=3)
    assert batches == [[1, 2, 4], [5, 8]]


@pytest.mark.parametrize("faulty_index", range(5))
def test_faulty_request_fails_alone(faulty_index):
    outputs, _ = submit_concurrently([[0 if index == faulty_index else 2] for index in range(5)])
    assert isinstance(outputs.pop(faulty_index), ZeroDivisionError)
    assert outputs == [[0.5]] * 4


def test_full_queue_refuses_request():
    outputs, _ = submit_concurrently([[1], [2], [4]], max_requests=2)
    assert outputs[:2] == [[1], [0.5]]
    assert isinstance(outputs[2], QueueFullError)

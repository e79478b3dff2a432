import numpy as np
import pytest
import torch

from rnnlab.backends.cuda.static_batch import StaticBatch, get_bucket_key, round_up_to_bucket
from rnnlab.data.datasets import Batch
from tests.helpers.cuda import create_layout

CPU = torch.device("cpu")


def create_batch(seed):
    layout = create_layout(batch_size=8, max_length=9 + seed % 4, seed=seed)
    generator = torch.Generator().manual_seed(seed)
    inputs = torch.randn(layout.token_count, 2, generator=generator)
    return Batch(np.arange(8), inputs, layout, torch.randint(5, (layout.token_count,), generator=generator))


def test_buckets_add_less_than_a_quarter_and_grow_logarithmically():
    buckets = [round_up_to_bucket(size, 3) for size in range(1, 4097)]
    assert all(size <= bucket < 1.25 * size for size, bucket in enumerate(buckets, 1))
    assert len(set(buckets)) <= 4 * 12


def test_reused_buffers_hold_exactly_the_last_batch():
    buckets = {}
    for batch in map(create_batch, range(40)):
        static = buckets.setdefault(get_bucket_key(batch, None), StaticBatch(batch, None, CPU))
        static.load(batch, None)
        padded = static.batch
        token_count = batch.layout.token_count
        assert padded.inputs[:token_count].equal(batch.inputs)
        assert padded.targets[:token_count].equal(batch.targets)
        assert not padded.inputs[token_count:].any()
        assert (padded.targets[token_count:] == -100).all()
        assert padded.layout.get_lengths(CPU).tolist() == batch.layout.lengths.tolist()
        steps = padded.layout.pad(padded.inputs, fill=7)
        assert steps[: batch.layout.max_length].equal(batch.layout.pad(batch.inputs, fill=7))
        assert (steps[batch.layout.max_length :] == 7).all()
        assert padded.layout.unpad(steps).equal(padded.inputs)
    assert len(buckets) < 10


@pytest.mark.parametrize("name", ["lengths", "batch_sizes", "offsets", "step_indices", "row_indices"])
def test_host_attributes_are_unavailable(name):
    with pytest.raises(AttributeError, match="a captured step can't read layout"):
        getattr(StaticBatch(create_batch(0), None, CPU).batch.layout, name)

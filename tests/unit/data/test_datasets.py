import itertools

import numpy as np
import pytest
import torch

from rnnlab.data.datasets import Dataset, RaggedArray, TokenStream


def create_dataset(seed):
    """Return 100 sequences of random lengths, each filled with its own index, which is also its target."""
    lengths = np.random.default_rng(seed).integers(1, 20, 100)
    return Dataset(None, RaggedArray.from_lengths(np.repeat(np.arange(100), lengths), lengths), torch.arange(100))


@pytest.mark.parametrize("seed", range(5))
def test_sequential_batches_are_contiguous(seed):
    text = RaggedArray.from_lengths(torch.arange(1001 + seed), [1000 + seed])
    stream = TokenStream(None, text, window=7, carries_state=True)
    batches = [stream.get_batch(rows) for rows in stream.sample_batches(4, np.random.default_rng(seed))]
    assert all(batch.targets.equal(batch.inputs + 1) for batch in batches)
    assert all(previous.targets[-4:].equal(batch.inputs[:4]) for previous, batch in itertools.pairwise(batches))


@pytest.mark.parametrize("seed", range(3))
def test_an_epoch_has_every_example_once_with_its_target(seed):
    data = create_dataset(seed)
    batches = [data.get_batch(rows) for rows in data.sample_batches(3, np.random.default_rng(seed))]
    assert sorted(torch.cat([batch.targets for batch in batches]).tolist()) == list(range(100))
    assert all(batch.inputs.equal(batch.targets[batch.layout.row_indices]) for batch in batches)


def test_map_batches_returns_example_order():
    assert create_dataset(0).map_batches(lambda batch: batch.targets, batch_size=7).tolist() == list(range(100))

"""`PackedLayout` against torch's `PackedSequence`."""

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tests.helpers.recurrent import create_layout


@pytest.mark.parametrize("lengths", [[1], [4, 4], [7, 3, 3, 1]])
def test_layout_matches_packed_sequence(lengths):
    padded = torch.randn(lengths[0], len(lengths), 2)
    expected = pack_padded_sequence(padded, lengths)
    layout = create_layout(lengths)
    assert layout.batch_sizes.tolist() == expected.batch_sizes.tolist()
    assert layout.lengths.tolist() == lengths
    assert layout.batch_sizes.dtype == layout.lengths.dtype == layout.row_indices.dtype == np.int64
    assert torch.equal(layout.unpad(padded), expected.data)
    assert torch.equal(padded[layout.step_indices, layout.row_indices], expected.data)
    assert torch.equal(layout.pad(expected.data, -1), pad_packed_sequence(expected, padding_value=-1)[0])

"""Finding windows that were cut from one recording with an overlap, so that a split keeps them together."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rnnlab.data.examples import Examples, FloatArray
from rnnlab.data.window_links import Link, find_links
from rnnlab.errors import InputError

_MIN_LINKED_FRACTION = 0.1
_BLOCK_COUNT = 10  # a recording that holds over a third of the windows is cut into its share of these
_MIN_BLOCK_WINDOWS = 4  # a block's span, in window lengths
_MIN_GROUP_COUNT = 3

logger = logging.getLogger(__name__)


def group_overlapping_windows(examples: Examples) -> Examples:
    """Return `examples` with a group for each run of overlapping windows, or unchanged if few of them overlap."""
    windows = examples.arrays
    links = find_links(windows)
    linked_count = len({later for later, _, _ in links})
    if linked_count < max(2, _MIN_LINKED_FRACTION * len(windows)):
        return examples

    groups = [""] * len(windows)
    for starts in _find_recordings(len(windows), links):
        for block in _cut_into_blocks(starts, windows):
            # A name from the contents makes the split independent of the rows' order.
            name = hashlib.sha256(windows[block[0]].tobytes()).hexdigest()
            for row in block:
                groups[row] = name
    rows = [row for row, group in enumerate(groups) if group]
    group_count = len(set(groups) - {""})
    if group_count < _MIN_GROUP_COUNT:
        raise InputError(
            f"The {len(windows):,} sequences are overlapping windows of too short a recording to split without "
            "leakage. Add data, or give task.val_path and task.test_path."
        )
    logger.info(
        f"{linked_count:,} of the {len(windows):,} sequences overlap an earlier one, so the split keeps "
        f"{group_count:,} runs of windows together."
    )
    if len(rows) < len(windows):
        logger.warning(f"Skipped {len(windows) - len(rows):,} window(s) that span the boundary between two such runs.")
    return replace(examples, groups=groups).take(rows)


def _find_recordings(window_count: int, links: list[Link]) -> list[dict[int, int]]:
    """Return, for each connected set of windows, every window's start within the recording."""
    neighbors = defaultdict(list)
    for later, earlier, offset in links:
        neighbors[earlier].append((later, offset))
        neighbors[later].append((earlier, -offset))
    recordings = []
    visited: set[int] = set()
    for first in range(window_count):
        if first in visited:
            continue
        starts = {first: 0}
        pending = [first]
        while pending:
            row = pending.pop()
            for neighbor, offset in neighbors[row]:
                if neighbor not in starts:
                    starts[neighbor] = starts[row] + offset
                    pending.append(neighbor)
        visited.update(starts)
        recordings.append(starts)
    return recordings


def _cut_into_blocks(starts: dict[int, int], windows: Sequence[FloatArray]) -> list[list[int]]:
    """Return the windows of one recording in consecutive blocks, without those that reach into the next block."""
    rows = sorted(starts, key=starts.__getitem__)
    origin = starts[rows[0]]
    span = max(starts[row] + len(windows[row]) for row in rows) - origin
    block_count = min(
        round(_BLOCK_COUNT * len(rows) / len(windows)), span // (_MIN_BLOCK_WINDOWS * len(windows[rows[0]]))
    )
    if block_count < 2 or len(rows) <= len(windows) / _MIN_GROUP_COUNT:
        return [rows]
    blocks = defaultdict(list)
    for row in rows:
        first_block = (starts[row] - origin) * block_count // span
        if (starts[row] - origin + len(windows[row]) - 1) * block_count // span == first_block:
            blocks[first_block].append(row)
    return list(blocks.values())

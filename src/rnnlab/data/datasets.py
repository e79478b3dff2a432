"""Encoded examples, and the batches built from them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rnnlab.backends.packing import IndexArray, PackedLayout, to_device
from rnnlab.data import samplers
from rnnlab.data.examples import Examples

_MAX_EVAL_BATCH_SIZE = 512
_MAX_EVAL_BATCH_TOKENS = 32_768


@dataclass(frozen=True)
class RaggedArray:
    """Non-empty sequences as slices of one tensor. The slices may overlap."""

    values: Tensor
    starts: IndexArray
    lengths: IndexArray

    @staticmethod
    def from_lengths(values: ArrayLike | Tensor, lengths: ArrayLike) -> RaggedArray:
        """Split `values` into consecutive sequences of `lengths`."""
        sizes = np.asarray(lengths, np.int64)
        return RaggedArray(torch.as_tensor(values), np.cumsum(sizes) - sizes, sizes)

    def __len__(self) -> int:
        return len(self.starts)

    def pack(self, rows: IndexArray, layout: PackedLayout, device: torch.device, shift: int = 0) -> Tensor:
        """Return the sequences `rows`, offset by `shift` steps, as (token_count, ...). Token ids become int64."""
        indices = (self.starts[rows] + shift)[layout.row_indices] + layout.step_indices
        packed = self.values.index_select(0, to_device(indices, self.values.device)).to(device, non_blocking=True)
        return packed.long() if packed.dtype in (torch.int16, torch.int32) else packed

    def to(self, device: torch.device) -> RaggedArray:
        """Return a copy whose `values` are on `device`."""
        return replace(self, values=self.values.to(device))


@dataclass(frozen=True)
class Batch:
    rows: IndexArray  # example indices, longest first; on the host, so a loss must not read them
    inputs: Tensor  # (token_count, ...)
    layout: PackedLayout
    targets: Tensor  # (batch_size, ...) or (token_count, ...); empty for unlabeled inputs


@dataclass
class Dataset:
    examples: Examples
    inputs: RaggedArray
    targets: Tensor | RaggedArray = field(default_factory=lambda: torch.empty(0))  # per example, per step, or empty
    device: torch.device = torch.device("cpu")

    carries_state = False  # whether each training batch continues the previous one

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def token_count(self) -> int:
        return int(self.inputs.lengths.sum())

    def describe_size(self) -> str:
        """Return the size for the log: in tokens for one long text, else in examples."""
        return f"{self.token_count:,} tokens" if len(self.examples) == 1 else f"{len(self):,} examples"

    def count_targets(self, rows: IndexArray) -> int:
        """Return the number of terms in the mean loss of the examples `rows`."""
        return int(self._scored_step_counts[rows].sum()) if isinstance(self.targets, RaggedArray) else len(rows)

    @cached_property
    def _scored_step_counts(self) -> IndexArray:
        """Each example's number of targets, without the negative class ids, which add no loss."""
        targets = self.targets
        assert isinstance(targets, RaggedArray)
        if targets.values.is_floating_point():
            return targets.lengths
        ignored = np.flatnonzero((targets.values < 0).cpu().numpy())
        ignored_counts = ignored.searchsorted(targets.starts + targets.lengths) - ignored.searchsorted(targets.starts)
        return targets.lengths - ignored_counts

    def get_max_batch_tokens(self, batch_size: int) -> int:
        """Return the token count of the `batch_size` longest examples."""
        return int(np.sort(self.inputs.lengths)[-batch_size:].sum())

    def sample_batches(self, batch_size: int, rng: np.random.Generator) -> list[IndexArray]:
        """Return the `rows` of each training batch of one epoch."""
        return samplers.sample_length_buckets(self.inputs.lengths, batch_size, rng)

    def sample_epoch(self, batch_size: int, min_batch_count: int, rng: np.random.Generator) -> list[IndexArray]:
        """Return the result of `sample_batches`, or repeated passes if that has fewer than `min_batch_count`."""
        batches = self.sample_batches(batch_size, rng)
        if len(batches) >= min_batch_count:
            return batches
        return samplers.sample_repeated_batches(self.inputs.lengths, batch_size, min_batch_count, rng)

    def get_batch(self, rows: IndexArray) -> Batch:
        """Return the batch of the examples `rows`, which must be sorted longest first."""
        layout = PackedLayout.from_lengths(self.inputs.lengths[rows])
        return Batch(rows, self.inputs.pack(rows, layout, self.device), layout, self._get_targets(rows, layout))

    def _get_targets(self, rows: IndexArray, layout: PackedLayout) -> Tensor:
        if isinstance(self.targets, RaggedArray):
            return self.targets.pack(rows, layout, self.device)
        if not len(self.targets):
            return self.targets
        return self.targets[to_device(rows, self.targets.device)].to(self.device, non_blocking=True)

    def iterate_batches(self, batch_size: int | None = None) -> Iterator[Batch]:
        """Yield every example once, longest first. Without `batch_size`, bound each batch's token count."""
        remaining = samplers.sort_longest_first(np.arange(len(self), dtype=np.int64), self.inputs.lengths)
        while len(remaining):
            max_row_count = max(1, _MAX_EVAL_BATCH_TOKENS // self.inputs.lengths[remaining[0]])
            rows, remaining = np.split(remaining, [batch_size or min(_MAX_EVAL_BATCH_SIZE, max_row_count)])
            yield self.get_batch(rows)

    def get_step_indices(self, batch: Batch) -> IndexArray:
        """Return the index of each packed step of `batch` among the steps of all examples, in example order."""
        return self._step_offsets[batch.rows][batch.layout.row_indices] + batch.layout.step_indices

    @cached_property
    def _step_offsets(self) -> IndexArray:
        return np.cumsum(self.inputs.lengths) - self.inputs.lengths

    def map_batches(self, function: Callable[[Batch], Tensor], batch_size: int | None = None) -> Tensor:
        """Return `function`'s result for each example as (example_count, ...), in example order, on the CPU."""
        rows = []
        outputs = []
        for batch in self.iterate_batches(batch_size):
            rows.append(batch.rows)
            outputs.append(function(batch).cpu())
        return torch.cat(outputs)[np.argsort(np.concatenate(rows))]

    def to(self: _DatasetT, device: torch.device) -> _DatasetT:
        """Return a copy that yields batches on `device`. The data moves there if under 25% of its free memory."""
        if device.type == "cpu":
            return self
        if device.type == "cuda" and self.inputs.values.nbytes >= torch.cuda.mem_get_info(device)[0] / 4:
            return replace(self, device=device)
        return replace(self, device=device, inputs=self.inputs.to(device), targets=self.targets.to(device))


_DatasetT = TypeVar("_DatasetT", bound=Dataset)


@dataclass
class TokenStream(Dataset):
    """One long text for training a language model. A row is the index at which a window starts."""

    window: int = 0
    carries_state: bool = False

    def __len__(self) -> int:
        return self.token_count // self.window

    def count_targets(self, rows: IndexArray) -> int:
        return len(rows) * self.window

    def get_max_batch_tokens(self, batch_size: int) -> int:
        return min(batch_size, len(self)) * self.window

    def sample_batches(self, batch_size: int, rng: np.random.Generator) -> list[IndexArray]:
        starts = samplers.sample_window_starts(self.token_count, self.window, rng)
        if self.carries_state:
            return samplers.sample_sequential_batches(starts, batch_size, rng)
        return samplers.split_into_batches(rng.permutation(starts), batch_size)

    def get_batch(self, rows: IndexArray) -> Batch:
        indices = (np.arange(self.window + 1, dtype=np.int64)[:, None] + rows).ravel()
        text = self.inputs.values
        ids = text.index_select(0, to_device(indices, text.device)).to(self.device, torch.int64, non_blocking=True)
        return Batch(rows, ids[: -len(rows)], PackedLayout.dense(self.window, len(rows)), ids[len(rows) :])


@dataclass(frozen=True)
class Seq2SeqBatch(Batch):
    """A batch for teacher forcing. `targets` and `decoder_inputs` are packed by `decoder_layout`."""

    decoder_inputs: Tensor
    decoder_layout: PackedLayout
    decoder_order: Tensor  # indices into `rows`, longest answer first


@dataclass
class Seq2SeqDataset(Dataset):
    """Inputs with answers. In `targets.values`, the end token precedes and follows each answer."""

    targets: RaggedArray

    def get_batch(self, rows: IndexArray) -> Seq2SeqBatch:
        layout = PackedLayout.from_lengths(self.inputs.lengths[rows])
        decoder_order = np.argsort(-self.targets.lengths[rows], kind="stable")
        decoder_rows = rows[decoder_order]
        decoder_layout = PackedLayout.from_lengths(self.targets.lengths[decoder_rows])
        return Seq2SeqBatch(
            rows=rows,
            inputs=self.inputs.pack(rows, layout, self.device),
            layout=layout,
            targets=self.targets.pack(decoder_rows, decoder_layout, self.device),
            decoder_inputs=self.targets.pack(decoder_rows, decoder_layout, self.device, shift=-1),
            decoder_layout=decoder_layout,
            decoder_order=to_device(decoder_order, self.device),
        )

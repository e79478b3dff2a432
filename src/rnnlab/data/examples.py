"""Examples as they were read, before any preprocessing."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

SPLITS = ("train", "val", "test")

FloatArray = NDArray[np.float32]
ImageArray = NDArray[np.uint8]


class Span(NamedTuple):
    """An entity: the characters `start` to `end` (exclusive) of a text."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, eq=False)
class Audio:
    """A mono recording: `samples` of shape (sample_count,), from -1 to 1."""

    samples: FloatArray
    sample_rate: int

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def size(self) -> int:
        """The sample count, under the name that an array gives it."""
        return self.samples.size

    def tobytes(self) -> bytes:
        return self.samples.tobytes()


# A text, a numeric sequence (steps, features), an image (height, width[, 3]) or a recording.
Input = str | FloatArray | ImageArray | Audio
# A label, tags or an answer; a number; several labels; entities; a vector (size,) or one per step (steps, size).
Target = str | float | tuple[str, ...] | tuple[Span, ...] | NDArray[np.float64] | None
# Arrays of one shape may be stacked.
Inputs = Sequence[Input] | FloatArray | ImageArray

_Item = TypeVar("_Item")


class Record(NamedTuple):
    """An input to predict for, and the columns of its row, which are copied to the output."""

    input: object
    columns: dict[str, object]


@dataclass(frozen=True)
class Examples:
    inputs: Inputs
    targets: Sequence[Target]
    lines: Sequence[int] | None = None  # each example's line in its file, from 1
    groups: Sequence[str] | None = None  # examples of one group stay in one split
    file_names: Sequence[str] | None = None  # where each example is a file: its path within the data's directory

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def input_sequence(self) -> Sequence[Input]:
        """`inputs` as a sequence, which a stacked array is along its first axis."""
        return cast(Sequence[Input], self.inputs)

    @property
    def texts(self) -> Sequence[str]:
        """`inputs`, for a caller that knows them to be texts."""
        return cast(Sequence[str], self.inputs)

    @property
    def arrays(self) -> Sequence[FloatArray]:
        """`inputs`, for a caller that knows them to be numeric sequences."""
        return cast(Sequence[FloatArray], self.inputs)

    @property
    def labels(self) -> Sequence[str]:
        """`targets`, for a caller that knows them to be strings."""
        return cast(Sequence[str], self.targets)

    def take(self, rows: Sequence[int]) -> "Examples":
        """Return the examples at the indices `rows`."""
        inputs = self.inputs[list(rows)] if isinstance(self.inputs, np.ndarray) else _take(self.inputs, rows)
        lines = None if self.lines is None else _take(self.lines, rows)
        groups = None if self.groups is None else _take(self.groups, rows)
        file_names = None if self.file_names is None else _take(self.file_names, rows)
        return Examples(inputs, _take(self.targets, rows), lines, groups, file_names)

    def get_identities(self) -> Sequence[str] | Sequence[bytes]:
        """Return a key for each input, equal for inputs that differ at most in letter case and spacing."""
        if isinstance(self.inputs, np.ndarray):
            flat = np.ascontiguousarray(self.inputs).reshape(len(self), -1)
            return cast(list[bytes], flat.view(f"V{flat[0].nbytes}").ravel().tolist())
        if self.inputs and isinstance(self.inputs[0], str):
            return [" ".join(text.lower().split()) for text in self.texts]
        return [array.tobytes() for array in self.arrays]

    def compute_fingerprint(self) -> str:
        """Return a hash of the inputs and targets. Checkpoints store it, so its definition is fixed."""
        targets = [target.tolist() if isinstance(target, np.ndarray) else target for target in self.targets]
        digest = hashlib.sha256(repr(targets).encode(errors="backslashreplace"))
        for item in [self.inputs] if isinstance(self.inputs, np.ndarray) else self.inputs:
            digest.update(item.encode(errors="backslashreplace") + b"\0" if isinstance(item, str) else item.tobytes())
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class RawSplits:
    """The splits that a source provides. A split that is None is taken from `train` later."""

    train: Examples
    val: Examples | None = None
    test: Examples | None = None
    alphabet: str | None = None  # every symbol, for a task that needs no [UNK]


def _take(items: Sequence[_Item], rows: Sequence[int]) -> list[_Item]:
    return [items[row] for row in rows]

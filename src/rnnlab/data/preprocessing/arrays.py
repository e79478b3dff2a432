"""Encode numeric sequences and images as sequences of feature vectors."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, cast

import numpy as np

from rnnlab.config.scopes import InputType
from rnnlab.data.datasets import RaggedArray
from rnnlab.data.examples import FloatArray
from rnnlab.data.readers.images import fit_image
from rnnlab.errors import InputError
from rnnlab.utils.typing import JsonObject

Scan = Literal["rows", "columns", "pixels", "permuted"]


@dataclass(frozen=True)
class ArrayEncoder:
    """Encodes arrays of shape (length, input_size). A missing value (NaN) is interpolated within its sequence."""

    input_size: int
    fill_values: tuple[float, ...] = field(default=(), kw_only=True)  # for a feature that a sequence lacks entirely

    input_type: ClassVar[InputType] = "numeric"

    @staticmethod
    def from_sequences(sequences: Sequence[FloatArray]) -> ArrayEncoder:
        encoder = ArrayEncoder(sequences[0].shape[1])
        values = encoder._concatenate(sequences)
        counts = (~np.isnan(values)).sum(0).clip(min=1)
        return replace(encoder, fill_values=tuple((np.nansum(values, 0, np.float64) / counts).tolist()))

    @staticmethod
    def from_dict(stored: JsonObject) -> ArrayEncoder:
        return ArrayEncoder(stored["features"], fill_values=tuple(stored.get("fill_values", ())))

    def to_dict(self) -> JsonObject:
        """Return the stored form."""
        return {"features": self.input_size} | ({"fill_values": list(self.fill_values)} if self.fill_values else {})

    @property
    def step_shape(self) -> tuple[int, ...]:
        return (self.input_size,)

    def transform(self, inputs: Sequence[object]) -> RaggedArray:
        """Return each array in `inputs` as float32."""
        values = self._concatenate(inputs)
        sequences = RaggedArray.from_lengths(values, [len(cast(Sized, array)) for array in inputs])
        is_missing = np.isnan(values)
        if np.isinf(values).any() or (is_missing.any() and not self.fill_values):
            raise InputError("The input holds NaN or infinity. Fill those values in first.")
        for row, feature in np.argwhere(np.logical_or.reduceat(is_missing, sequences.starts)):
            start = sequences.starts[row]
            _interpolate_in_place(values[start : start + sequences.lengths[row], feature], self.fill_values[feature])
        return sequences

    def _concatenate(self, inputs: Sequence[object]) -> FloatArray:
        try:
            arrays = [np.asarray(None if isinstance(array, str) else array, np.float32) for array in inputs]
        except (TypeError, ValueError):
            arrays = [np.zeros((), np.float32)]
        arrays = [array[:, None] if array.ndim == 1 and self.input_size == 1 else array for array in arrays]
        for array in arrays:
            if array.shape[1:] != self.step_shape or not len(array):
                raise InputError(
                    f"This model reads sequences of {self.input_size} numbers a step, and an input has the shape "
                    f"{array.shape}. Give a file such as the training file, or arrays of (steps, {self.input_size})."
                )
        return np.concatenate(arrays)

    def get_step_names(self, input: object) -> list[str]:
        """Return the 1-based index of each step of `input`."""
        return [str(step + 1) for step in range(self.transform([input]).lengths[0])]

    def describe(self, input: object) -> str:
        """Return the shape and the first step of `input`."""
        values = self.transform([input]).values
        first_step = values[0, :30].numpy().round(3)
        return f"An example: {len(values)} steps of {self.input_size} numbers, the first {first_step}"


def _interpolate_in_place(values: FloatArray, default: float) -> None:
    """Replace the NaNs in `values`, (step_count,), linearly; with no other value, by `default`."""
    present = np.flatnonzero(~np.isnan(values))
    values[:] = np.interp(np.arange(len(values)), present, values[present]) if len(present) else default


@dataclass(frozen=True)
class ImageEncoder(ArrayEncoder):
    """Encodes an image as a sequence of its rows, columns, pixels, or pixels in a fixed random order."""

    shape: tuple[int, ...]  # (height, width) or (height, width, 3)
    scan: Scan

    input_type: ClassVar[InputType] = "image"

    @staticmethod
    def from_shape(shape: Sequence[int], scan: Scan) -> ImageEncoder:
        pixels_per_step = {"rows": shape[1], "columns": shape[0], "pixels": 1, "permuted": 1}[scan]
        channel_count = 3 if len(shape) == 3 else 1
        return ImageEncoder(pixels_per_step * channel_count, tuple(shape), scan)

    @staticmethod
    def from_dict(stored: JsonObject) -> ImageEncoder:
        return ImageEncoder.from_shape(stored["shape"], stored["scan"])

    def to_dict(self) -> JsonObject:
        return {**super().to_dict(), "shape": list(self.shape), "scan": self.scan}

    def get_permutation(self) -> list[int]:
        """Return the row-major index of the pixel that `permuted` reads at each step."""
        # Stored models depend on this order. Unlike Generator's, RandomState's stream is frozen across NumPy versions.
        return list(np.random.RandomState(0).permutation(self.shape[0] * self.shape[1]).tolist())

    def transform(self, inputs: Sequence[object]) -> RaggedArray:
        """Return each image in `inputs`, an array or a path, as uint8 steps after resizing it to `shape`."""
        images: object = inputs
        if not (isinstance(images, np.ndarray) and images.dtype == np.uint8 and images.shape[1:] == self.shape):
            images = np.stack([fit_image(image, list(self.shape)) for image in inputs])
        ordered = images.swapaxes(1, 2) if self.scan == "columns" else images
        if self.scan == "permuted":
            ordered = images.reshape(len(images), -1, self.input_size).take(self.get_permutation(), axis=1)
        values = np.require(ordered, requirements=["C", "W"]).reshape(-1, self.input_size)
        return RaggedArray.from_lengths(values, np.full(len(images), len(values) // len(images)))

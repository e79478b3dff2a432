"""Encode recordings as log-mel spectrograms."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from rnnlab.config.scopes import InputType
from rnnlab.data.datasets import RaggedArray
from rnnlab.data.examples import Audio, FloatArray
from rnnlab.data.preprocessing.arrays import ArrayEncoder
from rnnlab.data.readers.audio import read_audio
from rnnlab.errors import InputError
from rnnlab.utils.typing import JsonObject

POWER_FLOOR = 1e-6  # added before the logarithm

_BAND_COUNT = 32
_WINDOW_SECONDS = 0.032
_HOP_SECONDS = 0.01
_MIN_SAMPLE_RATE = 1000
_MAX_SAMPLE_RATE = 16_000


@dataclass(frozen=True)
class AudioEncoder(ArrayEncoder):
    """Resamples to `sample_rate`, and gives `input_size` mel bands for a Hann window that starts at each hop."""

    sample_rate: int
    window_length: int  # samples
    hop_length: int

    input_type: ClassVar[InputType] = "audio"

    @staticmethod
    def from_recordings(recordings: Sequence[Audio]) -> AudioEncoder:
        """Use the lowest rate of `recordings`: a band that only some of them have would reveal their source."""
        rate = int(np.clip(min(audio.sample_rate for audio in recordings), _MIN_SAMPLE_RATE, _MAX_SAMPLE_RATE))
        return AudioEncoder(_BAND_COUNT, rate, round(_WINDOW_SECONDS * rate), round(_HOP_SECONDS * rate))

    @staticmethod
    def from_dict(stored: JsonObject) -> AudioEncoder:
        return AudioEncoder(stored["features"], stored["sample_rate"], stored["window_length"], stored["hop_length"])

    def to_dict(self) -> JsonObject:
        lengths = {"window_length": self.window_length, "hop_length": self.hop_length}
        return {"features": self.input_size, "sample_rate": self.sample_rate, **lengths}

    @cached_property
    def window(self) -> NDArray[np.float64]:
        return np.hanning(self.window_length + 1)[:-1]

    @cached_property
    def mel_filters(self) -> NDArray[np.float64]:
        """Triangular filters on the HTK mel scale, as (frequency_count, input_size)."""
        max_mel = 2595 * np.log10(1 + self.sample_rate / 2 / 700)
        edges = 700 * (10 ** (np.linspace(0, max_mel, self.input_size + 2) / 2595) - 1)
        frequencies = np.fft.rfftfreq(self.window_length, 1 / self.sample_rate)
        filters = [np.interp(frequencies, edges[band : band + 3], [0, 1, 0]) for band in range(self.input_size)]
        return np.stack(filters, 1)

    def transform(self, inputs: Sequence[object]) -> RaggedArray:
        """Return the spectrogram of each of `inputs`: a recording, a path, or a pair (samples, sample_rate)."""
        spectrograms = [self.compute_log_mel(_resample(_to_audio(input), self.sample_rate)) for input in inputs]
        return RaggedArray.from_lengths(np.concatenate(spectrograms), [len(frames) for frames in spectrograms])

    def compute_log_mel(self, samples: FloatArray) -> FloatArray:
        """Return (ceil(len(samples) / hop_length), input_size); silence follows `samples`."""
        padded = np.pad(samples, (0, self.window_length - 1 + (len(samples) == 0)))
        frames = np.lib.stride_tricks.sliding_window_view(padded, self.window_length)[:: self.hop_length]
        power = abs(np.fft.rfft(frames * self.window)) ** 2
        return np.asarray(np.log(power @ self.mel_filters + POWER_FLOOR), np.float32)

    def get_step_names(self, input: object) -> list[str]:
        """Return the time at which each frame of `input` starts."""
        frame_count = self.transform([input]).lengths[0]
        return [f"{frame * self.hop_length / self.sample_rate:.2f} s" for frame in range(frame_count)]

    def describe(self, input: object) -> str:
        frame_count = self.transform([input]).lengths[0]
        return (
            f"An example: {frame_count} frames of {self.input_size} log-mel bands, from audio at {self.sample_rate} Hz."
        )


def _to_audio(input: object) -> Audio:
    if isinstance(input, Audio):
        return input
    if isinstance(input, os.PathLike):
        return read_audio(Path(input))
    if isinstance(input, tuple) and len(input) == 2 and isinstance(input[1], int) and input[1] > 0:
        samples = np.asarray(input[0])
        if samples.dtype.kind == "f" and samples.ndim in (1, 2) and samples.size and np.isfinite(samples).all():
            return Audio(samples.reshape(len(samples), -1).mean(1, dtype=np.float32), input[1])
    raise InputError(
        "This model reads audio. Give path=FILE.wav or, in Python, pathlib paths or pairs (samples, sample_rate) "
        "with floats from -1 to 1."
    )


def _resample(audio: Audio, sample_rate: int) -> FloatArray:
    """Return `audio` at `sample_rate`, by truncating or extending its spectrum."""
    if audio.sample_rate == sample_rate or not len(audio):
        return audio.samples
    length = max(1, round(len(audio) * sample_rate / audio.sample_rate))
    spectrum = np.fft.rfft(audio.samples, norm="forward")
    return np.fft.irfft(spectrum, length, norm="forward").astype(np.float32)

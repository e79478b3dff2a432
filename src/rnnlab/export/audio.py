"""Export a model of audio, with the log-mel spectrogram as part of the graph."""

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.datasets import Batch, Dataset
from rnnlab.data.examples import Audio, Examples
from rnnlab.data.preprocessing.audio import POWER_FLOOR, AudioEncoder
from rnnlab.export.base import Lengths
from rnnlab.export.graph import GraphBuilder
from rnnlab.export.modules import add_step_mask


def add_log_mel(graph: GraphBuilder, encoder: AudioEncoder, audio: str, lengths: str) -> tuple[str, str]:
    """Return the spectrograms of `audio`, (batch, samples), as (batch, time, bands), and their lengths."""
    column = graph.Unsqueeze(audio, [2])
    masked = graph.Transpose(graph.Where(add_step_mask(graph, column, lengths), column, 0.0), perm=[0, 2, 1])
    size = encoder.window_length
    basis = np.fft.rfft(np.eye(size)).T * encoder.window  # (frequency_count, size)
    kernels = np.concatenate([basis.real, basis.imag])[:, None]
    parts = graph.Conv(masked, kernels, strides=[encoder.hop_length], pads=[0, size - 1])
    squares = graph.Transpose(graph.Mul(parts, parts), perm=[0, 2, 1])
    power = graph.MatMul(squares, np.tile(encoder.mel_filters, (2, 1)))
    frame_counts = graph.Div(graph.Add(lengths, encoder.hop_length - 1), encoder.hop_length)
    return graph.Log(graph.Add(power, POWER_FLOOR)), frame_counts


def sample_audio(
    encoder: AudioEncoder, lengths: Lengths, rng: np.random.Generator
) -> tuple[NDArray[np.float32], Batch]:
    """Return noise of `lengths` samples, both padded with more noise and encoded."""
    padded = rng.normal(0, 0.05, (len(lengths), int(lengths.max()))).astype(np.float32)
    recordings = [Audio(row[:length], encoder.sample_rate) for row, length in zip(padded, lengths, strict=True)]
    return padded, next(Dataset(Examples((), ()), encoder.transform(recordings)).iterate_batches())

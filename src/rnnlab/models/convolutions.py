"""A convolutional front end for numeric sequences. Padding reaches neither its outputs nor its statistics."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from rnnlab.backends.packing import PackedLayout
from rnnlab.config.schema import ModelConfig
from rnnlab.models.embeddings import FeatureEmbedding

_KERNEL_SIZE = 7
_DEFAULT_CHANNEL_COUNT = 64
_MAX_RECURRENT_STEPS = 64  # that a sequence of the median length keeps after the strides
_MAX_STRIDE = 4096
_SAMPLE_SIZE = 100_003
_FULL_WARP_LENGTH = 128  # a shorter sequence is warped less, as its steps tend to have fixed meanings


def choose_stride(median_length: float) -> int:
    """Return the smallest power of two that shortens a sequence of `median_length` to at most 64 steps."""
    return min(_MAX_STRIDE, 1 << max(0, math.ceil(math.log2(median_length / _MAX_RECURRENT_STEPS))))


class ConvolutionBlock(torch.nn.Module):
    """Convolution, batch normalization and ReLU. A sequence of length n gives ceil(n / stride) steps."""

    def __init__(self, input_size: int, output_size: int, stride: int, is_causal: bool) -> None:
        super().__init__()
        self.stride = stride
        kernel_size = max(_KERNEL_SIZE, 2 * stride + 1)
        self.padding = (kernel_size - 1, 0) if is_causal else (kernel_size // 2, kernel_size // 2)
        self.convolution = torch.nn.Conv1d(input_size, output_size, kernel_size, stride, bias=False)
        self.norm = torch.nn.BatchNorm1d(output_size)

    def forward(self, inputs: Tensor, layout: PackedLayout) -> tuple[Tensor, PackedLayout]:
        """Map (token_count, input_size) to (output token_count, output_size), and return the outputs' layout."""
        # (time, batch, channels) is a channels-last image, which the CPU convolves without reordering it.
        image = functional.pad(layout.pad(inputs), (0, 0, 0, 0, *self.padding))[None].permute(0, 3, 1, 2)
        if self.stride > 1:
            layout = PackedLayout.from_lengths(-(-layout.lengths // self.stride))
        convolved = functional.conv2d(image, self.convolution.weight[..., None], stride=(self.stride, 1))
        outputs = layout.unpad(convolved.permute(0, 2, 3, 1).squeeze(0))
        norm = self.norm
        uses_batch_statistics = self.training and layout.token_count > 1
        normalized = functional.batch_norm(
            outputs, norm.running_mean, norm.running_var, norm.weight, norm.bias, uses_batch_statistics, eps=norm.eps
        )
        return normalized.relu(), layout


class ConvolutionalEmbedding(FeatureEmbedding):
    """Standardizes the features, adds their first differences, and applies `config.convolutions` blocks."""

    difference_scale: Tensor

    def __init__(self, config: ModelConfig, feature_count: int, is_causal: bool = False) -> None:
        super().__init__(replace(config, embedding=0), feature_count)
        self.register_buffer("difference_scale", torch.ones(feature_count))
        self.augmentation = config.augmentation
        self.stride = config.stride or 1
        self.blocks = torch.nn.ModuleList()
        channel_count = config.embedding or _DEFAULT_CHANNEL_COUNT
        input_size = 2 * feature_count
        doubling_count, remainder = divmod(self.stride.bit_length() - 1, config.convolutions)
        for index in range(config.convolutions):
            is_narrow = index == 0 and config.convolutions > 1 and input_size < channel_count // 2
            self.output_size = channel_count // 2 if is_narrow else channel_count
            stride = 2 ** (doubling_count + (index < remainder))
            self.blocks.append(ConvolutionBlock(input_size, self.output_size, stride, is_causal))
            input_size = self.output_size

    def fit(self, values: Tensor) -> None:
        super().fit(values)
        steps = torch.linspace(0, max(0, len(values) - 2), min(len(values), _SAMPLE_SIZE), dtype=torch.float64).long()
        following = (steps + 1).clamp(max=len(values) - 1)
        differences = (values[following] - values[steps]).cpu().double() * self.scale
        # The mean magnitude is robust to the jumps between one sequence and the next.
        self.difference_scale[:] = 1 / differences.abs().mean(0).clamp(min=0.01)

    def embed(self, values: Tensor, layout: PackedLayout) -> tuple[Tensor, PackedLayout]:
        """Map (token_count, feature_count) to (output token_count, output_size), and return the outputs' layout."""
        padded = layout.pad((values.float() - self.center) * self.scale)  # (time, batch, feature_count)
        if self.training and self.augmentation:
            padded = _augment(padded, layout.get_lengths(values.device), self.augmentation)
        differences = padded.diff(dim=0, prepend=padded[:1]) * self.difference_scale
        features = layout.unpad(torch.cat([padded, differences], 2))
        for block in self.blocks:
            features, layout = block(features, layout)
        return self.dropout(features), layout


def _augment(padded: Tensor, lengths: Tensor, std: float) -> Tensor:
    """Scale, stretch and shift each sequence of `padded`, (time, batch, features), by random fractions of `std`."""
    gain, stretch, shift = std * torch.randn(3, len(lengths), device=padded.device)
    strength = (lengths / _FULL_WARP_LENGTH).clamp(max=1)
    last = lengths - 1
    steps = torch.arange(len(padded), device=padded.device)[:, None]
    positions = steps + strength * ((steps - last / 2) * stretch + last / 2 * shift)
    positions = torch.minimum(positions.clamp(min=0), last)
    before = positions.long()
    after = torch.minimum(before + 1, last)
    rows = torch.arange(len(lengths), device=padded.device)
    warped = torch.lerp(padded[before, rows], padded[after, rows], (positions - before)[..., None].to(padded.dtype))
    return torch.mul(warped, 1 + gain[:, None])

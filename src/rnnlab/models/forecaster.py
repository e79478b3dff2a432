"""One network for all series: a window, with its covariates, to the median and an interval for each step ahead."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rnnlab.backends.packing import PackedLayout
from rnnlab.config.schema import ModelConfig
from rnnlab.errors import InputError
from rnnlab.models.autoregression import MAX_CANDIDATES, MAX_LAGS
from rnnlab.models.base import RecurrentModel
from rnnlab.models.embeddings import FeatureEmbedding
from rnnlab.models.heads import create_head
from rnnlab.models.layers import Linear
from rnnlab.models.recurrent import RecurrentLayers

if TYPE_CHECKING:
    from rnnlab.data.preprocessing.window_encoder import WindowEncoder, WindowInputs

QUANTILE_COUNT = 3  # the median, the lower bound and the upper bound
DECODER_SIZE = 32
MIXING_GAIN = 0.3
WIDTH_OFFSET = 1.5
DIFFERENCE_PRIOR = 0.1  # the weight, in observations, of a seasonal difference of 1
COVARIATE_SCALE_FLOOR = 0.3  # in standard deviations
_MAX_SEASONAL_LAGS = 15


class Features(NamedTuple):
    """`steps` is the horizon, rounded up to whole patches."""

    patches: Tensor  # (batch, patch_count, features)
    corrections: Tensor  # (batch, steps, n): the alternatives to the seasonal naive forecast, relative to it
    step_features: Tensor  # (batch, steps, features)
    naive_forecast: Tensor  # (batch, steps)
    difference_scale: Tensor  # (batch, 1): the mean absolute seasonal difference


class Forecaster(RecurrentModel):
    """Corrects the seasonal naive forecast, in units of the window's seasonal differences.

    The recurrent layers read a patch of steps at a time, through the history and then the horizon. For each future
    patch, the head gives a direct correction, weights for the earlier seasons and the covariates' changes, and the
    context of a small decoder that runs on each step.

    The first five buffers have a row for each target column that is fitted separately, and then a shared one.
    """

    autoregression: Tensor  # (rows, lags, horizon): a linear forecast of the change from the last value
    candidate_weights: Tensor  # (rows, candidates): `autoregression` is this mixture of `fit_candidates`
    regression_weights: Tensor  # (rows,): the share of `WindowInputs.regression`, beside the network's median
    linear_weights: Tensor  # (rows,): the linear forecast's share of the prediction
    interval_factors: Tensor  # (rows, 3): multiply the distance to each bound, at normalized medians of -1, 0 and 1
    source_steps: Tensor  # (context + steps,): indices into the window; a future step has its naive forecast's
    covariate_steps: Tensor  # (context + steps,): indices into the window and the horizon
    previous_steps: Tensor  # (context + steps,): the indices one season before, or of the last season
    lag_steps: Tensor  # (steps, lags): the same phase in the seasons before the last

    def __init__(self, config: ModelConfig, encoder: WindowEncoder, row_count: int) -> None:
        super().__init__()
        if config.head == "none":
            raise InputError("A forecaster needs an output layer. Use model.head=linear or model.head=mlp.")
        self.encoder = encoder
        self.future_patch_count = -(-encoder.horizon // encoder.patch_size)
        self._register_steps()
        step_count, lag_count = self.lag_steps.shape
        self.correction_count = lag_count + 3 + encoder.covariate_size
        patch_features = encoder.patch_size * (3 + 2 * encoder.covariate_size)
        self.input = FeatureEmbedding(config, patch_features + encoder.calendar_size + encoder.static_size + 1)
        self.recurrent = RecurrentLayers(config, self.input.output_size)
        self.head_sizes = [encoder.patch_size * QUANTILE_COUNT, self.correction_count, DECODER_SIZE]
        self.head = create_head(config, self.recurrent.output_size, sum(self.head_sizes))
        step_features = self.correction_count + 2 * encoder.covariate_size + encoder.calendar_size
        self.step_input = Linear(step_features, DECODER_SIZE)
        self.step_positions = torch.nn.Parameter(0.1 * torch.randn(step_count, DECODER_SIZE))
        self.decoder = torch.nn.Sequential(
            torch.nn.ReLU(), Linear(DECODER_SIZE, DECODER_SIZE), torch.nn.ReLU(), Linear(DECODER_SIZE, QUANTILE_COUNT)
        )
        for parameter in (*self.head[-1].parameters(), *self.decoder[-1].parameters()):
            torch.nn.init.zeros_(parameter)
        linear_lags = min(encoder.window, MAX_LAGS) if config.autoregression else 1
        self.register_buffer("autoregression", torch.zeros(row_count, linear_lags, encoder.horizon))
        self.register_buffer("candidate_weights", torch.zeros(row_count, 2 * MAX_CANDIDATES))
        self.register_buffer("regression_weights", torch.zeros(row_count))
        self.register_buffer("linear_weights", torch.zeros(row_count))
        self.register_buffer("interval_factors", torch.ones(row_count, 3))

    def _register_steps(self) -> None:
        window, season = self.encoder.window, self.encoder.season
        history = torch.arange(window - self.encoder.context_size, window)
        future = torch.arange(self.future_patch_count * self.encoder.patch_size)
        last_season = window - season + future % season
        lags = season * torch.arange(1, min(window // season, _MAX_SEASONAL_LAGS + 1))
        for name, steps in {
            "source_steps": torch.cat([history, last_season]),
            "covariate_steps": torch.cat([history, window + future.clamp(max=self.encoder.horizon - 1)]),
            "previous_steps": torch.cat([torch.where(history < season, history, history - season), last_season]),
            "lag_steps": last_season[:, None] - lags,
        }.items():
            self.register_buffer(name, steps, persistent=False)

    def forward(self, inputs: WindowInputs) -> Tensor:
        """Return the normalized median, lower bound and upper bound: (batch, horizon, 3)."""
        features = self.compute_features(inputs)
        batch_size, patch_count, _ = features.patches.shape
        embedded = self.input(features.patches.transpose(0, 1).flatten(0, 1))
        states, _ = self.recurrent(embedded, PackedLayout.dense(patch_count, batch_size))
        outputs = self.head(states[-self.future_patch_count * batch_size :])
        outputs = outputs.unflatten(0, (-1, batch_size)).transpose(0, 1)  # (batch, future patches, outputs)
        direct, mixing_weights, context = outputs.split(self.head_sizes, 2)

        patch_shape = (batch_size, self.future_patch_count, self.encoder.patch_size, -1)
        hidden = self.step_input(features.step_features.flatten(0, 1)).view(patch_shape)
        hidden = hidden + context[:, :, None] + self.step_positions.view(patch_shape[1:])
        steps = self.decoder(hidden.flatten(0, 2)).view(patch_shape) + direct.reshape(patch_shape)
        mixture = (features.corrections.view(patch_shape) * mixing_weights[:, :, None]).sum(3)
        change, lower_width, upper_width = steps.flatten(1, 2).unbind(2)
        scale = features.difference_scale
        median = features.naive_forecast + scale * (change + MIXING_GAIN * mixture.flatten(1))
        lower = median.detach() - scale * functional.softplus(lower_width + WIDTH_OFFSET)
        upper = median.detach() + scale * functional.softplus(upper_width + WIDTH_OFFSET)
        return torch.stack([median, lower, upper], 2)[:, : self.encoder.horizon]

    def compute_features(self, inputs: WindowInputs) -> Features:
        """Return everything that doesn't depend on the weights."""
        context_size, patch_size = self.encoder.context_size, self.encoder.patch_size
        step_count = len(self.lag_steps)
        values = inputs.values.index_select(1, self.source_steps)
        history, naive_forecast = values.split([context_size, step_count], 1)
        is_observed = inputs.is_observed[:, -context_size:]
        previous_steps = self.previous_steps[:context_size]
        has_pair = is_observed * inputs.is_observed.index_select(1, previous_steps)
        has_pair = has_pair * (previous_steps < self.source_steps[:context_size])
        differences = has_pair * (history - inputs.values.index_select(1, previous_steps))
        scale = differences.abs().sum(1, keepdim=True) + DIFFERENCE_PRIOR
        scale = scale / (has_pair.sum(1, keepdim=True) + DIFFERENCE_PRIOR)
        differences = differences / scale
        future_steps = self.covariate_steps[context_size:] - self.encoder.window
        persistence = torch.ones_like(scale)
        if self.encoder.season == 1:  # shrink the last value to the regression, by the autocorrelation of `scale`
            persistence = (1 - scale.square() / 2).clamp(min=0)
            naive_forecast = inputs.regression.index_select(1, future_steps).lerp(naive_forecast, persistence)

        covariates = inputs.covariates.index_select(1, self.covariate_steps)
        center = covariates[:, :context_size].mean(1, keepdim=True)
        covariate_scale = (covariates[:, :context_size] - center).abs().mean(1, keepdim=True) + COVARIATE_SCALE_FLOOR
        levels = (covariates - center) / covariate_scale
        previous_levels = (inputs.covariates.index_select(1, self.previous_steps) - center) / covariate_scale
        changes = levels - persistence[..., None] * previous_levels

        lags = inputs.values.index_select(1, self.lag_steps.flatten()).view(len(values), *self.lag_steps.shape)
        trends = torch.stack([differences[:, -1], differences[:, -patch_size:].mean(1)], 1)
        corrections = torch.cat(
            [
                (lags - naive_forecast[..., None]) / scale[..., None],
                trends[:, None].expand(-1, step_count, -1),
                (-naive_forecast / (scale + 1))[..., None],  # towards the window's mean
                changes[:, context_size:],
            ],
            2,
        )
        calendar = inputs.calendar.index_select(1, future_steps)
        step_features = [compress(corrections), levels[:, context_size:], covariates[:, context_size:], calendar]

        patch_count = values.shape[1] // patch_size
        history_channels = (
            functional.pad(channel, (0, step_count)) for channel in (compress(differences), is_observed)
        )
        channels = (compress(values), *history_channels, levels, changes)
        constants = torch.cat([inputs.static, scale.log() / 3], 1)
        patches = [
            *(channel.reshape(len(values), patch_count, channel[0].numel() // patch_count) for channel in channels),
            functional.pad(calendar[:, ::patch_size], (0, 0, context_size // patch_size, 0)),
            constants[:, None].expand(-1, patch_count, -1),
        ]
        return Features(torch.cat(patches, 2), corrections, torch.cat(step_features, 2), naive_forecast, scale)


def compress(values: Tensor) -> Tensor:
    """Return `values` nearly unchanged around zero, and growing as their square root beyond."""
    return values * torch.rsqrt(1 + values.abs() / 2)

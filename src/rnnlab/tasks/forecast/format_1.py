"""Forecasters stored in format 1. They predict, export and resume as they did, and no new one is created."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rnnlab.backends.packing import IndexArray, PackedLayout
from rnnlab.config.schema import Config, ModelConfig, TaskConfig
from rnnlab.data.datasets import Batch, Dataset, RaggedArray
from rnnlab.data.examples import Examples
from rnnlab.data.frequency import DAY
from rnnlab.data.preprocessing.series import SeriesPreprocessor, require_slice
from rnnlab.data.preprocessing.window_encoder import WindowEncoder
from rnnlab.data.series import DoubleArray, SeriesSchema, SeriesTable
from rnnlab.data.window_datasets import ScoringWindows
from rnnlab.data.windows import Windows
from rnnlab.errors import InputError
from rnnlab.metrics.losses import LossOutput
from rnnlab.metrics.specs import MetricSpec
from rnnlab.models.embeddings import FeatureEmbedding
from rnnlab.models.sequence import SequenceModel
from rnnlab.tasks.base import get_device
from rnnlab.tasks.forecast import figures
from rnnlab.tasks.forecast.base import BaseForecastTask, require_scoring_windows
from rnnlab.tasks.results import Probe, Scores
from rnnlab.utils.typing import JsonObject

MIN_WINDOW_SCALE = 1e-3
_SEGMENT_COUNT = 8
_BATCH_SIZE = 512


class Format1Forecaster(SequenceModel):
    """A linear forecast for each column, and one network that corrects them all."""

    autoregression: Tensor  # (columns, window, horizon)
    blend: Tensor  # (columns,): the weight of the correction
    margins: Tensor  # (horizon, columns): half the width of each interval, standardized

    def __init__(self, config: ModelConfig, window: int, horizon: int, column_count: int) -> None:
        segment_size = max(1, window // _SEGMENT_COUNT)
        super().__init__(config, FeatureEmbedding(config, segment_size), horizon, pooled=True)
        self.segment_steps = torch.arange(window % segment_size, window).view(-1, segment_size)
        self.register_buffer("autoregression", torch.zeros(column_count, window, horizon))
        self.register_buffer("blend", torch.ones(column_count))
        self.register_buffer("margins", torch.zeros(horizon, column_count))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """Return the linear forecast and its correction, from each standardized window followed by its column."""
        last = inputs[:, -2:-1]
        relative = inputs[:, :-1] - last
        scale = relative.square().mean(1, keepdim=True).sqrt() + MIN_WINDOW_SCALE
        segments = (relative / scale)[:, self.segment_steps].transpose(0, 1)
        correction, _ = super().forward(segments.flatten(0, 1), PackedLayout.dense(len(segments), len(inputs)))
        rows = inputs[:, -1:].long() * relative.shape[1] + torch.arange(relative.shape[1], device=inputs.device)
        linear = functional.embedding_bag(
            rows, self.autoregression.flatten(0, 1), mode="sum", per_sample_weights=relative
        )
        return last + linear, correction * scale


@dataclass(frozen=True, eq=False)
class Format1Preprocessor(SeriesPreprocessor):
    stored: JsonObject
    means: DoubleArray
    stds: DoubleArray

    @classmethod
    def from_dict(cls, stored: JsonObject, config: Config) -> Format1Preprocessor:
        window = config.task.window or 1
        season = min((season for season in stored["seasons"] if season < window), default=1)
        encoder = WindowEncoder(window, config.task.horizon, season)
        schema = SeriesSchema(tuple(stored["columns"]), missing="unknown")
        return cls(None, schema, encoder, stored, np.array(stored["mean"]), np.array(stored["spread"]))

    def to_dict(self) -> JsonObject:
        return self.stored

    def resolve_config(self, config: TaskConfig) -> TaskConfig:
        return config

    def transform(self, examples: Examples) -> ScoringWindows:
        self.require_compatible(require_slice(examples).table)
        data = ScoringWindows.from_slice(require_slice(examples), self.encoder, max_count=2**62)
        return replace(data, stds=self.stds[self.get_columns(data.windows), None])

    def transform_train(self, examples: Examples) -> Dataset:
        train = require_slice(examples)
        origins = np.arange(self.encoder.window, train.stops[0], dtype=np.int64)
        series = np.repeat(np.arange(len(self.means), dtype=np.int64), len(origins))
        windows = Windows(train.table, series, np.tile(origins, len(self.means)), train.stops)
        lengths = RaggedArray(torch.empty(0), windows.origins, np.full(len(windows), self.encoder.window, np.int64))
        return _Format1Dataset(train, lengths, preprocessor=self, windows=windows)

    def require_compatible(self, table: SeriesTable) -> None:
        """Refuse a `table` with other columns or another step than the model's."""
        if table.target_count != len(self.means) or table.schema.ids:
            raise InputError(f"The model forecasts one series of each column: {', '.join(self.stored['columns'])}.")
        step_days = self.stored.get("step_days")
        if step_days and table.frequency.has_dates and not 0.6 < table.frequency.mean_step / DAY / step_days < 1.6:
            raise InputError(
                f"The model learned steps of {step_days:.3g} day(s), not {table.frequency.describe_step()}."
            )

    def get_columns(self, windows: Windows) -> IndexArray:
        """Return each window's column in the model: by name or, if the table has other names, by position."""
        names, stored_names = windows.table.schema.targets, self.stored["columns"]
        if sorted(names) != sorted(stored_names):
            return windows.targets
        return np.array([stored_names.index(name) for name in names], np.int64)[windows.targets]

    def standardize(self, windows: Windows, values: DoubleArray) -> DoubleArray:
        columns = self.get_columns(windows)[:, None]
        return np.asarray((values - self.means[columns]) / self.stds[columns])

    def encode(self, windows: Windows, device: torch.device) -> Tensor:
        """Return the input of `Format1Forecaster`. The training mean stands before a column's first value."""
        steps = (windows.origins[:, None] + np.arange(-self.encoder.window, 0)).clip(0)
        histories = np.nan_to_num(self.standardize(windows, windows.gather(windows.table.filled_values, steps)))
        return torch.from_numpy(np.column_stack([histories, self.get_columns(windows)])).to(device, torch.float32)


@dataclass(kw_only=True)
class _Format1Dataset(Dataset):
    preprocessor: Format1Preprocessor
    windows: Windows

    def get_batch(self, rows: IndexArray) -> Batch:
        windows = self.windows.take(rows)
        future = self.preprocessor.standardize(windows, windows.get_future(self.preprocessor.encoder.horizon))
        targets = torch.from_numpy(future).to(self.device, torch.float32)
        return Batch(rows, self.preprocessor.encode(windows, self.device), PackedLayout.dense(1, len(rows)), targets)


class Format1ForecastTask(BaseForecastTask[Format1Forecaster]):
    preprocessor_class = Format1Preprocessor
    preprocessor: Format1Preprocessor

    @property
    def primary_metric(self) -> MetricSpec:
        return MetricSpec("mse", "min")

    def build_model(self) -> Format1Forecaster:
        encoder = self.preprocessor.encoder
        return Format1Forecaster(self.config.model, encoder.window, encoder.horizon, len(self.preprocessor.means))

    def compute_loss(self, model: torch.nn.Module, batch: Batch, state: Tensor | None) -> LossOutput:
        linear, correction = model(batch.inputs)
        loss = torch.where(batch.targets.isnan(), 0, linear + correction - batch.targets).abs().mean()
        return LossOutput(loss, loss.detach())

    def validate(self, model: Format1Forecaster, data: Dataset) -> Scores:
        """Fit each column's `blend` by least squares, and its `margins` as one quantile on a scale that never falls."""
        val = require_scoring_windows(data)
        linear, correction = self._run_components(model, val.windows)
        residuals = self.preprocessor.standardize(val.windows, val.actuals) - linear
        for column in np.unique(val.windows.targets):
            residual, change = (array[val.windows.targets == column] for array in (residuals, correction))
            is_observed = ~np.isnan(residual)
            if self.config.model.autoregression:
                blend = np.nansum(residual * change) / (np.sum(change**2, where=is_observed) + 1e-12)
                model.blend[column] = float(np.clip(blend, 0, 1))
            errors = np.abs(residual - float(model.blend[column]) * change)
            scales = np.maximum.accumulate(np.nansum(errors, 0) / is_observed.sum(0).clip(1)) + 1e-9
            level = min(1, self.config.task.interval * (1 + 1 / max(1, is_observed[:, 0].sum())))
            model.margins[:, column] = torch.from_numpy(scales * np.nanquantile(errors / scales, level))
        return self.evaluate(model, val)

    def create_scores(self, model: Format1Forecaster, data: ScoringWindows, forecasts: DoubleArray) -> Scores:
        scores = super().create_scores(model, data, forecasts)
        return replace(scores, metrics=scores.metrics | {"loss": scores.metrics["scaled_mae"]})

    def forecast(self, model: Format1Forecaster, windows: Windows, hidden_names: Collection[str] = ()) -> DoubleArray:
        linear, correction = self._run_components(model, windows)
        columns = self.preprocessor.get_columns(windows)
        prediction = linear + model.blend.cpu().numpy()[columns, None] * correction
        margins = model.margins.cpu().numpy().T[columns]
        standardized = np.stack([prediction, prediction - margins, prediction + margins])
        return np.asarray(standardized * self.preprocessor.stds[columns, None] + self.preprocessor.means[columns, None])

    def _run_components(self, model: Format1Forecaster, windows: Windows) -> DoubleArray:
        """Return the standardized linear forecast and its correction: (2, windows, horizon)."""
        batches = (self.preprocessor.encode(batch, get_device(model)) for batch in windows.split(_BATCH_SIZE))
        return torch.cat([torch.stack(model(batch)).detach().cpu() for batch in batches], 1).double().numpy()

    def get_newest_windows(self, table: SeriesTable) -> Windows:
        """Return windows that all start after the table's last observation."""
        self.preprocessor.require_compatible(table)
        if (length := int(table.lengths[0])) < self.preprocessor.encoder.window:
            raise InputError(f"The model reads the last {self.config.task.window} rows, and there are only {length}.")
        series = np.arange(table.target_count, dtype=np.int64)
        return Windows(table, series, np.full_like(series, length), table.sizes)

    def probe(self, model: Format1Forecaster, input: object) -> Probe:
        window = self.get_newest_windows(self.to_table(input)).take(slice(-1, None))
        encoder = self.preprocessor.encoder
        chart = figures.create_forecast_chart(window, self.forecast(model, window), encoder, self.config.task.interval)
        step_names = figures.format_steps(window, model.segment_steps[:, -1].numpy() - encoder.window)
        return Probe(step_names, [chart], lambda: model(self.preprocessor.encode(window, get_device(model)))[1][0, 0])

"""Train, calibrate and apply the forecaster."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rnnlab.data.datasets import Batch, Dataset
from rnnlab.data.frequency import IntArray
from rnnlab.data.preprocessing.base import Splits
from rnnlab.data.preprocessing.series import SeriesPreprocessor, require_slice
from rnnlab.data.preprocessing.window_encoder import MAX_COMPRESSED_VALUE
from rnnlab.data.series import DoubleArray, SeriesSlice
from rnnlab.data.window_datasets import TrainingWindows, WindowBatch
from rnnlab.data.windows import Windows
from rnnlab.metrics.losses import LossOutput
from rnnlab.metrics.specs import MetricSpec
from rnnlab.models.forecaster import Forecaster
from rnnlab.tasks.base import get_device
from rnnlab.tasks.forecast import calibration, figures
from rnnlab.tasks.forecast.base import BaseForecastTask, require_scoring_windows
from rnnlab.tasks.forecast.metrics import BOUND_LOSS_WEIGHT
from rnnlab.tasks.results import Probe, Scores

_MAX_SEPARATE_COLUMNS = 32
_VALUES_PER_BATCH = 100_000
_REFIT_INTERVAL_FACTOR = 1.07  # training further on a small dataset narrows the quantiles more than the errors
_REFIT_ALIGNED_FRACTION = 0.7  # the next forecast starts at that phase, as a daily routine's later ones do


class ForecastTask(BaseForecastTask[Forecaster]):
    preprocessor_class = SeriesPreprocessor

    @property
    def primary_metric(self) -> MetricSpec:
        return MetricSpec("mase", "min")

    @property
    def supports_graph_capture(self) -> bool:
        return True

    @property
    def separate_columns(self) -> Sequence[str]:
        """The target columns with their own linear model and calibration. All other series share one."""
        targets = self.preprocessor.series_schema.targets
        return targets if 1 < len(targets) <= _MAX_SEPARATE_COLUMNS else ()

    def get_model_rows(self, targets: Sequence[str]) -> IntArray:
        """Return the row of the model's buffers for each of the columns `targets`."""
        rows = {name.casefold(): row for row, name in enumerate(self.separate_columns)}
        return np.array([rows.get(name.casefold(), len(self.separate_columns)) for name in targets], np.int64)

    def build_model(self) -> Forecaster:
        return Forecaster(self.config.model, self.preprocessor.encoder, len(self.separate_columns) + 1)

    def initialize_model(self, model: Forecaster, train: Dataset, val: Dataset) -> None:
        if self.config.model.autoregression:
            assert isinstance(train, TrainingWindows)
            calibration.fit_autoregression(model, train, require_scoring_windows(val))

    def create_refit_dataset(self, splits: Splits) -> Dataset:
        everything = SeriesSlice.from_table(require_slice(splits.test).table, has_partial_horizons=True)
        data = TrainingWindows.from_slice(everything, self.preprocessor.encoder)
        return replace(data, aligned_fraction=_REFIT_ALIGNED_FRACTION)

    def count_refits(self, train: Dataset) -> int:
        """Return 2 for a few long series, where the result varies most with the seed."""
        assert isinstance(train, TrainingWindows)
        return 2 if train.is_small and train.ranges.counts.max() > len(train) else 1

    def initialize_refit(self, model: Forecaster, train: Dataset) -> None:
        assert isinstance(train, TrainingWindows)
        if train.is_small:
            model.interval_factors.mul_(_REFIT_INTERVAL_FACTOR)
        if self.config.model.autoregression:
            calibration.fit_autoregression(model, train, val=None)

    def compute_loss(self, model: torch.nn.Module, batch: Batch, state: Tensor | None) -> LossOutput:
        """Return the pinball loss of the median and both bounds, in units of MASE."""
        assert isinstance(batch, WindowBatch)
        median, lower, upper = model(batch.window_inputs).float().unbind(2)
        tail = (1 - self.config.task.interval) / 2
        below, above = batch.targets - lower, upper - batch.targets
        bound_losses = tail * (below + above) + torch.relu(-below) + torch.relu(-above)
        losses = (batch.targets - median).abs() + BOUND_LOSS_WEIGHT * bound_losses
        compressed = (batch.centers + batch.scales * median.detach()).clamp(-MAX_COMPRESSED_VALUE, MAX_COMPRESSED_VALUE)
        loss = (losses * batch.weights * compressed.cosh()).mean()  # cosh is the slope that inverts asinh
        return LossOutput(loss, loss.detach())

    def validate(self, model: Forecaster, data: Dataset) -> Scores:
        val = require_scoring_windows(data)
        components = self._compute_components(model, val.windows)
        calibration.calibrate(model, val, components, self.config.task.interval, self.config.model)
        forecasts = np.maximum(calibration.combine_components(model, components), val.windows.lower_bounds)
        return self.create_scores(model, val, forecasts)

    def forecast(self, model: Forecaster, windows: Windows, hidden_names: Collection[str] = ()) -> DoubleArray:
        components = self._compute_components(model, windows, hidden_names)
        return np.maximum(calibration.combine_components(model, components), windows.lower_bounds)

    def _compute_components(
        self, model: Forecaster, windows: Windows, hidden_names: Collection[str] = ()
    ) -> calibration.Components:
        encoder = self.preprocessor.encoder
        matrices = model.autoregression.cpu().numpy()
        column_rows = self.get_model_rows(windows.table.schema.targets)
        quantiles = []
        levels = []
        regressions = []
        linear = []
        for batch in windows.split(max(1, _VALUES_PER_BATCH // (encoder.window + encoder.horizon))):
            inputs, normalization = encoder.encode(batch, get_device(model), hidden_names)
            normalized = model(inputs).detach().permute(2, 0, 1).cpu().numpy()
            quantiles.append(normalization.invert(normalized))
            levels.append(normalized[0])
            has_regression = bool(encoder.future_covariates)
            regressions.append(
                normalization.invert(inputs.regression.cpu().numpy()) if has_regression else quantiles[-1][0]
            )
            histories, _ = batch.get_history(matrices.shape[1], encoder.season)
            linear.append(calibration.apply_autoregression(matrices, histories, column_rows[batch.targets]))
        return calibration.Components(
            np.concatenate(quantiles, 1),
            np.concatenate(levels),
            np.concatenate(regressions),
            np.concatenate(linear),
            column_rows[windows.targets],
        )

    def probe(self, model: Forecaster, input: object) -> Probe:
        window = self.get_newest_windows(self.to_table(input)).take(slice(-1, None))
        encoder = self.preprocessor.encoder
        patch_ends = np.arange(-encoder.context_size, encoder.horizon, encoder.patch_size) + encoder.patch_size - 1
        chart = figures.create_forecast_chart(window, self.forecast(model, window), encoder, self.config.task.interval)
        inputs, _ = encoder.encode(window, get_device(model))
        return Probe(figures.format_steps(window, patch_ends), [chart], lambda: model(inputs)[0, 0, 0])

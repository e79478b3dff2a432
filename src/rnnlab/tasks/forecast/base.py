"""Scoring, prediction and figures for any model that forecasts windows."""

import os
from abc import abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rnnlab.data.datasets import Dataset
from rnnlab.data.preprocessing.series import SeriesPreprocessor
from rnnlab.data.series import DoubleArray, SeriesSchema, SeriesTable
from rnnlab.data.window_datasets import ScoringWindows
from rnnlab.data.windows import Windows
from rnnlab.errors import InputError
from rnnlab.reporting.figures import Figure
from rnnlab.tasks.base import ModelT, Task
from rnnlab.tasks.forecast import figures, predictions
from rnnlab.tasks.forecast.baselines import evaluate_naive_forecasts
from rnnlab.tasks.forecast.loading import ForecastLoader
from rnnlab.tasks.forecast.metrics import compute_metrics
from rnnlab.tasks.results import Baseline, Prediction, Scores


class BaseForecastTask(Task[ModelT]):
    loader_class = ForecastLoader
    preprocessor: SeriesPreprocessor

    @property
    def loader(self) -> ForecastLoader:
        return ForecastLoader(self.config.task, self.preprocessor.series_schema)

    @property
    def input_size(self) -> int:
        return self.preprocessor.encoder.context_size

    @abstractmethod
    def forecast(self, model: ModelT, windows: Windows, hidden_names: Collection[str] = ()) -> DoubleArray:
        """Return the prediction, the lower bound and the upper bound in the series' units: (3, windows, horizon).

        The covariates in `hidden_names` count as missing.
        """

    def evaluate(self, model: ModelT, data: Dataset) -> Scores:
        scored = require_scoring_windows(data)
        return self.create_scores(model, scored, self.forecast(model, scored.windows))

    def create_scores(self, model: ModelT, data: ScoringWindows, forecasts: DoubleArray) -> Scores:
        """Return the scores of `forecasts`, which `model` made for `data`."""

        def create_figures() -> list[Figure]:
            return figures.create_score_figures(
                data, forecasts, self.config.task.interval, lambda *arguments: self.forecast(model, *arguments)
            )

        return Scores(compute_metrics(data, forecasts, self.config.task.interval), create_figures)

    def evaluate_baseline(self, data: Dataset) -> Baseline:
        return evaluate_naive_forecasts(require_scoring_windows(data))

    def predict(self, model: ModelT, inputs: Sequence[object], batch_size: int | None) -> list[Prediction]:
        all_windows = (self.get_newest_windows(self.to_table(input)) for input in inputs)
        return [
            {"prediction": predictions.create_rows(windows, self.forecast(model, windows))} for windows in all_windows
        ]

    def predict_frame(self, model: ModelT, table: SeriesTable) -> pd.DataFrame:
        """Return the rows that `predict` gives for `table`, with dates as timestamps."""
        windows = self.get_newest_windows(table)
        return predictions.create_frame(predictions.create_rows(windows, self.forecast(model, windows)), table)

    def get_newest_windows(self, table: SeriesTable) -> Windows:
        """Return the windows that `predict` forecasts."""
        return predictions.get_newest_windows(table, self.config.task.horizon)

    def to_table(self, input: object) -> SeriesTable:
        """Return the series in `input`: a path, a DataFrame, or an array (steps, targets)."""
        if isinstance(input, SeriesTable):
            return input
        if isinstance(input, str | os.PathLike):
            return self.loader.read_table(Path(input))
        if isinstance(input, pd.DataFrame):
            return self.loader.read_table(input)
        schema = self.preprocessor.series_schema
        if covariates := (*schema.dynamic_covariates, *schema.static_covariates):
            raise InputError(f"The model reads the covariates {', '.join(covariates)}. Give a file or a DataFrame.")
        values = np.asarray(input)
        shapes = [(len(schema.targets),), *([()] if len(schema.targets) == 1 else [])]
        if (
            not values.ndim
            or values.dtype.kind not in "iuf"
            or values.shape[1:] not in shapes
            or np.isinf(values).any()
        ):
            raise InputError(
                "Each input is a file, a DataFrame, or an array of finite numbers with a column for each of: "
                f"{', '.join(schema.targets)}."
            )
        if np.isnan(values).all():
            raise InputError("An input array has no values. Give at least one.")
        return SeriesTable.from_array(SeriesSchema(schema.targets), values.astype(np.float64).reshape(len(values), -1))


def require_scoring_windows(data: Dataset) -> ScoringWindows:
    assert isinstance(data, ScoringWindows)
    return data

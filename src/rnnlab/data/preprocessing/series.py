"""What a forecaster learns from its training period before training: the season, the window and the encoders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rnnlab.config.schema import Config, TaskConfig
from rnnlab.config.scopes import InputType
from rnnlab.data.datasets import Dataset
from rnnlab.data.detection.seasons import MAX_SEASON, find_season, sample_series
from rnnlab.data.examples import Examples
from rnnlab.data.preprocessing.base import Preprocessor, Splits
from rnnlab.data.preprocessing.covariates import CovariateEncoder, select_cycles
from rnnlab.data.preprocessing.window_encoder import WindowEncoder
from rnnlab.data.series import SeriesSchema, SeriesSlice
from rnnlab.data.window_datasets import ScoringWindows, TrainingWindows
from rnnlab.errors import InputError
from rnnlab.utils.limits import require_memory
from rnnlab.utils.typing import JsonObject

_MIN_WINDOW = 48
_SEASONS_PER_WINDOW = 8
_MAX_DYNAMIC_CATEGORIES = 16
_MAX_STATIC_CATEGORIES = 64
_MIN_SKEWED_RATIO = 1.2  # of the mean to the median
_LOGARITHMIC_UNIT_FRACTION = 0.1
_MAX_FITTED_ROWS = 1_000_000
_BYTES_PER_STEP = 100_000  # of a window and its horizon: a batch's activations, and the linear model's candidates


@dataclass(frozen=True)
class SeriesPreprocessor(Preprocessor):
    series_schema: SeriesSchema
    encoder: WindowEncoder

    @classmethod
    def fit_transform(cls, config: Config, splits: Splits) -> tuple[SeriesPreprocessor, Dataset]:
        train = require_slice(splits.train)
        table = train.table
        window, season = choose_window_and_season(config.task, train)
        require_memory(
            (window + config.task.horizon) * _BYTES_PER_STEP, "This forecast", "Lower task.window or task.horizon."
        )
        dynamic, static = _fit_covariates(train)
        encoder = WindowEncoder(
            window=window,
            horizon=config.task.horizon,
            season=season if season < window else 1,
            unit_fraction=_choose_unit_fraction(train),
            cycles=select_cycles(table.frequency, _get_median_length(train)),
            future_covariates=tuple(dynamic[name] for name in table.schema.future_covariates),
            past_covariates=tuple(dynamic[name] for name in table.schema.past_covariates),
            static_covariates=static,
        )
        preprocessor = cls(None, table.schema, encoder)
        return preprocessor, preprocessor.transform_train(train)

    @classmethod
    def from_dict(cls, stored: JsonObject, config: Config) -> SeriesPreprocessor:
        return cls(None, SeriesSchema.from_dict(stored["series"]), WindowEncoder.from_dict(stored["encoder"]))

    def to_dict(self) -> JsonObject:
        return {"series": self.series_schema.to_dict(), "encoder": self.encoder.to_dict()}

    @property
    def input_type(self) -> InputType:
        return "numeric"

    def transform(self, examples: Examples) -> ScoringWindows:
        return ScoringWindows.from_slice(require_slice(examples), self.encoder)

    def transform_train(self, examples: Examples) -> Dataset:
        return TrainingWindows.from_slice(require_slice(examples), self.encoder)

    def transform_inputs(self, inputs: Sequence[object]) -> Dataset:
        raise NotImplementedError("A forecast encodes the windows of whole tables, with `encoder`.")

    def resolve_config(self, config: TaskConfig) -> TaskConfig:
        return replace(config, window=self.encoder.window, season=self.encoder.season)

    def describe(self, train: Examples) -> str:
        table = require_slice(train).table
        series_count = np.count_nonzero(table.observed_ranges[1])
        encoder = self.encoder
        calendar = f", and the position in the {' and '.join(encoder.cycles)}" if encoder.cycles else ""
        return (
            f"{series_count:,} series of up to {table.lengths.max():,} steps, with task.season={encoder.season}. "
            f"A forecast reads the last {encoder.window} values{calendar}."
        )


def require_slice(examples: Examples) -> SeriesSlice:
    """Return `examples`, which a forecast's loader has read."""
    assert isinstance(examples, SeriesSlice)
    return examples


def choose_window_and_season(task: TaskConfig, train: SeriesSlice) -> tuple[int, int]:
    """Return `task.window` and `task.season`, inferring a null one. Raise `InputError` if `train` is too short."""
    table = train.table
    if not (table.observed_ranges[0] + 1 < np.minimum(train.stops[:, None], table.observed_ranges[1])).any():
        raise InputError(
            f"The column {table.schema.targets[0]} has fewer than two values in the training period. "
            "Remove the empty rows, or choose another with task.target=."
        )
    season = task.season or find_season(train, table.frequency.seasons)
    window = task.window or _choose_window(train, season, task.horizon)
    if window > max(2, train.stops.max() - 2):
        setting = f"task.window={window}" if task.window else f"task.season={season}"
        raise InputError(f"{setting} is too long for {train.stops.max():,} training rows. Lower it.")
    if window <= season and task.season and season > 1:
        raise InputError(f"task.window ({window}) must be above task.season ({season}). Raise it.")
    return window, season


def _get_median_length(train: SeriesSlice) -> int:
    return int(np.median(train.stops[train.stops > 1]))


def _choose_window(train: SeriesSlice, season: int, horizon: int) -> int:
    """Return several seasons and two horizons, within a part of the median length of `train`."""
    seasons = [candidate for candidate in (season, *train.table.frequency.seasons) if candidate <= MAX_SEASON // 2]
    longest_season = max(seasons, default=1) if season > 1 else 1
    preferred = max(_MIN_WINDOW, 2 * horizon, _SEASONS_PER_WINDOW * season, 2 * longest_season)
    if season > 1 and not train.table.frequency.seasons:
        preferred = max(preferred, min(14 * season, MAX_SEASON))  # an hourly series may have a weekly cycle too
    fraction = 3 if len(train.stops) == 1 else 2
    return max(2, season + 1, min(preferred, max(MAX_SEASON, 3 * season), _get_median_length(train) // fraction))


def _choose_unit_fraction(train: SeriesSlice) -> float:
    """Return a small unit, which makes asinh a logarithm, if most series are positive and skewed, as sales are."""
    sample = sample_series(train)
    sample = sample[~np.isnan(sample).all(1)]
    is_skewed = (np.nanmin(sample, 1) > 0) & (np.nanmean(sample, 1) > _MIN_SKEWED_RATIO * np.nanmedian(sample, 1))
    return _LOGARITHMIC_UNIT_FRACTION if 2 * is_skewed.sum() > len(sample) else WindowEncoder.unit_fraction


def _fit_covariates(train: SeriesSlice) -> tuple[dict[str, CovariateEncoder], tuple[CovariateEncoder, ...]]:
    """Return the encoders of the covariates that change, by name, and those of the static ones."""
    table = train.table
    ends = np.cumsum(train.stops)
    indices = np.unique(np.linspace(0, ends[-1] - 1, min(ends[-1], _MAX_FITTED_ROWS)).astype(np.int64))
    rows = indices + (table.offsets + train.stops - ends)[np.searchsorted(ends, indices, side="right")]
    categorical = table.schema.categorical
    dynamic = {
        name: CovariateEncoder.fit(name, covariate, rows, _MAX_DYNAMIC_CATEGORIES if name in categorical else None)
        for name, covariate in table.filled_covariates.items()
    }
    static = tuple(
        CovariateEncoder.fit(name, covariate, train.stops > 0, _MAX_STATIC_CATEGORIES if name in categorical else None)
        for name, covariate in table.coded_static_covariates.items()
    )
    return dynamic, static

"""Fit the forecaster's buffers: the linear model, its share of the prediction, and the width of the intervals.

Each has a row for every target column that is fitted separately, and a last row that is fitted on all series.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rnnlab.config.schema import ModelConfig
from rnnlab.data.examples import FloatArray
from rnnlab.data.frequency import IntArray
from rnnlab.data.series import DoubleArray
from rnnlab.data.window_datasets import ScoringWindows, TrainingWindows
from rnnlab.data.windows import Windows
from rnnlab.models.autoregression import fit_candidates
from rnnlab.models.forecaster import Forecaster

_MAX_FITTED_WINDOWS = 8192  # for each row
_SHARES = np.linspace(0, 1, 21)
_SCORE_TOLERANCE = 0.3
_REGRESSION_TOLERANCE = 1.5  # a few promotions, which the series share, decide between it and the network
_MAX_INTERVAL_FACTOR = 20.0
_PRIOR_WINDOW_COUNT = 100
_MAX_SHARED_MARGIN = 0.2  # of the values that an interval may miss


class Components(NamedTuple):
    """The parts of a forecast before calibration. The arrays but `rows` end in (windows, horizon)."""

    quantiles: DoubleArray  # the network's median, lower bound and upper bound
    levels: FloatArray  # that median, normalized by its window
    regression: DoubleArray
    linear: DoubleArray
    rows: IntArray  # (windows,): into the model's buffers


def combine_components(model: Forecaster, components: Components) -> DoubleArray:
    """Return the blended prediction, with the network's calibrated distances to the bounds: (3, windows, horizon)."""
    quantiles, levels, regression, linear, rows = components
    prediction = quantiles[0] + model.regression_weights.cpu().numpy()[rows, None] * (regression - quantiles[0])
    prediction += model.linear_weights.cpu().numpy()[rows, None] * (linear - prediction)
    low, middle, high = model.interval_factors.cpu().numpy()[rows].T[..., None]
    factors = middle + (low - middle) * (-levels).clip(0, 1) + (high - middle) * levels.clip(0, 1)
    return np.asarray(prediction + factors * (quantiles - quantiles[0]))


def fit_autoregression(model: Forecaster, train: TrainingWindows, val: ScoringWindows | None) -> None:
    """Fit the candidates on `train`, and average the best on `val`; without `val`, those that were best before."""
    row_count, lag_count, horizon = model.autoregression.shape
    season = train.encoder.season
    seasons = (season, *train.examples.table.frequency.seasons)
    windows = train.ranges.select_windows(_MAX_FITTED_WINDOWS * max(1, row_count - 1))
    history_lengths = windows.origins - windows.first_steps
    windows = windows.take(np.flatnonzero(history_lengths >= min(lag_count, np.median(history_lengths))))

    def fit(sample: Windows) -> torch.Tensor:
        scales = train.naive_errors[sample.series, None]
        histories = torch.from_numpy(sample.get_history(lag_count, season)[0] / scales)
        return fit_candidates(histories, torch.from_numpy(sample.get_future(horizon) / scales), seasons)

    shared = fit(windows.take(slice(None, None, max(1, row_count - 1))))
    for row in range(row_count):
        is_shared = row == row_count - 1
        candidates = (
            shared if is_shared else torch.cat([shared, fit(windows.take(np.flatnonzero(windows.targets == row)))])
        )
        if val is not None:
            indices = _select_windows(val, val.windows.targets == row, is_shared)
            histories, _ = val.windows.take(indices).get_history(lag_count, season)
            forecasts = (_apply_matrix(matrix, histories) for matrix in candidates.numpy())
            model.candidate_weights[row, : len(candidates)] = torch.from_numpy(
                _weigh_forecasts(forecasts, val, indices, _SCORE_TOLERANCE)
            )
        model.autoregression[row] = torch.tensordot(
            model.candidate_weights[row, : len(candidates)].cpu(), candidates, 1
        )


def apply_autoregression(matrices: FloatArray, histories: DoubleArray, rows: IntArray) -> DoubleArray:
    """Return each of `histories`, (windows, lags), continued by the matrix at its entry of `rows`."""
    forecasts = np.empty((len(histories), matrices.shape[2]))
    for row in np.unique(rows):
        forecasts[rows == row] = _apply_matrix(matrices[row], histories[rows == row])
    return forecasts


def _apply_matrix(matrix: FloatArray, histories: DoubleArray) -> DoubleArray:
    changes = torch.from_numpy(histories - histories[:, -1:]) @ torch.from_numpy(matrix).double()
    return np.asarray(histories[:, -1:] + changes.numpy())


def calibrate(
    model: Forecaster,
    val: ScoringWindows,
    components: Components,
    coverage: float,
    config: ModelConfig,
) -> None:
    """Set the linear models' shares, and scale the intervals so that they hold `coverage` of the values of `val`."""
    quantiles, levels, regression, linear, rows = components
    row_count = len(model.linear_weights)
    for row in range(row_count):
        indices = _select_windows(val, rows == row, is_shared=row == row_count - 1)
        median, lower, upper = quantiles[:, indices]
        prediction = median
        if model.encoder.future_covariates:
            series_count = len(np.unique(val.windows.series[indices]))  # they count as its square root
            tolerance = _REGRESSION_TOLERANCE * series_count**0.25
            shares = _find_near_optimal_shares(prediction, regression[indices], val, indices, tolerance)
            # With a season the regression is much the weaker model, so it needs clear evidence.
            model.regression_weights[row] = share = float(shares.mean() if model.encoder.season == 1 else shares.min())
            prediction = prediction + share * (regression[indices] - prediction)
        if config.autoregression:
            shares = _find_near_optimal_shares(prediction, linear[indices], val, indices, _SCORE_TOLERANCE)
            model.linear_weights[row] = share = float(shares.mean())
            prediction = prediction + share * (linear[indices] - prediction)
        errors = val.actuals[indices] - prediction
        widths = np.where(errors < 0, median - lower, upper - median)
        ratios = np.abs(errors) / np.maximum(widths, 1e-9 * val.naive_errors[indices])
        model.interval_factors[row] = torch.tensor(
            _compute_interval_factors(ratios, levels[indices], coverage, val.windows.take(indices))
        )


def _find_near_optimal_shares(
    prediction: DoubleArray, alternative: DoubleArray, val: ScoringWindows, indices: IntArray, tolerance: float
) -> DoubleArray:
    """Return the shares of `alternative`, beside `prediction`, that do about best on the windows `indices` of `val`."""
    shift = alternative - prediction
    blends = (prediction + share * shift for share in _SHARES)
    return np.asarray(_SHARES[_weigh_forecasts(blends, val, indices, tolerance) > 0])


def _select_windows(val: ScoringWindows, is_in_column: NDArray[np.bool_], is_shared: bool) -> IntArray:
    """Return the indices of a column's windows; or all, for the shared row and for a column with no value in `val`."""
    return np.flatnonzero(is_in_column | is_shared | np.isnan(val.actuals[is_in_column]).all())


def _weigh_forecasts(
    forecasts: Iterator[DoubleArray], val: ScoringWindows, indices: IntArray, tolerance: float
) -> DoubleArray:
    """Return equal weights for the `forecasts` of the windows `indices` that can't be told from the best, else 0.

    Absolute and squared errors count equally. The relative `tolerance` falls with the number of disjoint horizons.
    """
    is_observed: NDArray[np.bool_] = ~np.isnan(val.actuals[indices])
    actuals = val.actuals[indices][is_observed]
    scales = np.broadcast_to(val.naive_errors[indices], is_observed.shape)[is_observed]
    errors = (np.abs(forecast[is_observed] - actuals) / scales for forecast in forecasts)
    scores = np.array([error.sum() * np.sqrt(np.square(error).sum()) for error in errors])
    windows = val.windows.take(indices)
    block_count = len(np.unique(windows.series * (windows.stops.max() + 1) + windows.origins // val.encoder.horizon))
    is_near_best = scores <= scores.min() * (1 + tolerance / np.sqrt(max(1, block_count)))
    return np.asarray(is_near_best / is_near_best.sum())


def _compute_interval_factors(
    ratios: DoubleArray, levels: FloatArray, coverage: float, windows: Windows
) -> list[float]:
    """Return the conformal quantile of `ratios`, (windows, horizon), between each error and its predicted bound.

    There is one for low, for middle and for high `levels`, each shrunk towards the overall one.
    Series share their surprises, so few origins raise the level, within a limit, however many series there are.
    """
    is_observed = ~np.isnan(ratios)
    origin_count = len(np.unique(windows.stops[windows.groups] - windows.origins))
    shared_margin = min(coverage / origin_count / 4, _MAX_SHARED_MARGIN * min(coverage, 1 - coverage))
    probability = min(1.0, coverage + max(coverage / len(windows), shared_margin))

    def compute_factor(mask: NDArray[np.bool_]) -> float:
        return min(float(np.quantile(ratios[mask], probability)), _MAX_INTERVAL_FACTOR) if mask.any() else 1.0

    overall = compute_factor(is_observed)
    factors = []
    for level in (-1, 0, 1):
        mask = is_observed & (levels.clip(-1, 1).round() == level)
        window_count = float(mask.mean()) * len(windows)
        factors.append(overall + (compute_factor(mask) - overall) * window_count / (window_count + _PRIOR_WINDOW_COUNT))
    return factors

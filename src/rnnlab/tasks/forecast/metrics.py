"""A forecast's metrics. Missing values are never scored."""

import numpy as np

from rnnlab.data.frequency import IntArray
from rnnlab.data.series import DoubleArray
from rnnlab.data.window_datasets import ScoringWindows
from rnnlab.tasks.results import Metrics

BOUND_LOSS_WEIGHT = 0.5  # of the bounds' pinball loss, beside the absolute error


def compute_metrics(data: ScoringWindows, forecasts: DoubleArray, coverage: float) -> Metrics:
    """Return the metrics of `forecasts`, (3, windows, horizon), whose intervals aim at `coverage`."""
    prediction, lower, upper = forecasts
    below, above = data.actuals - lower, upper - data.actuals
    bound_losses = (1 - coverage) / 2 * (below + above) - np.minimum(below, 0) - np.minimum(above, 0)
    losses = np.abs(data.actuals - prediction) + BOUND_LOSS_WEIGHT * bound_losses
    windows = data.windows
    return {
        "examples": len(np.unique(windows.get_rows(windows.origins[:, None]))),
        "loss": float(np.nanmean(losses / data.naive_errors)),
        **compute_errors(data, prediction),
        "coverage": float(np.nanmean(get_coverage_indicators(data, forecasts))),
    }


def compute_errors(data: ScoringWindows, prediction: DoubleArray) -> Metrics:
    """Return the error metrics of `prediction`, (windows, horizon)."""
    errors = np.abs(prediction - data.actuals)
    return {
        "mase": float(average_by_key(errors / data.naive_errors, data.windows.series)[1].mean()),
        "mse": float(np.nanmean(errors**2)),
        "mae": float(np.nanmean(errors)),
        "scaled_mse": float(np.nanmean((errors / data.stds) ** 2)),
        "scaled_mae": float(np.nanmean(errors / data.stds)),
    }


def get_coverage_indicators(data: ScoringWindows, forecasts: DoubleArray) -> DoubleArray:
    """Return 1 for each value within its interval, 0 for one outside, and NaN for a missing one."""
    tolerance = 1e-9 * data.naive_errors  # a constant series has an interval of no width
    is_inside = (forecasts[1] - tolerance <= data.actuals) & (data.actuals <= forecasts[2] + tolerance)
    return np.where(np.isnan(data.actuals), np.nan, is_inside)


def average_by_key(values: DoubleArray, keys: IntArray) -> tuple[IntArray, DoubleArray]:
    """Return the distinct `keys` of the rows of `values`, (windows, horizon), and each one's mean without NaN."""
    counts = np.bincount(keys, np.count_nonzero(~np.isnan(values), 1))
    scored_keys = np.flatnonzero(counts)
    return scored_keys, np.bincount(keys, np.nansum(values, 1))[scored_keys] / counts[scored_keys]

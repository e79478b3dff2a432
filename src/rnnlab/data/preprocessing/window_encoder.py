"""Turn windows into the forecaster's inputs, and its outputs back into the series' units."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rnnlab.data.examples import FloatArray
from rnnlab.data.preprocessing.covariates import CovariateEncoder, encode_calendar, get_harmonics
from rnnlab.data.series import DoubleArray
from rnnlab.data.windows import Windows
from rnnlab.utils.typing import JsonObject

CALENDAR = "calendar"
MIN_SCALE = 1e-12
MAX_COMPRESSED_VALUE = 12.0  # 80,000 units: bounds an extrapolation
SHORT_HISTORY_LENGTH = 3
SHORT_HISTORY_SCALE = 0.1  # added where a history is too short to show its variation
MIN_UNIT = 1e-30  # that of a window of zeros
REGRESSION_RIDGE = 2.0
REGRESSION_SCALE_FLOOR = 0.1  # in standard deviations of a covariate
_PATCH_COUNT = 7
_MAX_NORMALIZED_VALUE = 1e4


class Normalization(NamedTuple):
    """Maps each window's values to `(asinh(value / units) - centers) / scales`. Each field is (windows, 1).

    The unit is a fraction of the mean magnitude, so that the map is linear near zero and logarithmic for peaks.
    """

    units: DoubleArray
    centers: DoubleArray
    scales: DoubleArray

    @staticmethod
    def fit(values: DoubleArray, is_observed: NDArray[np.bool_], unit_fraction: float) -> Normalization:
        """Fit on the observed `values`, (windows, steps), or on all where a window has none."""
        counts = is_observed.sum(1, keepdims=True)
        weights = is_observed | (counts == 0)
        weights = weights / weights.sum(1, keepdims=True)

        def average(array: DoubleArray) -> DoubleArray:
            return np.asarray(np.einsum("ws,ws->w", weights, array))[:, None]

        units = unit_fraction * average(np.abs(values)) + MIN_UNIT
        compressed = _asinh(values / units)
        centers = average(compressed)
        scales = average(np.abs(compressed - centers)) + MIN_SCALE
        return Normalization(units, centers, scales + SHORT_HISTORY_SCALE * (counts < SHORT_HISTORY_LENGTH))

    def apply(self, values: DoubleArray) -> FloatArray:
        normalized = (_asinh(values / self.units) - self.centers) / self.scales
        return normalized.clip(-_MAX_NORMALIZED_VALUE, _MAX_NORMALIZED_VALUE).astype(np.float32)

    def invert(self, normalized: FloatArray) -> DoubleArray:
        compressed = (self.centers + self.scales * normalized).clip(-MAX_COMPRESSED_VALUE, MAX_COMPRESSED_VALUE)
        exponential = np.exp(compressed, out=compressed)  # NumPy vectorizes exp, but not sinh
        return np.asarray((self.units - MIN_UNIT) / 2 * (exponential - 1 / exponential))


def _asinh(values: DoubleArray) -> DoubleArray:
    """Return `np.arcsinh(values)` to the same absolute precision, from functions that NumPy vectorizes."""
    result = np.square(values)
    result += 1
    np.sqrt(result, out=result)
    result += np.abs(values)
    return np.copysign(np.log(result, out=result), values, out=result)


class WindowInputs(NamedTuple):
    """The arguments of `Forecaster.forward`."""

    values: Tensor  # (batch, window), normalized
    is_observed: Tensor  # (batch, window), 0 or 1
    covariates: Tensor  # (batch, window + horizon, features)
    calendar: Tensor  # (batch, horizon, features)
    static: Tensor  # (batch, features): the window's relative variation, then the static covariates
    regression: Tensor  # (batch, horizon): the window's own regression on the future covariates, normalized


@dataclass(frozen=True)
class WindowEncoder:
    window: int
    horizon: int
    season: int
    unit_fraction: float = 0.5  # see `Normalization`
    cycles: tuple[str, ...] = ()
    future_covariates: tuple[CovariateEncoder, ...] = ()
    past_covariates: tuple[CovariateEncoder, ...] = ()
    static_covariates: tuple[CovariateEncoder, ...] = ()

    @staticmethod
    def from_dict(stored: JsonObject) -> WindowEncoder:
        future, past, static = (
            tuple(map(CovariateEncoder.from_dict, stored[f"{role}_covariates"]))
            for role in ("future", "past", "static")
        )
        return WindowEncoder(
            window=stored["window"],
            horizon=stored["horizon"],
            season=stored["season"],
            unit_fraction=stored["unit_fraction"],
            cycles=tuple(stored["cycles"]),
            future_covariates=future,
            past_covariates=past,
            static_covariates=static,
        )

    def to_dict(self) -> JsonObject:
        """Return the stored form, which is also the ONNX metadata."""
        return {
            "window": self.window,
            "horizon": self.horizon,
            "season": self.season,
            "unit_fraction": self.unit_fraction,
            "cycles": self.cycles,
            "future_covariates": [covariate.to_dict() for covariate in self.future_covariates],
            "past_covariates": [covariate.to_dict() for covariate in self.past_covariates],
            "static_covariates": [covariate.to_dict() for covariate in self.static_covariates],
        }

    @property
    def patch_size(self) -> int:
        """The steps that the recurrent layers read at once: a season, if there is one."""
        return self.season if self.season > 1 else max(1, self.window // _PATCH_COUNT)

    @property
    def context_size(self) -> int:
        """The newest steps of a window, which the recurrent layers read. Older ones serve as seasonal lags."""
        return self.patch_size * min(_PATCH_COUNT, self.window // self.patch_size)

    @property
    def covariate_size(self) -> int:
        return sum(covariate.feature_count for covariate in (*self.future_covariates, *self.past_covariates))

    @property
    def future_covariate_size(self) -> int:
        return sum(covariate.feature_count for covariate in self.future_covariates)

    @property
    def calendar_size(self) -> int:
        return 2 * len(get_harmonics(self.cycles)[0])

    @property
    def static_size(self) -> int:
        return 1 + sum(covariate.feature_count for covariate in self.static_covariates)

    def encode(
        self, windows: Windows, device: torch.device, hidden_names: Collection[str] = ()
    ) -> tuple[WindowInputs, Normalization]:
        """Return the inputs for `windows`. The covariates in `hidden_names`, or `CALENDAR`, count as missing."""
        values, is_observed = windows.get_history(self.window, self.season)
        context = np.s_[:, -self.context_size :]
        normalization = Normalization.fit(values[context], is_observed[context], self.unit_fraction)
        static = [np.asarray(np.log(normalization.scales + 1e-3) / 3, np.float32)]
        for covariate in self.static_covariates:
            features = covariate.encode(windows.table.coded_static_covariates[covariate.name], windows.groups)
            static.append(features * (covariate.name not in hidden_names))
        normalized = normalization.apply(values)
        covariates = self._encode_covariates(windows, hidden_names)
        arrays = (
            normalized,
            is_observed.astype(np.float32),
            covariates,
            self._encode_calendar(windows, CALENDAR in hidden_names),
            np.concatenate(static, 1),
            self._regress_on_covariates(normalized, covariates[..., : self.future_covariate_size]),
        )
        return WindowInputs(*(torch.from_numpy(array).to(device, non_blocking=True) for array in arrays)), normalization

    def _regress_on_covariates(self, values: FloatArray, covariates: FloatArray) -> FloatArray:
        """Return the forecast of a ridge regression within each window, with a mean for each phase of the season.

        A series has its own response to a price, which a network learns poorly from few series.
        """
        if not covariates.shape[2]:
            return np.zeros((len(values), self.horizon), np.float32)
        size = self.context_size
        value_means = values[:, -size:].reshape(len(values), -1, self.season).mean(1)
        covariates = covariates[:, self.window - size :]
        means = covariates[:, :size].reshape(len(values), size // self.season, self.season, -1).mean(1)
        phases = np.arange(size + self.horizon) % self.season
        deviations = covariates - means[:, phases]
        deviations /= np.abs(deviations[:, :size]).mean(1, keepdims=True) + REGRESSION_SCALE_FLOOR
        transposed = deviations[:, :size].transpose(0, 2, 1)
        gram = transposed @ deviations[:, :size] + REGRESSION_RIDGE * np.eye(covariates.shape[2])
        slopes = np.linalg.solve(gram, transposed @ values[:, -size:, None])
        return np.asarray(value_means[:, phases[size:]] + (deviations[:, size:] @ slopes)[..., 0], np.float32)

    def _encode_covariates(self, windows: Windows, hidden_names: Collection[str]) -> FloatArray:
        """Return (windows, window + horizon, features). A past covariate keeps its last value over the horizon."""
        features = [np.zeros((len(windows), self.window + self.horizon, 0), np.float32)]
        if self.covariate_size:
            history_steps = windows.get_history_steps(self.window, self.season)
            future_steps = windows.origins[:, None] + np.arange(self.horizon)
            last_steps = np.maximum(windows.stops[windows.groups], windows.origins)[:, None] - 1
            for covariates, known_steps in (
                (self.future_covariates, np.minimum(future_steps, last_steps)),
                (self.past_covariates, np.minimum(future_steps, history_steps[:, -1:])),
            ):
                rows = windows.get_rows(np.concatenate([history_steps, known_steps], 1))
                for covariate in covariates:
                    encoded = covariate.encode(windows.table.filled_covariates[covariate.name], rows)
                    features.append(encoded * (covariate.name not in hidden_names))
        return np.concatenate(features, 2)

    def _encode_calendar(self, windows: Windows, is_hidden: bool) -> FloatArray:
        if is_hidden or not self.cycles or not windows.table.frequency.has_dates:
            return np.zeros((len(windows), self.horizon, self.calendar_size), np.float32)
        times = windows.table.get_times(windows.groups[:, None], windows.origins[:, None] + np.arange(self.horizon))
        return encode_calendar(times, self.cycles)

"""Export a forecaster with its preprocessing. The nodes follow `WindowEncoder.encode` and `ForecastTask.forecast`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.frequency import FIRST_MONDAY, SECOND, FixedFrequency
from rnnlab.data.preprocessing import window_encoder
from rnnlab.data.preprocessing.covariates import MAX_STANDARD_SCORE, CovariateEncoder, get_harmonics
from rnnlab.data.series import ColumnArray, DoubleArray, SeriesSchema, SeriesTable
from rnnlab.data.windows import Windows
from rnnlab.export.base import Exporter, Lengths, Trial
from rnnlab.export.forecast_format_1 import Format1ForecastExporter
from rnnlab.export.forecaster import InputNames, add_forecaster
from rnnlab.export.graph import FLOAT, GraphBuilder
from rnnlab.models.forecaster import Forecaster
from rnnlab.tasks.forecast.format_1 import Format1Forecaster, Format1ForecastTask
from rnnlab.tasks.forecast.task import ForecastTask

_OUTPUTS = ("prediction", "low", "high")
_NO_TIME = np.iinfo(np.int64).min
_INVERSION_ITERATIONS = 24  # each halves the condition number that remains
_TRIAL_STEP_SECONDS = 100_003


def create_forecast_exporter(
    task: ForecastTask | Format1ForecastTask, model: Forecaster | Format1Forecaster
) -> Exporter:
    """Return the exporter for the format that `model` is stored in."""
    if isinstance(task, ForecastTask) and isinstance(model, Forecaster):
        return ForecastExporter(task, model)
    assert isinstance(task, Format1ForecastTask) and isinstance(model, Format1Forecaster)
    return Format1ForecastExporter(task, model)


class ForecastExporter:
    """Inside the graph, each column of each batch entry is one row: (batch * columns, ...)."""

    def __init__(self, task: ForecastTask, model: Forecaster) -> None:
        self.task = task
        self.model = model
        self.encoder = model.encoder
        self.columns = task.preprocessor.series_schema.targets
        self.dynamic_covariates = (*self.encoder.future_covariates, *self.encoder.past_covariates)

    def get_metadata(self) -> dict[str, object]:
        return {"columns": self.columns, "interval": self.task.config.task.interval, **self.encoder.to_dict()}

    def build_graph(self, graph: GraphBuilder) -> None:
        encoder, column_count = self.encoder, len(self.columns)
        values = graph.add_input("values", np.float32, ["batch", "time", column_count])
        lengths = graph.Unsqueeze(graph.add_input("lengths", np.int64, ["batch"]), [1])
        steps = graph.Add(lengths, np.arange(-encoder.window, 0, dtype=np.int64))
        is_padding = graph.Less(steps, 0)
        repeated_steps = graph.Min(graph.Mod(steps, encoder.season), graph.Sub(lengths, 1))
        steps = graph.Where(is_padding, repeated_steps, steps)
        windows = graph.GatherND(values, graph.Unsqueeze(steps, [2]), batch_dims=1)
        history = graph.Reshape(graph.Transpose(windows, perm=[0, 2, 1]), [-1, encoder.window])
        entries = graph.Div(graph.add_indices(history, 0), column_count)  # each row's index in the batch

        is_observed = graph.Gather(graph.Cast(graph.Not(is_padding), to=FLOAT), entries)
        compressed, units, centers, scales = self._add_normalization(graph, history, is_observed)
        static = graph.Div(graph.Log(graph.Add(scales, 1e-3)), 3.0)
        if encoder.static_covariates:
            raw = graph.add_input("static_covariates", np.float32, ["batch", len(encoder.static_covariates)])
            features = _add_covariate_features(graph, encoder.static_covariates, raw)
            static = graph.Concat(static, graph.Gather(features, entries), axis=1)
        normalized = graph.Div(graph.Sub(compressed, centers), scales)
        covariates = calendar = regression = None
        if encoder.covariate_size:
            covariates = graph.Gather(self._add_covariates(graph, steps, lengths), entries)
            regression = _add_regression(graph, encoder, normalized, covariates) if encoder.future_covariates else None
        if encoder.cycles:
            calendar = graph.Gather(self._add_calendar(graph, lengths), entries)
        outputs = add_forecaster(
            graph, self.model, InputNames(normalized, is_observed, covariates, calendar, static, regression)
        )
        bound = window_encoder.MAX_COMPRESSED_VALUE
        forecasts = [
            graph.Mul(units, graph.Sinh(graph.Clip(graph.Add(centers, graph.Mul(scales, output)), -bound, bound)))
            for output in (*outputs, regression or outputs[0])
        ]
        self._add_outputs(graph, history, forecasts, outputs[0], self._add_lower_bounds(graph, values, lengths))

    def _add_normalization(self, graph: GraphBuilder, history: str, is_observed: str) -> tuple[str, str, str, str]:
        """Return `history` after asinh, and the fields of its `Normalization`."""
        weights = graph.Mul(is_observed, (np.arange(-self.encoder.window, 0) >= -self.encoder.context_size) * 1.0)
        counts = graph.ReduceSum(weights, [1])

        def average(values: str) -> str:
            return graph.Div(graph.ReduceSum(graph.Mul(weights, values), [1]), counts)

        units = graph.Add(graph.Mul(average(graph.Abs(history)), self.encoder.unit_fraction), window_encoder.MIN_UNIT)
        compressed = graph.Asinh(graph.Div(history, units))
        centers = average(compressed)
        is_short = graph.Less(counts, float(window_encoder.SHORT_HISTORY_LENGTH))
        floor = graph.Where(is_short, window_encoder.SHORT_HISTORY_SCALE, window_encoder.MIN_SCALE)
        return compressed, units, centers, graph.Add(average(graph.Abs(graph.Sub(compressed, centers))), floor)

    def _add_covariates(self, graph: GraphBuilder, history_steps: str, lengths: str) -> str:
        """Return (batch, window + horizon, features). A past covariate's rows after `lengths` are not read."""
        features = []
        for name, covariates, offsets in (
            ("future_covariates", self.encoder.future_covariates, np.arange(self.encoder.horizon, dtype=np.int64)),
            ("past_covariates", self.encoder.past_covariates, np.full(self.encoder.horizon, -1, np.int64)),
        ):
            if covariates:
                raw = graph.add_input(name, np.float32, ["batch", f"{name}_time", len(covariates)])
                steps = graph.Unsqueeze(graph.Concat(history_steps, graph.Add(lengths, offsets), axis=1), [2])
                features.append(_add_covariate_features(graph, covariates, graph.GatherND(raw, steps, batch_dims=1)))
        return graph.Concat(*features, axis=2)

    def _add_calendar(self, graph: GraphBuilder, lengths: str) -> str:
        """Return (batch, horizon, features), which are zeros unless the optional input `times` is given."""
        default = np.full((1, self.encoder.horizon), _NO_TIME)
        times = graph.add_input("times", np.int64, ["times_batch", self.encoder.horizon], default)
        times = graph.Unsqueeze(graph.Add(times, graph.Mul(lengths, 0)), [2])
        periods, multiples = get_harmonics(self.encoder.cycles)
        is_given = graph.Greater(times, _NO_TIME)
        phases = graph.Mod(graph.Sub(graph.Where(is_given, times, 0), FIRST_MONDAY // SECOND), periods // SECOND)
        angles = graph.Mul(graph.Cast(phases, to=FLOAT), 2 * np.pi * multiples * SECOND / periods)
        return graph.Where(is_given, graph.Concat(graph.Sin(angles), graph.Cos(angles), axis=2), 0.0)

    def _add_lower_bounds(self, graph: GraphBuilder, values: str, lengths: str) -> str:
        """Return 0 for each column that was never negative, and else -inf: (batch, 1, columns)."""
        is_history = graph.Unsqueeze(graph.Less(graph.add_indices(values, 1), lengths), [2])
        minimum = graph.ReduceMin(graph.Where(is_history, values, 0.0), axes=[1])
        return graph.Where(graph.Less(minimum, 0.0), -np.inf, 0.0)

    def _add_outputs(
        self, graph: GraphBuilder, history: str, forecasts: Sequence[str], levels: str, lower_bounds: str
    ) -> None:
        """Blend `forecasts`, the three quantiles and the regression, with the linear forecast, and calibrate them."""
        model, column_count, horizon = self.model, len(self.columns), self.encoder.horizon
        rows = self.task.get_model_rows(self.columns)
        lag_count = model.autoregression.shape[1]
        last = graph.Gather(history, [-1], axis=1)
        relative = graph.Sub(graph.Slice(history, [-lag_count], [self.encoder.window], [1]), last)
        matrices = model.autoregression[rows] if self.task.separate_columns else model.autoregression
        changes = graph.MatMul(graph.Reshape(relative, [-1, column_count, 1, lag_count]), matrices)
        linear = graph.Add(last, graph.Reshape(changes, [-1, horizon]))
        linear, levels, *by_column, regression = (
            graph.Transpose(graph.Reshape(value, [-1, column_count, horizon]), perm=[0, 2, 1])
            for value in (linear, levels, *forecasts)
        )
        median = by_column[0]
        prediction = graph.Add(median, graph.Mul(model.regression_weights[rows], graph.Sub(regression, median)))
        prediction = graph.Add(prediction, graph.Mul(model.linear_weights[rows], graph.Sub(linear, prediction)))
        low, middle, high = model.interval_factors[rows].t()
        below, above = (graph.Clip(level, 0.0, 1.0) for level in (graph.Neg(levels), levels))
        factors = graph.Sum(middle, graph.Mul(low - middle, below), graph.Mul(high - middle, above))
        for name, quantile in zip(_OUTPUTS, by_column, strict=True):
            output = graph.Add(prediction, graph.Mul(factors, graph.Sub(quantile, median)))
            graph.add_output(name, graph.Max(output, lower_bounds), ["batch", horizon, column_count])

    def create_trial(self, lengths: Lengths, rng: np.random.Generator) -> Trial:
        encoder, column_count = self.encoder, len(self.columns)
        lengths = np.where(lengths % 3, lengths, lengths + encoder.window)
        batch_size, size = len(lengths), int(lengths.max()) + encoder.horizon
        values = rng.normal(rng.integers(8, size=(batch_size, 1, 1)), size=(batch_size, size, column_count))
        inputs: dict[str, NDArray[np.generic]] = {"values": values.astype(np.float32), "lengths": lengths}
        columns: dict[str, ColumnArray] = {}
        for role, shape in (("future", (batch_size, size)), ("past", (batch_size, size)), ("static", (batch_size,))):
            if covariates := getattr(encoder, f"{role}_covariates"):
                samples = [_sample_covariate(covariate, shape, rng) for covariate in covariates]
                inputs[f"{role}_covariates"] = np.stack([numbers for numbers, _ in samples], -1).astype(np.float32)
                columns |= {covariate.name: column for covariate, (_, column) in zip(covariates, samples, strict=True)}
        sizes = np.full(batch_size, size, np.int64)
        table = SeriesTable(
            schema=SeriesSchema(self.columns),
            values=inputs["values"].reshape(-1, column_count).astype(np.float64),
            sizes=sizes,
            end_times=rng.integers(10**9, size=batch_size, dtype=np.int64) * SECOND,
            ids=[()] * batch_size,
            covariates={covariate.name: columns[covariate.name] for covariate in self.dynamic_covariates},
            static_covariates={covariate.name: columns[covariate.name] for covariate in encoder.static_covariates},
        )
        if encoder.cycles and batch_size > 1:
            table = replace(table, schema=replace(table.schema, frequency=FixedFrequency(_TRIAL_STEP_SECONDS * SECOND)))
            steps = lengths[:, None] + np.arange(encoder.horizon)
            inputs["times"] = table.get_times(np.arange(batch_size)[:, None], steps) // SECOND
        windows = Windows(table, np.arange(batch_size * column_count), np.repeat(lengths, column_count), sizes)
        forecasts = self.task.forecast(self.model, windows).reshape(3, batch_size, column_count, -1)
        return Trial(inputs, dict(zip(_OUTPUTS, forecasts.transpose(0, 1, 3, 2), strict=True)))


def _add_regression(graph: GraphBuilder, encoder: window_encoder.WindowEncoder, values: str, covariates: str) -> str:
    """Return `WindowInputs.regression`. ONNX has no linear solver, so Newton's iteration inverts the Gram matrix."""
    size, season, feature_count = encoder.context_size, encoder.season, encoder.future_covariate_size
    phases = np.arange(size + encoder.horizon, dtype=np.int64) % season
    values = graph.Slice(values, [-size], [encoder.window], [1])
    value_means = graph.ReduceMean(graph.Reshape(values, [0, -1, season]), axes=[1], keepdims=0)
    covariates = graph.Slice(
        covariates, [encoder.window - size, 0], [encoder.window + encoder.horizon, feature_count], [1, 2]
    )
    seasons = graph.Reshape(graph.Slice(covariates, [0], [size], [1]), [0, -1, season, feature_count])
    deviations = graph.Sub(covariates, graph.Gather(graph.ReduceMean(seasons, axes=[1], keepdims=0), phases, axis=1))
    scales = graph.ReduceMean(graph.Abs(graph.Slice(deviations, [0], [size], [1])), axes=[1])
    deviations = graph.Div(deviations, graph.Add(scales, window_encoder.REGRESSION_SCALE_FLOOR))
    history, future = graph.add_node("Split", [deviations, [size, encoder.horizon]], 2, axis=1)
    transposed = graph.Transpose(history, perm=[0, 2, 1])
    identity = np.eye(feature_count)
    gram = graph.Add(graph.MatMul(transposed, history), window_encoder.REGRESSION_RIDGE * identity)
    inverse = graph.Div(identity, graph.ReduceSum(graph.Mul(gram, identity), [1, 2]))
    for _ in range(_INVERSION_ITERATIONS):
        inverse = graph.MatMul(inverse, graph.Sub(2 * identity, graph.MatMul(gram, inverse)))
    slopes = graph.MatMul(inverse, graph.MatMul(transposed, graph.Unsqueeze(values, [2])))
    return graph.Add(graph.Gather(value_means, phases[size:], axis=1), graph.Squeeze(graph.MatMul(future, slopes), [2]))


def _add_covariate_features(graph: GraphBuilder, covariates: Sequence[CovariateEncoder], raw: str) -> str:
    """Encode the last axis of `raw`, which has a number or a category's index for each of `covariates`."""
    features = []
    for index, covariate in enumerate(covariates):
        column = graph.Gather(raw, [index], axis=-1)
        if covariate.categories is None:
            scores = graph.Div(graph.Sub(column, covariate.mean), covariate.std)
            features.append(graph.Clip(scores, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE))
        else:
            features.append(graph.Cast(graph.Equal(column, np.arange(covariate.feature_count) * 1.0), to=FLOAT))
    return graph.Concat(*features, axis=-1)


def _sample_covariate(
    covariate: CovariateEncoder, shape: tuple[int, ...], rng: np.random.Generator
) -> tuple[DoubleArray, ColumnArray]:
    """Return random values of `shape` as the ONNX model takes them, and as a table's column."""
    if covariate.categories is None:
        numbers = rng.normal(covariate.mean, covariate.std, shape).astype(np.float32).astype(np.float64)
        return numbers, numbers.ravel()
    indices = rng.integers(-1, covariate.feature_count, shape)
    return indices.astype(np.float64), np.array([*covariate.categories, ""], object)[indices.ravel()]

"""Export a forecaster that is stored in format 1."""

import numpy as np

from rnnlab.export.base import Lengths, Trial
from rnnlab.export.graph import GraphBuilder
from rnnlab.export.sequences import add_sequence_model
from rnnlab.tasks.forecast.format_1 import MIN_WINDOW_SCALE, Format1Forecaster, Format1ForecastTask


class Format1ForecastExporter:
    def __init__(self, task: Format1ForecastTask, model: Format1Forecaster) -> None:
        self.task = task
        self.model = model
        self.channel_count, self.window, self.horizon = model.autoregression.shape
        self.columns = task.preprocessor.series_schema.targets
        self.mean = task.preprocessor.means
        self.std = task.preprocessor.stds

    def get_metadata(self) -> dict[str, object]:
        return {"columns": self.columns, "window": self.window, "horizon": self.horizon}

    def build_graph(self, graph: GraphBuilder) -> None:
        values = graph.add_input("values", np.float32, ["batch", "time", self.channel_count])
        lengths = graph.add_input("lengths", np.int64, ["batch"])
        steps = graph.Add(graph.Reshape(lengths, [-1, 1, 1]), np.arange(-self.window, 0, dtype=np.int64)[:, None])
        windows = graph.GatherND(values, graph.Max(steps, 0), batch_dims=1)
        windows = graph.Transpose(graph.Div(graph.Sub(windows, self.mean), self.std), perm=[0, 2, 1])
        standardized = self._add_forecast(graph, graph.Reshape(windows, [-1, self.window]))
        forecast = graph.Add(graph.Mul(graph.Transpose(standardized, perm=[0, 2, 1]), self.std), self.mean)
        margins = self.model.margins.numpy() * self.std
        shape: list[int | str] = ["batch", self.horizon, self.channel_count]
        graph.add_output("prediction", forecast, shape)
        graph.add_output("low", graph.Sub(forecast, margins), shape)
        graph.add_output("high", graph.Add(forecast, margins), shape)

    def _add_forecast(self, graph: GraphBuilder, windows: str) -> str:
        """Map standardized `windows`, (batch * channels, window), to (batch, channels, horizon)."""
        model = self.model
        last = graph.Gather(windows, [-1], axis=1)
        relative = graph.Sub(windows, last)
        scale = graph.Add(graph.Sqrt(graph.ReduceMean(graph.Mul(relative, relative), axes=[1])), MIN_WINDOW_SCALE)
        segments = graph.Gather(graph.Div(relative, scale), model.segment_steps, axis=1)
        lengths = graph.Expand([len(model.segment_steps)], graph.Shape(windows, end=1))
        correction = graph.Mul(add_sequence_model(graph, model, segments, lengths)[0], scale)
        linear = graph.MatMul(graph.Reshape(relative, [-1, self.channel_count, 1, self.window]), model.autoregression)
        return graph.Sum(
            graph.Reshape(last, [-1, self.channel_count, 1]),
            graph.Squeeze(linear, [2]),
            graph.Mul(graph.Reshape(correction, [-1, self.channel_count, self.horizon]), model.blend[:, None]),
        )

    def create_trial(self, lengths: Lengths, rng: np.random.Generator) -> Trial:
        lengths = lengths + self.window - 1
        noise = rng.normal(size=(len(lengths), lengths.max(), self.channel_count))
        values = (noise * self.std + self.mean).astype(np.float32)
        tables = (self.task.to_table(row[:length]) for row, length in zip(values, lengths, strict=True))
        forecasts = np.stack([self.task.forecast(self.model, self.task.get_newest_windows(table)) for table in tables])
        expected = dict(zip(("prediction", "low", "high"), forecasts.transpose(1, 0, 3, 2), strict=True))
        return Trial({"values": values, "lengths": lengths}, expected)

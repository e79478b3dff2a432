"""Render a line chart as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from rnnlab.reporting.figures import Band, Chart
from rnnlab.reporting.svg import COLORS, render_text
from rnnlab.utils.formatting import truncate_text

Point = tuple[float, float]

_WIDTH = 520
_HEIGHT = 270
# The edges of the plot area, in pixels.
_LEFT = 58
_RIGHT = 490
_TOP = 12
_BOTTOM = 226
_MAX_MARKED_POINTS = 30
_MAX_LABEL_LENGTH = 19
_X_AXIS_CHARACTERS = 60


@dataclass(frozen=True)
class _Axis:
    """A linear map from the values `low`..`high` to the pixels `start`..`stop`."""

    low: float
    high: float
    start: int
    stop: int

    @classmethod
    def fit(cls, values: Sequence[float], start: int, stop: int, margin: float) -> "_Axis":
        """Return an axis that covers `values`, padded by the fraction `margin` of their range."""
        low = min(values, default=0)
        high = max(values, default=1)
        if high - low <= 1e-9 * abs(high):
            low, high = sorted((0, high or 1))
        padding = margin * (high - low)
        return cls(low - padding, high + padding, start, stop)

    def to_pixel(self, value: float) -> float:
        fraction = (value - self.low) / (self.high - self.low)
        # The bound keeps the coordinates of a clipped value within the range that browsers draw.
        return self.start + min(fraction, 1000) * (self.stop - self.start)

    def choose_ticks(self, integers_only: bool) -> list[float]:
        """Return three to eight round values."""
        min_step = (self.high - self.low) / 7.5
        magnitude = 10.0 ** math.floor(math.log10(min_step))
        step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step)
        if integers_only:
            step = max(step, 1)
        return [step * index for index in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def render_chart(chart: Chart) -> str:
    """Return `chart` as an SVG element followed by its legend."""
    colors = {name: COLORS[index % len(COLORS)] for index, name in enumerate(chart.lines)}
    lines = {name: _to_points(chart, *line) for name, line in chart.lines.items() if len(line[0])}
    levels = {name: y for name, value in (chart.levels or {}).items() for _, y in _to_points(chart, [0], [value])}
    bands = [(colors[name], _to_outline(chart, band)) for name, band in (chart.line_bands or {}).items()]
    if chart.band:
        bands.append((COLORS[0], _to_outline(chart, chart.band)))

    points = [point for line in lines.values() for point in line] + [point for _, band in bands for point in band]
    y_max = math.inf if chart.y_max is None else _scale_y(chart, chart.y_max)
    x_axis = _Axis.fit([x for x, _ in points], _LEFT, _RIGHT, margin=0.02)
    y_axis = _Axis.fit([y for _, y in points if y <= y_max] + list(levels.values()), _BOTTOM, _TOP, margin=0.06)

    elements = _render_y_ticks(chart, y_axis) + _render_x_ticks(chart, x_axis, points)
    for color, outline in bands:
        elements.append(f'<polygon points="{_format_points(outline, x_axis, y_axis)}" fill="{color}" opacity=".18"/>')
    for name, y in levels.items():
        elements.append(f'<path class="level" d="M{_LEFT} {y_axis.to_pixel(y):.1f}H{_RIGHT}"/>')
        elements.append(render_text(_RIGHT, y_axis.to_pixel(y) - 4, name, "end"))
    legend = []
    for name, line in lines.items():
        elements += _render_line(line, colors[name], x_axis, y_axis)
        label = truncate_text(name, 80) + (" (exceeds the axis)" if any(y > y_max for _, y in line) else "")
        legend.append(f'<span><i style="background:{colors[name]}"></i>{escape(label)}</span>')
    svg = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(elements)}</svg>'
    return f'{svg}<p class="legend">{"".join(legend)}</p>'


def _scale_y(chart: Chart, y: float) -> float:
    return math.log10(y) if chart.logarithmic else y


def _to_points(chart: Chart, xs: Sequence[float], ys: Sequence[float | None]) -> list[Point]:
    """Return the points that can be drawn, with y on the chart's scale."""
    lower_bound = 0 if chart.logarithmic else -math.inf
    return [
        (x, _scale_y(chart, y)) for x, y in zip(xs, ys, strict=True) if y is not None and lower_bound < y < math.inf
    ]


def _to_outline(chart: Chart, band: Band) -> list[Point]:
    xs, lower, upper = band
    return _to_points(chart, xs, lower) + _to_points(chart, xs, upper)[::-1]


def _format_points(points: Sequence[Point], x_axis: _Axis, y_axis: _Axis) -> str:
    return " ".join(f"{x_axis.to_pixel(x):.1f},{y_axis.to_pixel(y):.1f}" for x, y in points)


def _render_line(points: Sequence[Point], color: str, x_axis: _Axis, y_axis: _Axis) -> list[str]:
    elements = [f'<polyline points="{_format_points(points, x_axis, y_axis)}" stroke="{color}"/>']
    if len(points) <= _MAX_MARKED_POINTS:
        elements += [
            f'<circle cx="{x_axis.to_pixel(x):.1f}" cy="{y_axis.to_pixel(y):.1f}" r="2.5" fill="{color}"/>'
            for x, y in points
        ]
    return elements


def _render_y_ticks(chart: Chart, axis: _Axis) -> list[str]:
    elements = []
    for tick in axis.choose_ticks(integers_only=chart.logarithmic and axis.high - axis.low > 2):
        y = axis.to_pixel(tick)
        label = f"{10**tick:.2g}" if chart.logarithmic else f"{tick:.6g}"
        elements.append(f'<path class="grid" d="M{_LEFT} {y:.1f}H{_RIGHT}"/>')
        elements.append(render_text(_LEFT - 6, y + 4, label, "end"))
    return elements


def _render_x_ticks(chart: Chart, axis: _Axis, points: Sequence[Point]) -> list[str]:
    labels: dict[float, str]
    if names := chart.x_names:
        label_length = min(_MAX_LABEL_LENGTH, max(map(len, names)) + 2)
        stride = math.ceil(len(names) * label_length / _X_AXIS_CHARACTERS)
        labels = {index: truncate_text(names[index], _MAX_LABEL_LENGTH) for index in range(0, len(names), stride)}
    else:
        ticks = axis.choose_ticks(integers_only=all(x == int(x) for x, _ in points))
        labels = {tick: f"{tick:.6g}" for tick in ticks}
    elements = [render_text(axis.to_pixel(x), _BOTTOM + 18, label) for x, label in labels.items()]
    return [*elements, render_text((_LEFT + _RIGHT) / 2, _HEIGHT - 6, chart.x_label)]

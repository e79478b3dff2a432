"""Render a heat map as SVG."""

import math
import unicodedata
from collections.abc import Sequence

from rnnlab.reporting.figures import Heatmap
from rnnlab.reporting.svg import COLORS, render_text
from rnnlab.utils.formatting import truncate_text

_MAX_COLUMNS = 400
_POSITIVE_COLOR = COLORS[0]
_NEGATIVE_COLOR = COLORS[1]
_SCALE_STEPS = 21
_SCALE_STEP_WIDTH = 6


def render_heatmap(heatmap: Heatmap) -> str:
    """Return `heatmap` as an SVG element followed by its color scale. Columns beyond `_MAX_COLUMNS` are strided."""
    stride = math.ceil(len(heatmap.columns) / _MAX_COLUMNS)
    row_labels = [_format_label(name) for name in heatmap.rows]
    column_labels = [_format_label(name) for name in heatmap.columns[::stride]]
    cell_width = max(2, min(24, 960 // len(column_labels)))
    if heatmap.texts:
        cell_width = max(30, _estimate_width([text for row in heatmap.texts for text in row]))
    cell_height = 24 if heatmap.texts else max(13, min(24, 400 // len(row_labels)))
    rotate_labels = _estimate_width(column_labels) > max(cell_width, 14)
    left = _estimate_width(row_labels) + 12
    top = _estimate_width(column_labels) + 12 if rotate_labels else 22

    elements = [
        render_text(left - 6, top + (row + 0.5) * cell_height + 4, label, "end") for row, label in enumerate(row_labels)
    ]
    for column in range(0, len(column_labels), math.ceil(12 / cell_width)):
        x = left + (column + 0.5) * cell_width
        elements.append(_render_column_label(x, top - 6, column_labels[column], rotate_labels))
    limit = max(map(abs, heatmap.value_range))
    for row, values in enumerate(heatmap.values):
        for column, value in enumerate(values[::stride]):
            x = left + column * cell_width
            y = top + row * cell_height
            elements.append(_render_cell(x, y, cell_width, cell_height, value / limit))
            if heatmap.texts:
                style = 'class="on-dark"' if value / limit > 0.55 else 'class="count"'
                elements.append(render_text(x + cell_width / 2, y + 16, heatmap.texts[row][column], attributes=style))
    width = left + cell_width * len(column_labels) + 4
    height = top + cell_height * len(row_labels) + 4
    svg = f'<svg viewBox="0 0 {width} {height}" style="max-width:{width}px" role="img">{"".join(elements)}</svg>'
    return svg + _render_color_scale(heatmap.value_range, stride)


def _render_column_label(x: float, y: float, label: str, rotate: bool) -> str:
    if rotate:
        return render_text(x + 4, y, label, "start", f'transform="rotate(-90 {x + 4} {y})"')
    return render_text(x, y, label)


def _render_cell(x: int, y: int, width: int, height: int, intensity: float) -> str:
    """Return a rectangle whose color encodes `intensity`, from -1 to 1."""
    color = _NEGATIVE_COLOR if intensity < 0 else _POSITIVE_COLOR
    opacity = 0.04 + 0.96 * min(1, abs(intensity))
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{color}" opacity="{opacity:.2f}"/>'


def _render_color_scale(value_range: tuple[float, float], stride: int) -> str:
    low, high = value_range
    limit = max(abs(low), abs(high))
    values = [low + (high - low) * step / (_SCALE_STEPS - 1) for step in range(_SCALE_STEPS)]
    cells = [
        _render_cell(step * _SCALE_STEP_WIDTH, 0, _SCALE_STEP_WIDTH, 10, value / limit)
        for step, value in enumerate(values)
    ]
    svg = f'<svg class="scale" viewBox="0 0 {_SCALE_STEPS * _SCALE_STEP_WIDTH} 10">{"".join(cells)}</svg>'
    note = f" (1 column in {stride} is shown)" if stride > 1 else ""
    return f'<p class="legend">{low:.3g} {svg} {high:.3g}{note}</p>'


def _format_label(name: str) -> str:
    """Return `name` shortened, with a space or a line break made visible."""
    return "␣" if name == " " else truncate_text(name.replace("\n", "↵"), 20)


def _estimate_width(labels: Sequence[str]) -> int:
    """Return the width of the longest label, in pixels."""
    return max(
        sum(12 if unicodedata.east_asian_width(character) in ("W", "F") else 7 for character in label)
        for label in labels
    )

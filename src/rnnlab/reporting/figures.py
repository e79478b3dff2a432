"""Figures as plain data. A page renders all of them, and the terminal prints the tables.

Each `to_dict` defines the figure's keys in `rnnlab inspect --json`, which are a public format.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Line = tuple[Sequence[float], Sequence[float]]  # x and y
Band = tuple[Sequence[float], Sequence[float], Sequence[float]]  # x, lower y and upper y


class NumberText(str):
    """A formatted number, which a table aligns as a number and doesn't wrap."""


@dataclass(frozen=True)
class Table:
    """Rows of text and numbers; None is an empty cell."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]

    def find_numeric_columns(self) -> list[bool]:
        """Return, for each column, whether it contains a number and is therefore right-aligned."""
        indices = range(len(self.columns))
        return [any(isinstance(row[index], int | float | NumberText) for row in self.rows) for index in indices]

    def to_dict(self) -> dict[str, object]:
        return {"title": self.title, "columns": self.columns, "rows": self.rows}


@dataclass(frozen=True)
class Chart:
    """Named lines on shared axes."""

    title: str
    x_label: str
    lines: Mapping[str, Line]
    levels: Mapping[str, float] | None = None  # horizontal reference lines
    band: Band | None = None  # shaded in the first line's color
    x_names: Sequence[str] | None = None  # tick labels for x = 0, 1, ...
    logarithmic: bool = False
    line_bands: Mapping[str, Band] | None = None  # each shaded in the color of the line with its name
    y_max: float | None = None  # larger values are clipped, and don't extend the axis

    def to_dict(self) -> dict[str, object]:
        return {
            "title": self.title,
            "x_label": self.x_label,
            "lines": self.lines,
            "levels": self.levels,
            "band": self.band,
            "x_names": self.x_names,
            "logarithmic": self.logarithmic,
        }


@dataclass(frozen=True)
class Heatmap:
    """A matrix of `values`, (rows, columns), drawn as colors."""

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: Sequence[Sequence[float]]
    texts: Sequence[Sequence[str]] | None = None  # printed in the cells
    value_range: tuple[float, float] = (0.0, 1.0)  # the ends of the color scale

    def to_dict(self) -> dict[str, object]:
        return {
            "title": self.title,
            "rows": self.rows,
            "columns": self.columns,
            "values": self.values,
            "texts": self.texts,
            "value_range": self.value_range,
        }


@dataclass(frozen=True)
class Gallery:
    """Captioned images, each (height, width) or (height, width, 3)."""

    title: str
    images: Sequence[NDArray[np.uint8]]
    captions: Sequence[str]

    def to_dict(self) -> dict[str, object]:
        return {"title": self.title, "images": [image.tolist() for image in self.images], "captions": self.captions}


Figure = Table | Chart | Heatmap | Gallery

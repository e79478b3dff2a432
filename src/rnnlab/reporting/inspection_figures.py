"""Figures of a recurrent network's states, gates and gradients on one input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnlab.reporting.figures import Chart, Figure, Heatmap, Table

Values = NDArray[np.float32]

_STATE_NAMES = {0: "Hidden state", 1: "Cell state"}
_MAX_HEATMAP_UNITS = 32
_MAX_CHART_UNITS = 8


@dataclass(frozen=True)
class LayerView:
    """The labels of one layer's activations, which are arrays of (step_count, units)."""

    layer_name: str
    unit_names: Sequence[str]
    step_names: Sequence[str]

    def create_figures(self, states: Sequence[Values], gates: Mapping[str, Values]) -> list[Figure]:
        """Return a chart and a heat map of each state, and a heat map of each gate. All maps show the same units."""
        units = _select_units(states[0], _MAX_HEATMAP_UNITS)
        figures: list[Figure] = []
        for index, values in enumerate(states):
            name = _STATE_NAMES.get(index, f"state[{index}]")
            figures.append(self._create_chart(name, values))
            figures.append(self._create_heatmap(name, values, units, is_signed=True))
        for name, values in gates.items():
            figures.append(self._create_heatmap(name, values, units, is_signed=bool(values.min() < 0)))
        return figures

    def _create_chart(self, name: str, values: Values) -> Chart:
        units = _select_units(values, _MAX_CHART_UNITS)
        steps = range(1, len(values) + 1)
        lines = {f"unit {self.unit_names[unit]}": (steps, values[:, unit].tolist()) for unit in units}
        return Chart(f"{name} over time: {self._describe_units(values, units)}", "step", lines)

    def _create_heatmap(self, name: str, values: Values, units: list[int], is_signed: bool) -> Heatmap:
        limit = max(1.0, float(abs(values[:, units]).max()))
        return Heatmap(
            title=f"{name} by token: {self._describe_units(values, units)}",
            rows=[self.unit_names[unit] for unit in units],
            columns=self.step_names,
            values=values[:, units].T.tolist(),
            value_range=(-limit if is_signed else 0, limit),
        )

    def _describe_units(self, values: Values, units: list[int]) -> str:
        if len(units) == values.shape[1]:
            return f"{self.layer_name}, all {len(units)} units"
        return f"{self.layer_name}, the {len(units)} of {values.shape[1]} units that vary most"


def _select_units(values: Values, max_count: int) -> list[int]:
    """Return the units that deviate most from a linear trend, which would say little about the input."""
    trend = np.linspace(values[0], values[-1], len(values))
    return sorted(np.argsort(-abs(values - trend).max(0), kind="stable")[:max_count].tolist())


def create_gradient_figures(gradient_norms: list[float], step_names: list[str]) -> list[Figure]:
    """Show the norm of the final prediction's gradient with respect to each step's input."""
    title = "Gradient of the final prediction that reaches each step"
    steps = range(1, len(step_names) + 1)
    return [
        Chart(title, "step", {"norm": (steps, gradient_norms)}, logarithmic=True),
        Table(title, ["step", "token", "norm"], list(zip(steps, step_names, gradient_norms, strict=True))),
    ]

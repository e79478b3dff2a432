"""Which direction of a metric is better, and the ranking that follows. Listing runs uses this without torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

_FORMAT_1_MAXIMIZED_METRICS = ("accuracy", "exact_match")


@dataclass(frozen=True)
class MetricSpec:
    name: str
    mode: Literal["min", "max"]


def get_ranking_key(specs: Sequence[MetricSpec], metrics: Mapping[str, object]) -> tuple[float, ...]:
    """Return a key that is higher for better `metrics`. Later `specs` break ties, and a missing value is worst."""
    key = []
    for spec in specs:
        value = metrics.get(spec.name)
        if isinstance(value, int | float) and not math.isnan(value):
            key.append(value if spec.mode == "max" else -value)
        else:
            key.append(-math.inf)
    return tuple(key)


def is_better_than(specs: Sequence[MetricSpec], metrics: Mapping[str, object], other: Mapping[str, object]) -> bool:
    """Return whether `metrics` ranks strictly above `other`."""
    return get_ranking_key(specs, metrics) > get_ranking_key(specs, other)


def is_better_than_baseline(
    specs: Sequence[MetricSpec], metrics: Mapping[str, object], baseline: Mapping[str, object]
) -> bool:
    """Return whether `metrics` ranks strictly above `baseline`, on the `specs` that the baseline reports."""
    return is_better_than([spec for spec in specs if spec.name in baseline], metrics, baseline)


def get_result_specs(result: Mapping[str, Any]) -> list[MetricSpec]:
    """Return the ranking order of a result.json. A run in format 1 stored only its primary metric's name."""
    if "ranking" in result:
        return [MetricSpec(spec["name"], spec["mode"]) for spec in result["ranking"]]
    name = result["metric"]
    specs = [MetricSpec(name, "max" if name in _FORMAT_1_MAXIMIZED_METRICS else "min"), MetricSpec("loss", "min")]
    if "counts_to" in result.get("val", ()):
        specs.insert(0, MetricSpec("counts_to", "max"))
    return list(dict.fromkeys(specs))

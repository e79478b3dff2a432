"""Figures of the counting task."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from rnnlab.reporting.figures import Chart, Figure, Table

_MAX_PLAIN_LENGTH = 41  # the sequence for n = 20
_MAX_ENCODED_LENGTH = 60


class CountingResult(NamedTuple):
    n: int
    output: Iterable[object]  # the predicted digits
    target: str
    error_count: int  # after the first 1


def create_counting_figures(results: list[CountingResult], counts_to: int) -> list[Figure]:
    """Show the accuracy for each n, and the outputs for small n, for round n and around `counts_to`."""
    counts = [result.n for result in results]
    lines = {
        "fraction of symbols correct": (counts, [1 - result.error_count / result.n for result in results]),
        "whole sequence correct": (counts, [float(result.error_count == 0) for result in results]),
    }
    listed_counts = {*counts[:20], 50, 100, 200, 500, counts[-1], counts_to, counts_to + 1}
    rows = [
        [
            result.n,
            _abbreviate_runs(_format_output(result)),
            _abbreviate_runs(result.target),
            result.error_count,
        ]
        for result in results
        if result.n in listed_counts
    ]
    title = f"Given n zeros and the first 1, the model completes every sequence correctly up to n = {counts_to:,}"
    table = Table(title, ["n", "output", "target", "differences"], rows)
    if counts_to == counts[-1]:  # the chart would be one flat line
        return [table]
    return [Chart("Accuracy after the first 1, against n", "n", lines), table]


def _format_output(result: CountingResult) -> str:
    """Return the given symbols followed by the predicted ones, so that it differs from the target only by errors."""
    given_count = result.n + 1
    return result.target[:given_count] + "".join(map(str, result.output))[given_count:]


def _abbreviate_runs(symbols: str) -> str:
    """Return long `symbols` run-length encoded, as in 0×500."""
    if len(symbols) <= _MAX_PLAIN_LENGTH:
        return symbols
    runs = [(symbol, len(list(group))) for symbol, group in itertools.groupby(symbols)]
    return " ".join(f"{symbol}×{length}" if length > 1 else symbol for symbol, length in runs)[:_MAX_ENCODED_LENGTH]

"""The interface of a kind's exporter."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rnnlab.export.graph import GraphBuilder

Lengths = NDArray[np.int64]
Outputs = dict[str, NDArray[np.floating]]


@dataclass(frozen=True)
class Trial:
    """Inputs for the ONNX model, and the outputs that the original model computes. NaN marks padding in those."""

    inputs: dict[str, NDArray[np.generic]]
    expected: Outputs


class Exporter(Protocol):
    """Its constructor takes the task, and the model on the CPU."""

    def build_graph(self, graph: GraphBuilder) -> None:
        """Add the model's inputs, nodes and outputs to `graph`."""

    def get_metadata(self) -> dict[str, object]:
        """Return the file's metadata other than `kind`. The keys are a public format."""

    def create_trial(self, lengths: Lengths, rng: np.random.Generator) -> Trial:
        """Return a random batch of sequences of `lengths`, with noise as their padding."""

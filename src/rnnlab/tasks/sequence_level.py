"""What classification and regression share: one output for a whole sequence."""

from abc import abstractmethod
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from rnnlab.data.datasets import Batch, Dataset, RaggedArray
from rnnlab.data.examples import Examples, Inputs
from rnnlab.models.sequence import SequenceModel
from rnnlab.reporting.figures import Figure
from rnnlab.tasks.results import Probe
from rnnlab.tasks.sequence import SequenceTask

SequenceModelT = TypeVar("SequenceModelT", bound=SequenceModel)

_MAX_PREFIX_COUNT = 200


class SequenceLevelTask(SequenceTask[SequenceModelT]):
    def compute_outputs(self, model: SequenceModelT, batch: Batch) -> Tensor:
        """Return the outputs that predictions are decoded from, as (batch_size, output_size)."""
        outputs: Tensor = model(batch.inputs, batch.layout)[0]
        return outputs

    def compute_all_outputs(self, model: SequenceModelT, data: Dataset, batch_size: int | None = None) -> Tensor:
        """Return `compute_outputs` for every example of `data`, as (example_count, output_size)."""
        return data.map_batches(lambda batch: self.compute_outputs(model, batch), batch_size)

    @abstractmethod
    def create_prefix_figures(self, outputs: Tensor, lengths: list[int], tokens: list[str]) -> list[Figure]:
        """Show the `outputs` for an input's prefixes of `lengths`, which end in `tokens`."""

    def probe(self, model: SequenceModelT, input: object) -> Probe:
        data = self.encode_inputs(model, [input])
        step_names = self.preprocessor.encoder.get_step_names(input)
        lengths = np.unique(np.linspace(1, len(step_names), _MAX_PREFIX_COUNT).astype(np.int64))
        prefixes = RaggedArray(data.inputs.values, np.zeros_like(lengths), lengths)
        with torch.no_grad():
            outputs = self.compute_all_outputs(model, Dataset(Examples((), ()), prefixes, device=data.device))
        figures = self.create_prefix_figures(outputs, lengths.tolist(), [step_names[end - 1] for end in lengths])
        batch = next(data.iterate_batches())
        recurrent_step_names = step_names[:: self.config.model.stride or 1]
        return Probe(recurrent_step_names, figures, lambda: self.compute_outputs(model, batch)[0, outputs[-1].argmax()])


def describe_input(inputs: Inputs, row: int) -> str:
    """Return how a report refers to the example `row`."""
    input = inputs[row]
    return input if isinstance(input, str) else f"example {row + 1}"

"""What tagging and language modeling share: one class for each step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy

from rnnlab.data.datasets import Dataset
from rnnlab.models.sequence import SequenceModel
from rnnlab.reporting.sequence_figures import create_step_table
from rnnlab.tasks.results import Probe
from rnnlab.tasks.sequence import SequenceTask

_MAX_LOGIT_COUNT = 4_000_000  # computed at a time


class StepResults(NamedTuple):
    """One value for each step of each example, concatenated in example order."""

    class_ids: NDArray[np.int64]
    losses: NDArray[np.float64]  # zero for unlabeled inputs


class TokenLevelTask(SequenceTask[SequenceModel]):
    def build_model(self) -> SequenceModel:
        output_size = self.preprocessor.target.output_size
        return SequenceModel(self.config.model, self.build_input_layer(is_pooled=False), output_size, pooled=False)

    def classify_steps(self, model: SequenceModel, data: Dataset, batch_size: int | None = None) -> StepResults:
        """Return the most probable class and the loss at every step of `data`."""
        results = StepResults(np.zeros(data.token_count, np.int64), np.zeros(data.token_count))
        chunk_size = max(1, _MAX_LOGIT_COUNT // self.preprocessor.target.output_size)
        for batch in data.iterate_batches(batch_size):
            indices = data.get_step_indices(batch)
            features, _ = model.encode(batch.inputs, batch.layout)
            for start in range(0, len(features), chunk_size):
                chunk = slice(start, start + chunk_size)
                logits = model.head(features[chunk])
                results.class_ids[indices[chunk]] = logits.cpu().numpy().argmax(1)
                if len(batch.targets):
                    results.losses[indices[chunk]] = cross_entropy(logits, batch.targets[chunk], reduction="none").cpu()
        return results

    def probe_steps(
        self, model: SequenceModel, input: object, step_names: list[str], labels: Sequence[str], heading: str
    ) -> Probe:
        """Tabulate the most probable of `labels` at each step of `input`, in a column named `heading`."""
        batch = next(self.encode_inputs(model, [input]).iterate_batches())
        with torch.no_grad():
            probabilities, class_ids = model(batch.inputs, batch.layout)[0].softmax(1).max(1)
        columns = {
            "token": step_names,
            heading: [labels[class_id] for class_id in class_ids.tolist()],
            "probability": probabilities.tolist(),
        }
        table = create_step_table(range(1, len(step_names) + 1), columns)
        return Probe(step_names, [table], lambda: model(batch.inputs, batch.layout)[0][-1, class_ids[-1]])

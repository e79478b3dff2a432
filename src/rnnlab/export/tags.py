"""Export a tagger of entities, so that the largest output at each step gives the tags that `predict` returns."""

import numpy as np
from numpy.typing import NDArray

from rnnlab.export.base import Lengths, Trial
from rnnlab.export.graph import GraphBuilder
from rnnlab.export.modules import add_step_mask
from rnnlab.export.sequences import SequenceExporter, add_sequence_model
from rnnlab.models.sequence import SequenceModel
from rnnlab.models.tag_decoding import MIN_MARGINAL, compute_max_marginals
from rnnlab.tasks.entities import EntityTask
from rnnlab.tasks.tagging import TaggingTask


def create_tag_exporter(task: TaggingTask, model: SequenceModel) -> SequenceExporter:
    return EntityExporter(task, model) if isinstance(task, EntityTask) else SequenceExporter(task, model)


class EntityExporter(SequenceExporter):
    """Its `logits` include the entity bias and, if the scheme has constraints, are the max-marginals under them."""

    task: EntityTask

    def build_graph(self, graph: GraphBuilder) -> None:
        x, lengths = self.add_inputs(graph)
        logits, _ = add_sequence_model(graph, self.model, x, lengths)
        logits = graph.Add(logits, self.task.get_logit_offsets(self.model))
        if constraints := self.task.constraints:
            logits = graph.Sub(logits, graph.ReduceMax(logits, axes=[2]))  # keeps float32 sums small in long texts
            mask = add_step_mask(graph, logits, lengths)
            forward = _add_messages(graph, logits, mask, constraints.start, constraints.transitions, reverse=False)
            backward = _add_messages(graph, logits, mask, constraints.end, constraints.transitions.T, reverse=True)
            scores = graph.Sum(forward, logits, backward)
            logits = graph.Max(graph.Sub(scores, graph.ReduceMax(scores, axes=[2])), MIN_MARGINAL)
        graph.add_output("logits", logits, ["batch", "time", self.target.output_size])

    def create_trial(self, lengths: Lengths, rng: np.random.Generator) -> Trial:
        trial = super().create_trial(lengths, rng)
        logits = trial.expected["logits"] + self.task.get_logit_offsets(self.model)
        if self.task.constraints:
            time_major = np.nan_to_num(logits).astype(np.float64).swapaxes(0, 1)
            marginals = compute_max_marginals(time_major, lengths, self.task.constraints).swapaxes(0, 1)
            logits = np.where(np.isnan(logits), np.nan, marginals)
        return Trial(trial.inputs, {"logits": logits})


def _add_messages(
    graph: GraphBuilder,
    logits: str,
    mask: str,
    initial: NDArray[np.float64],
    transitions: NDArray[np.float64],
    reverse: bool,
) -> str:
    """Return, for each tag of each step of `logits`, (batch, time, tags), the best score of the steps before it."""
    body = GraphBuilder(graph)
    shape = [None, len(initial)]
    message = body.add_input(body.create_name(), np.float32, shape)
    step_logits = body.add_input(body.create_name(), np.float32, shape)
    step_mask = body.add_input(body.create_name(), np.bool_, [None, 1])
    candidates = body.Add(body.Unsqueeze(body.Add(message, step_logits), [2]), transitions)
    next_message = body.Where(step_mask, body.ReduceMax(candidates, axes=[1], keepdims=0), message)
    for value in (next_message, message):
        body.add_output(body.create_name(), value, shape)
    initial_message = graph.Expand(initial, graph.Shape(graph.Gather(logits, 0, axis=1)))
    _, messages = graph.add_node(
        "Scan",
        [initial_message, logits, mask],
        output_count=2,
        body=body.proto,
        num_scan_inputs=2,
        scan_input_axes=[1, 1],
        scan_input_directions=[int(reverse)] * 2,
        scan_output_axes=[1],
        scan_output_directions=[int(reverse)],
    )
    return messages

"""Export the kinds that apply a `SequenceModel` to tokens or feature vectors."""

import numpy as np
import torch
from numpy.typing import NDArray

from rnnlab.data.datasets import Batch, Dataset, RaggedArray
from rnnlab.data.examples import Examples
from rnnlab.data.preprocessing.audio import AudioEncoder
from rnnlab.data.preprocessing.bigrams import BigramEncoder
from rnnlab.data.preprocessing.text import TextEncoder
from rnnlab.export.audio import add_log_mel, sample_audio
from rnnlab.export.base import Lengths, Trial
from rnnlab.export.graph import GraphBuilder
from rnnlab.export.metadata import get_metadata
from rnnlab.export.modules import add_input_layer, add_module, add_pooling
from rnnlab.export.ngrams import add_bigram_ids, add_ensemble_logits
from rnnlab.export.outputs import add_outputs, compute_outputs
from rnnlab.export.recurrent import add_final_output, add_recurrent_layers
from rnnlab.models.classifier import Classifier
from rnnlab.models.embeddings import FeatureEmbedding
from rnnlab.models.sequence import SequenceModel
from rnnlab.tasks.sequence import SequenceTask
from rnnlab.tasks.sequence_level import SequenceLevelTask

_FREQUENT_TOKEN_COUNT = 8


def add_sequence_model(
    graph: GraphBuilder, model: SequenceModel, x: str, lengths: str, state: str | None = None
) -> tuple[str, str]:
    """Apply `model` to `x`, (batch, time, ...). Return the result of the head, and the final recurrent state."""
    x, lengths = add_input_layer(model.input, graph, x, lengths)
    x, final_state = add_recurrent_layers(graph, model.recurrent, x, lengths, state)
    if model.pooling == "last":
        x = add_final_output(graph, model.recurrent, x, lengths)
    elif model.pooling:
        x = add_pooling(graph, model.pooling, x, lengths)
    return add_module(model.head, graph, x), final_state


class SequenceExporter:
    """A model with one output for each sequence or, if it doesn't pool, for each step."""

    def __init__(self, task: SequenceTask[SequenceModel], model: SequenceModel) -> None:
        self.task = task
        self.model = model
        self.encoder = task.preprocessor.encoder
        self.target = task.preprocessor.target
        self.input_name = {"text": "tokens", "audio": "audio"}.get(task.input_type, "features")

    def get_metadata(self) -> dict[str, object]:
        return get_metadata(self.encoder) | get_metadata(self.target) | get_metadata(self.model)

    def build_graph(self, graph: GraphBuilder) -> None:
        x, lengths = self.add_inputs(graph)
        outputs, _ = add_sequence_model(graph, self.model, x, lengths)
        if isinstance(self.model, Classifier) and self.model.ngrams:
            outputs = add_ensemble_logits(graph, self.model.ngrams, outputs, x, lengths)
        add_outputs(self.target, graph, outputs, ["batch"] if self.model.pooling else ["batch", "time"])

    def add_inputs(self, graph: GraphBuilder) -> tuple[str, str]:
        """Declare the padded sequences and their lengths, and return them as the model's input layer takes them."""
        if isinstance(self.encoder, AudioEncoder):
            audio = graph.add_input(self.input_name, np.float32, ["batch", "samples"])
            return add_log_mel(graph, self.encoder, audio, graph.add_input("lengths", np.int64, ["batch"]))
        dtype = np.int64 if self.input_name == "tokens" else np.float32
        x = graph.add_input(self.input_name, dtype, ["batch", "time", *self.encoder.step_shape])
        if isinstance(self.encoder, BigramEncoder):
            x = add_bigram_ids(graph, self.encoder, x)
        return x, graph.add_input("lengths", np.int64, ["batch"])

    def create_trial(self, lengths: Lengths, rng: np.random.Generator) -> Trial:
        if isinstance(self.encoder, AudioEncoder):
            lengths = lengths * self.encoder.hop_length - 1
        padded, batch = self.sample_batch(lengths, rng)
        if isinstance(self.task, SequenceLevelTask) and self.model.pooling:
            outputs = self.task.compute_outputs(self.model, batch)
        else:
            outputs = batch.layout.pad(self.model(batch.inputs, batch.layout)[0], np.nan).transpose(0, 1)
        expected = compute_outputs(self.target, outputs[np.argsort(batch.rows)])
        return Trial({self.input_name: padded, "lengths": lengths}, expected)

    def sample_batch(self, lengths: Lengths, rng: np.random.Generator) -> tuple[NDArray[np.generic], Batch]:
        """Return random sequences of `lengths`, both padded with noise and packed."""
        if isinstance(self.encoder, AudioEncoder):
            return sample_audio(self.encoder, lengths, rng)
        shape = (len(lengths), int(lengths.max()), *self.encoder.step_shape)
        padded: NDArray[np.generic]
        if isinstance(self.encoder, TextEncoder):  # half are frequent tokens, so that known n-grams occur
            size = len(self.encoder.vocabulary)
            padded = rng.integers(np.where(rng.random(shape) < 0.5, size, min(_FREQUENT_TOKEN_COUNT, size)))
        else:
            layer = next(module for module in self.model.modules() if isinstance(module, FeatureEmbedding))
            padded = (rng.normal(size=shape) / layer.scale.numpy() + layer.center.numpy()).astype(np.float32)
        sequences = RaggedArray.from_lengths(padded[np.arange(shape[1]) < lengths[:, None]], lengths)
        if isinstance(self.encoder, BigramEncoder):
            sequences = self.encoder.add_bigram_ids(sequences)
        return padded, next(Dataset(Examples((), ()), sequences).iterate_batches())


class LanguageModelExporter(SequenceExporter):
    """Also takes and returns the recurrent state, so that a text can be generated a token at a time."""

    def build_graph(self, graph: GraphBuilder) -> None:
        layer_count, state_count, _, hidden_size = self.model.recurrent.layers.create_initial_state(1).shape
        state_shape: list[int | str] = [layer_count, state_count, "batch", hidden_size]
        x, lengths = self.add_inputs(graph)
        state = graph.add_input("state", np.float32, state_shape)
        logits, next_state = add_sequence_model(graph, self.model, x, lengths, state)
        add_outputs(self.target, graph, logits, ["batch", "time"])
        graph.add_output("next_state", next_state, state_shape)

    def create_trial(self, lengths: Lengths, rng: np.random.Generator) -> Trial:
        padded, batch = self.sample_batch(lengths, rng)
        initial_state = self.model.recurrent.layers.create_initial_state(len(lengths))
        state = rng.uniform(0, 0.5, initial_state.shape).astype(np.float32)
        state[:, :, 0] = 0  # stands for the initial state
        initial_state[:, :, 1:] = torch.from_numpy(state[:, :, 1:])
        logits, next_state = self.model(batch.inputs, batch.layout, initial_state[:, :, batch.rows])
        order = np.argsort(batch.rows)
        expected = compute_outputs(self.target, batch.layout.pad(logits, np.nan).transpose(0, 1)[order])
        expected["next_state"] = next_state[:, :, order].numpy()
        return Trial({self.input_name: padded, "lengths": lengths, "state": state}, expected)

"""Tag entities: raw sentences in, valid tag sequences and character spans out."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from rnnlab.data.datasets import Batch, Dataset
from rnnlab.data.preprocessing.sentence_splitter import Offsets, split_at_whitespace, split_characters
from rnnlab.data.preprocessing.text import TextEncoder, require_text
from rnnlab.data.tokenized_text import TokenizedText
from rnnlab.metrics.entities import compute_entity_f1, extract_entities
from rnnlab.models.sequence import SequenceModel
from rnnlab.models.tag_decoding import TagConstraints, create_constraints, decode_tags
from rnnlab.reporting.sequence_figures import create_step_table
from rnnlab.tasks.results import Entity, Prediction, Probe, Scores
from rnnlab.tasks.tagging import TaggingTask
from rnnlab.tasks.token_level import StepResults

# A network is unsure of entities that it has not seen, so that its most probable tags have too low a recall for F1.
_ENTITY_BIASES = (0.0, 0.75, 1.5, 2.25, 3.0)


class EntityTask(TaggingTask):
    @property
    def encoder(self) -> TextEncoder:
        assert isinstance(self.preprocessor.encoder, TextEncoder)
        return self.preprocessor.encoder

    @cached_property
    def constraints(self) -> TagConstraints | None:
        target = self.preprocessor.target
        return create_constraints(target.labels) if target.is_constrained else None

    def build_model(self) -> SequenceModel:
        model = super().build_model()
        if self.config.model.entity_bias:
            model.register_buffer("entity_bias", torch.zeros(()))
        return model

    def get_logit_offsets(self, model: SequenceModel) -> NDArray[np.float64]:
        """Return what decoding adds to the logit of each tag."""
        bias = float(model.get_buffer("entity_bias")) if self.config.model.entity_bias else 0.0
        return np.array([-bias if label == "O" else 0.0 for label in self.preprocessor.target.labels])

    def validate(self, model: SequenceModel, data: Dataset) -> Scores:
        if self.config.model.entity_bias:
            target = self.preprocessor.target
            batches = list(_compute_logits(model, data))
            tags = target.get_tags(data.examples)

            def compute_f1(bias: float) -> float:
                model.get_buffer("entity_bias").fill_(bias)
                predictions = target.decode(self._decode(model, data, batches).class_ids, data.inputs.lengths)
                return compute_entity_f1(target.select_scored(tags, tags), target.select_scored(predictions, tags))

            best_bias = max(_ENTITY_BIASES, key=compute_f1)
            model.get_buffer("entity_bias").fill_(best_bias)
        return self.evaluate(model, data)

    def classify_steps(self, model: SequenceModel, data: Dataset, batch_size: int | None = None) -> StepResults:
        return self._decode(model, data, _compute_logits(model, data, batch_size))

    def _decode(self, model: SequenceModel, data: Dataset, batches: Iterable[tuple[Batch, Tensor]]) -> StepResults:
        """Return the best valid tags, and the loss, at every step of `data`, from its `batches` with their logits."""
        results = StepResults(np.zeros(data.token_count, np.int64), np.zeros(data.token_count))
        offsets = self.get_logit_offsets(model)
        for batch, logits in batches:
            layout = batch.layout
            scores = layout.pad(logits).numpy() + offsets
            tag_ids = decode_tags(scores, layout.lengths, self.constraints) if self.constraints else scores.argmax(2)
            indices = data.get_step_indices(batch)
            results.class_ids[indices] = tag_ids[layout.step_indices, layout.row_indices]
            if len(batch.targets):
                results.losses[indices] = cross_entropy(logits, batch.targets.cpu(), reduction="none")
        return results

    def _split_text(self, text: str) -> tuple[str, list[Offsets]]:
        """Return `text` as the encoder's tokenizer must get it, and the offsets in `text` of the resulting tokens."""
        tokenizer = self.encoder.tokenizer
        splitter = self.preprocessor.splitter
        if tokenizer.unit == "char":
            characters = split_characters(text, tokenizer)
            return "".join(token for token, _ in characters), [offsets for _, offsets in characters]
        if splitter is None or isinstance(text, TokenizedText):
            return text, split_at_whitespace(text)
        offsets = splitter.split(text, lambda token: tokenizer.normalize(token) in self.encoder.token_ids)
        return " ".join(text[start:end] for start, end in offsets), offsets

    def predict(self, model: SequenceModel, inputs: Sequence[object], batch_size: int | None) -> list[Prediction]:
        texts = [require_text(input) for input in inputs]
        split_texts = [self._split_text(text) for text in texts]
        predictions = super().predict(model, [tokens for tokens, _ in split_texts], batch_size)
        for prediction, text, (_, offsets) in zip(predictions, texts, split_texts, strict=True):
            spans = [
                (offsets[s.start][0], offsets[s.end - 1][1], s.label) for s in extract_entities(prediction["tags"])
            ]
            prediction["entities"] = [
                Entity(text=text[start:end], label=label, start=start, end=end) for start, end, label in spans
            ]
        return predictions

    def probe(self, model: SequenceModel, input: object) -> Probe:
        text, _ = self._split_text(require_text(input))
        data = self.encode_inputs(model, [text])
        with torch.no_grad():
            ((batch, logits),) = _compute_logits(model, data)
            tag_ids = self._decode(model, data, [(batch, logits)]).class_ids.tolist()
        tokens = self.encoder.get_step_names(text)
        columns: dict[str, Sequence[str] | Sequence[float]] = {
            "token": tokens,
            "tag": [self.preprocessor.target.labels[tag_id] for tag_id in tag_ids],
            "probability": logits.softmax(1)[range(len(tokens)), tag_ids].tolist(),
        }
        table = create_step_table(range(1, len(tokens) + 1), columns)
        return Probe(tokens, [table], lambda: model(batch.inputs, batch.layout)[0][-1, tag_ids[-1]])


def _compute_logits(
    model: SequenceModel, data: Dataset, batch_size: int | None = None
) -> Iterator[tuple[Batch, Tensor]]:
    return ((batch, model(batch.inputs, batch.layout)[0].cpu()) for batch in data.iterate_batches(batch_size))

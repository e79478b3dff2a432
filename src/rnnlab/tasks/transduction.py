"""Predict a sequence of another length."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rnnlab.config.schema import Config, TaskConfig
from rnnlab.data.datasets import Batch, Dataset, RaggedArray, Seq2SeqBatch, Seq2SeqDataset
from rnnlab.data.examples import Examples
from rnnlab.data.preprocessing.base import Splits, load_schema
from rnnlab.data.preprocessing.encoders import fit_text_encoder
from rnnlab.data.preprocessing.text import TextEncoder, require_text
from rnnlab.data.preprocessing.tokenizer import Unit, sample_texts
from rnnlab.metrics.intervals import compute_wilson_interval
from rnnlab.metrics.losses import LossOutput
from rnnlab.models.decoding import beam_search
from rnnlab.models.embeddings import TokenEmbedding
from rnnlab.models.seq2seq import END_ID, Seq2SeqModel
from rnnlab.reporting.figures import Figure
from rnnlab.reporting.sequence_figures import (
    ANSWER_SEPARATOR,
    create_attention_heatmap,
    create_mistakes_table,
    create_step_table,
)
from rnnlab.tasks.results import Baseline, Prediction, Probe, Scores
from rnnlab.tasks.sequence import SequencePreprocessor, SequenceTask
from rnnlab.tasks.targets.answers import END_TOKEN, AnswerTarget, References
from rnnlab.utils.typing import JsonObject

_LENGTH_MARGIN = 5  # symbols that an answer may have beyond the training answers' bound
_UNIT_DESCRIPTIONS = {"char": "characters", "symbol": "symbols between spaces"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TransductionPreprocessor(SequencePreprocessor):
    encoder: TextEncoder
    target: AnswerTarget

    @classmethod
    def fit_transform(cls, config: Config, splits: Splits) -> tuple[TransductionPreprocessor, Dataset]:
        input_unit = _choose_unit(config.task, splits.train.texts)
        answer_unit = _choose_unit(config.task, splits.train.labels)
        if config.task.tokens is None:
            logger.info(
                f"Reading the inputs as {_UNIT_DESCRIPTIONS[input_unit]}, and the answers as "
                f"{_UNIT_DESCRIPTIONS[answer_unit]}; task.tokens= overrides both."
            )
        encoder, inputs = fit_text_encoder(config, splits, input_unit)
        target = AnswerTarget.fit(splits.train, inputs, answer_unit, config.task, splits.inherited)
        preprocessor = cls(splits.schema, encoder, target)
        return preprocessor, preprocessor.create_dataset(splits.train, inputs)

    @classmethod
    def from_dict(cls, stored: JsonObject, config: Config) -> TransductionPreprocessor:
        return cls(load_schema(stored), TextEncoder.from_dict(stored["input"]), AnswerTarget.from_dict(stored))

    def resolve_config(self, config: TaskConfig) -> TaskConfig:
        return config  # inputs and answers may differ in their unit, so `tokens` stays null

    def create_dataset(self, examples: Examples, inputs: RaggedArray) -> Dataset:
        return Seq2SeqDataset(examples, inputs, self.target.encode(examples, inputs))


def _choose_unit(config: TaskConfig, texts: Sequence[str]) -> Unit:
    if config.tokens:
        return "symbol" if config.tokens == "word" else "char"
    texts = sample_texts(texts)
    return "symbol" if sum(" " in text for text in texts) > 0.8 * len(texts) else "char"


class TransductionTask(SequenceTask[Seq2SeqModel]):
    preprocessor_class = TransductionPreprocessor
    preprocessor: TransductionPreprocessor

    @property
    def loss(self) -> None:
        return None  # the model also takes the decoder's inputs

    def build_model(self) -> Seq2SeqModel:
        target = self.preprocessor.target
        copy_ids = [target.encoder.token_ids.get(symbol, 0) for symbol in self.preprocessor.encoder.vocabulary]
        input_layer = TokenEmbedding(self.config.model, self.input_size)
        return Seq2SeqModel(self.config.model, input_layer, target.output_size, copy_ids)

    def compute_loss(self, model: torch.nn.Module, batch: Batch, state: Tensor | None) -> LossOutput:
        loss = self.preprocessor.target.create_loss(self.config)
        return loss(_compute_teacher_forced_logits(model, batch), batch.targets)

    def evaluate(self, model: Seq2SeqModel, data: Dataset) -> Scores:
        target = self.preprocessor.target
        references = target.get_references(data.examples)
        predictions = dict(zip(references, self._decode_answers(model, list(references)), strict=True))
        loss_sum = sum(
            cross_entropy(_compute_teacher_forced_logits(model, batch), batch.targets, reduction="sum").item()
            for batch in data.iterate_batches()
        )
        metrics = {
            "examples": len(references),
            "loss": loss_sum / data.count_targets(np.arange(len(data))),
            **target.compute_metrics(predictions, references),
            **self.compute_input_metrics(data),
        }
        return Scores(
            metrics=metrics,
            create_figures=lambda: self._create_figures(model, predictions, references),
            compute_confidence_interval=lambda: compute_wilson_interval(metrics["exact_match"], len(references)),
        )

    def _create_figures(
        self, model: Seq2SeqModel, predictions: dict[str, list[str]], references: References
    ) -> list[Figure]:
        join = self.preprocessor.target.encoder.tokenizer.join
        mistakes = [
            (text, ANSWER_SEPARATOR.join(map(join, answers)), join(predictions[text]))
            for text, answers in references.items()
            if predictions[text] not in answers
        ]
        sample_inputs = list(references)[len(references) // 4 :: 1 + len(references) // 2]
        return [
            *(self._create_attention_figure(model, text, predictions[text]) for text in sample_inputs),
            create_mistakes_table("answer", mistakes[:: 1 + len(mistakes) // 12]),
        ]

    def evaluate_baseline(self, data: Dataset) -> Baseline:
        return self.preprocessor.target.evaluate_baseline(data.examples)

    def predict(self, model: Seq2SeqModel, inputs: Sequence[object], batch_size: int | None) -> list[Prediction]:
        join = self.preprocessor.target.encoder.tokenizer.join
        return [
            {"prediction": join(answer) if require_text(text).strip() else ""}
            for text, answer in zip(inputs, self._decode_answers(model, inputs, batch_size), strict=True)
        ]

    def _decode_answers(
        self, model: Seq2SeqModel, inputs: Sequence[object], batch_size: int | None = None
    ) -> list[list[str]]:
        """Return the symbols of each input's answer, by beam search."""
        target = self.preprocessor.target
        answers: list[list[str]] = [[] for _ in inputs]
        for batch in self.encode_inputs(model, inputs).iterate_batches(batch_size):
            max_lengths = torch.from_numpy(2 * batch.layout.lengths + max(0, target.max_extra_length) + _LENGTH_MARGIN)
            results = beam_search(
                model, batch.inputs, batch.layout, self.config.task.beam, max_lengths.to(batch.inputs.device)
            )
            for row, symbol_ids in zip(batch.rows.tolist(), results, strict=True):
                answers[row] = [target.encoder.vocabulary[symbol_id] for symbol_id in symbol_ids]
        return answers

    def _trace_answer(self, model: Seq2SeqModel, input: object, answer: list[str]) -> tuple[Tensor, Tensor]:
        """Return the logits and the attention weights at each symbol of `answer`, and at its end."""
        batch = next(self.encode_inputs(model, [input]).iterate_batches())
        symbol_ids = self.preprocessor.target.encoder.token_ids
        encoded, state = model.encode(batch.inputs, batch.layout)
        logits = []
        attention = []
        for previous_id in [END_ID, *(symbol_ids[symbol] for symbol in answer)]:
            step_logits, state, step_attention = model.decode_step(
                batch.inputs.new_tensor([previous_id]), state, encoded
            )
            logits.append(step_logits[0])
            attention.append(step_attention[0, 0])
        return torch.stack(logits), torch.stack(attention)

    def _create_attention_figure(self, model: Seq2SeqModel, input: object, answer: list[str]) -> Figure:
        with torch.no_grad():
            _, attention = self._trace_answer(model, input, answer)
        step_names = self.preprocessor.encoder.get_step_names(input)
        return create_attention_heatmap([*answer, END_TOKEN], step_names, attention.tolist())

    def probe(self, model: Seq2SeqModel, input: object) -> Probe:
        with torch.no_grad():
            (answer,) = self._decode_answers(model, [input])
            logits, _ = self._trace_answer(model, input, answer)
        symbols = [*answer, END_TOKEN]
        symbol_ids = [self.preprocessor.target.encoder.token_ids[symbol] for symbol in symbols]
        probabilities = logits.softmax(1)[range(len(symbols)), symbol_ids].tolist()
        table = create_step_table(range(1, len(symbols) + 1), {"symbol": symbols, "probability": probabilities})
        return Probe(
            step_names=self.preprocessor.encoder.get_step_names(input),
            figures=[self._create_attention_figure(model, input, answer), table],
            compute_output=lambda: self._trace_answer(model, input, answer)[0][-1, END_ID],
        )


def _compute_teacher_forced_logits(model: torch.nn.Module, batch: Batch) -> Tensor:
    assert isinstance(batch, Seq2SeqBatch)
    logits: Tensor = model(batch.inputs, batch.layout, batch.decoder_inputs, batch.decoder_layout, batch.decoder_order)
    return logits

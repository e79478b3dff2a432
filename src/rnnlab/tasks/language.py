"""Predict the next token."""

from __future__ import annotations

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from rnnlab.config.options import SamplingOptions
from rnnlab.config.schema import Config, FileConfig, TaskConfig
from rnnlab.data.datasets import Batch, Dataset, RaggedArray, TokenStream
from rnnlab.data.examples import Examples, RawSplits
from rnnlab.data.preprocessing.base import Splits, load_schema
from rnnlab.data.preprocessing.encoders import fit_text_encoder
from rnnlab.data.preprocessing.text import UNKNOWN, TextEncoder, require_text
from rnnlab.data.preprocessing.tokenizer import Tokenizer
from rnnlab.data.readers.source import DataSource, describe_source
from rnnlab.errors import InputError
from rnnlab.metrics.intervals import Interval, compute_ratio_interval
from rnnlab.models.sequence import SequenceModel
from rnnlab.reporting.figures import Figure
from rnnlab.reporting.sequence_figures import create_samples_table
from rnnlab.tasks.generation import generate_token_ids
from rnnlab.tasks.loading import ExampleLoader
from rnnlab.tasks.results import Baseline, Prediction, Probe, Scores
from rnnlab.tasks.sequence import SequencePreprocessor
from rnnlab.tasks.targets.next_token import NextTokenTarget
from rnnlab.tasks.token_level import TokenLevelTask
from rnnlab.utils.typing import JsonObject

_MIN_TEXT_LENGTH = 200  # characters
_VALIDATION_FRACTION = 0.04
_MAX_VALIDATION_LENGTH = 500_000  # characters
_MAX_WORD_LENGTH = 50  # how far a split boundary moves to keep a word whole
_DEFAULT_WINDOW = 64
_EVAL_WINDOW = 4096  # tokens that are scored with one recurrent state
_BOOTSTRAP_BLOCK_LENGTH = 100  # tokens

logger = logging.getLogger(__name__)


class CorpusLoader(ExampleLoader):
    """Reads each split as one long text."""

    def read_file(self, source: DataSource, options: FileConfig) -> Examples:
        from rnnlab.data.readers.dispatch import read_corpus

        text, schema = read_corpus(source, options, self.schema)
        self.schema = self.schema or schema
        if not text or text.isspace():
            raise InputError(f"{describe_source(source)} is empty: it has no text.")
        return Examples([text], [None])

    def complete_splits(self, splits: RawSplits) -> dict[str, Examples]:
        """Test on the last tenth, and validate on the middle of the rest, so that training has the latest text."""
        text = splits.train.texts[0]
        val = splits.val
        test = splits.test
        if len(text) < _MIN_TEXT_LENGTH:
            raise InputError(f"The text has {len(text)} characters, too few to split. It needs {_MIN_TEXT_LENGTH}.")
        for name, examples in (("val", val), ("test", test)):
            if examples and examples.texts[0][:1000] in text:
                logger.warning(f"The {name} text, or at least its beginning, is also in the training text.")
        if test is None:
            text, test = self._extract_span(text, int(0.9 * len(text)), len(text))
        if val is None:
            length = min(_VALIDATION_FRACTION * len(text), _MAX_VALIDATION_LENGTH)
            text, val = self._extract_span(text, int((len(text) - length) / 2), int((len(text) + length) / 2))
        return {"train": Examples([text], [None]), "val": val, "test": test}

    def _extract_span(self, text: str, start: int, stop: int) -> tuple[str, Examples]:
        """Return `text` without `text[start:stop]`, and that span. With `task.tokens=word`, words stay whole."""
        if self.config.tokens == "word":
            start = max(start - _MAX_WORD_LENGTH, text.rfind(" ", 0, start), text.rfind("\n", 0, start))
            stop += len(re.split("[ \n]", text[stop : stop + _MAX_WORD_LENGTH])[0])
        return text[:start] + text[stop:], Examples([text[start:stop]], [None])


@dataclass(frozen=True)
class LanguagePreprocessor(SequencePreprocessor):
    """A start token, which is a line break if the vocabulary has one, precedes every evaluated text and prompt."""

    encoder: TextEncoder
    target: NextTokenTarget
    window: int = 0
    carries_state: bool = False

    @classmethod
    def fit_transform(cls, config: Config, splits: Splits) -> tuple[LanguagePreprocessor, Dataset]:
        encoder, text = fit_text_encoder(config, splits, config.task.tokens or "char", (UNKNOWN,), line_breaks=True)
        token_count = int(text.lengths[0])
        if token_count < 4:
            raise InputError(f"The text has {token_count} tokens, and needs 4. Use a longer one, or task.tokens=char.")
        start_token = next((token for token in "\n " if token in encoder.token_ids), encoder.vocabulary[1])
        preprocessor = cls(
            schema=splits.schema,
            encoder=encoder,
            target=NextTokenTarget.fit(text, encoder.input_size, start_token),
            window=min(config.task.window or _DEFAULT_WINDOW, (token_count - 1) // 2),
            carries_state=config.task.sampling == "sequential",
        )
        return preprocessor, preprocessor._create_stream(splits.train, text)

    @classmethod
    def from_dict(cls, stored: JsonObject, config: Config) -> LanguagePreprocessor:
        return cls(
            schema=load_schema(stored),
            encoder=TextEncoder.from_dict(stored["input"]),
            target=NextTokenTarget.from_dict(stored),
            window=config.task.window or _DEFAULT_WINDOW,
            carries_state=config.task.sampling == "sequential",
        )

    def resolve_config(self, config: TaskConfig) -> TaskConfig:
        return replace(super().resolve_config(config), window=self.window)

    def transform_train(self, examples: Examples) -> Dataset:
        return self._create_stream(examples, self.encoder.transform(examples.texts))

    def _create_stream(self, examples: Examples, text: RaggedArray) -> TokenStream:
        inputs = replace(text, lengths=text.lengths - 1)
        return TokenStream(examples, inputs, window=self.window, carries_state=self.carries_state)

    def transform(self, examples: Examples) -> Dataset:
        ids = self.transform_inputs(examples.texts).inputs.values
        if len(ids) < 2:
            raise InputError("The text to score has no tokens. Use a longer one.")
        starts = np.arange(0, len(ids) - 1, _EVAL_WINDOW, dtype=np.int64)
        lengths = (len(ids) - 1 - starts).clip(max=_EVAL_WINDOW)
        return self.create_dataset(examples, RaggedArray(ids, starts, lengths))

    def transform_inputs(self, inputs: Sequence[object]) -> Dataset:
        join = self.encoder.tokenizer.join
        return super().transform_inputs([join([self.target.start_token, require_text(text)]) for text in inputs])

    def describe(self, train: Examples) -> str:
        return self.encoder.describe(train.texts[0][:100])


class LanguageModelingTask(TokenLevelTask):
    loader_class: ClassVar[type[ExampleLoader]] = CorpusLoader
    preprocessor_class = LanguagePreprocessor
    preprocessor: LanguagePreprocessor

    default_length: ClassVar[int] = 500  # generated tokens
    stop_token: ClassVar[str | None] = None  # generation ends after it
    banned_token: ClassVar[str] = UNKNOWN  # is never generated

    def evaluate(self, model: SequenceModel, data: Dataset) -> Scores:
        def create_figures() -> list[Figure]:
            samples = {
                temperature: "".join(self.generate(model, SamplingOptions(length=300, temperature=temperature, seed=0)))
                for temperature in (0.5, 1.0)
            }
            return [create_samples_table(samples)]

        losses = self.classify_steps(model, data).losses
        metrics = self.preprocessor.target.compute_metrics(losses.mean())
        return Scores(
            metrics={"examples": len(losses), **metrics, **self.compute_input_metrics(data)},
            create_figures=create_figures,
            compute_confidence_interval=lambda: _compute_loss_interval(losses),
        )

    def evaluate_baseline(self, data: Dataset) -> Baseline:
        return self.preprocessor.target.evaluate_baseline(data)

    def predict(self, model: SequenceModel, inputs: Sequence[object], batch_size: int | None) -> list[Prediction]:
        def predict_next_token(batch: Batch) -> torch.Tensor:
            outputs, state = model.encode(batch.inputs, batch.layout)
            logits = model.head(model.recurrent.get_final_output(outputs, state, batch.layout))
            return torch.stack(logits.softmax(1).max(1), 1)

        rows = self.encode_inputs(model, inputs).map_batches(predict_next_token, batch_size).tolist()
        vocabulary = self.preprocessor.encoder.vocabulary
        return [{"prediction": vocabulary[int(token_id)], "probability": probability} for probability, token_id in rows]

    def probe(self, model: SequenceModel, input: object) -> Probe:
        encoder = self.preprocessor.encoder
        step_names = [self.preprocessor.target.start_token, *encoder.tokenizer.split(require_text(input))]
        return self.probe_steps(model, input, step_names, encoder.vocabulary, "next token")

    def generate(self, model: SequenceModel, options: SamplingOptions) -> Iterator[str]:
        """Yield `options.prompt`, and then each new token with any space that precedes it."""
        encoder = self.preprocessor.encoder
        prompt = next(self.encode_inputs(model, [options.prompt]).iterate_batches())
        if encoder.vocabulary[0] == UNKNOWN and (unknown_count := int((prompt.inputs == 0).sum())):
            logger.warning(f"{unknown_count} of the prompt's tokens are not in the vocabulary, and read as {UNKNOWN}.")
        previous = options.prompt
        yield previous
        token_ids = generate_token_ids(model, prompt, options, encoder.token_ids[self.banned_token])
        for token_id in itertools.islice(token_ids, self.default_length if options.length is None else options.length):
            if self.stop_token and previous.endswith(self.stop_token):
                return
            token = encoder.vocabulary[token_id]
            previous = f" {token}" if _needs_space(encoder.tokenizer, previous, token) else token
            yield previous


def _compute_loss_interval(losses: NDArray[np.float64]) -> Interval | None:
    """Resample blocks of tokens, because the losses of neighboring tokens are correlated."""
    starts = np.arange(0, len(losses), _BOOTSTRAP_BLOCK_LENGTH)
    return compute_ratio_interval(np.add.reduceat(losses, starts), np.diff(starts, append=len(losses)))


def _needs_space(tokenizer: Tokenizer, previous: str, word: str) -> bool:
    if tokenizer.unit != "word":
        return False
    if tokenizer.word_splitting == "whitespace":
        return bool(previous[-1:].strip()) and word != "\n"
    return bool(re.search(r"[^\s(\[]\Z", previous)) and word not in ".,;:!?)]\n"

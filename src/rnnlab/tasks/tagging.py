"""Predict a tag for each step."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from rnnlab.config.schema import Config, FileConfig
from rnnlab.data.datasets import Dataset
from rnnlab.data.examples import SPLITS, Examples, RawSplits, Record
from rnnlab.data.preprocessing.base import Preprocessor, Splits, load_schema
from rnnlab.data.preprocessing.encoders import fit_encoder, fit_text_encoder, load_encoder
from rnnlab.data.preprocessing.sentence_splitter import SentenceSplitter
from rnnlab.data.preprocessing.spans import convert_spans_to_tags
from rnnlab.data.preprocessing.text import TextEncoder, require_text
from rnnlab.data.preprocessing.tokenizer import Tokenizer, Unit
from rnnlab.data.readers.source import DataSource
from rnnlab.data.tokenized_text import TokenizedText
from rnnlab.errors import InputError
from rnnlab.metrics.confusion import ConfusionMatrix
from rnnlab.metrics.entities import are_entity_tags
from rnnlab.models.sequence import SequenceModel
from rnnlab.reporting.classification_figures import create_confusion_figures, create_entity_table
from rnnlab.reporting.figures import Figure
from rnnlab.reporting.sequence_figures import create_mistakes_table, create_word_mistakes_table
from rnnlab.tasks.base import AnyTask
from rnnlab.tasks.loading import ExampleLoader
from rnnlab.tasks.results import Baseline, Prediction, Probe, Scores
from rnnlab.tasks.sequence import SequencePreprocessor
from rnnlab.tasks.sequence_level import describe_input
from rnnlab.tasks.targets.tags import TagTarget
from rnnlab.tasks.token_level import TokenLevelTask
from rnnlab.utils.typing import JsonObject

logger = logging.getLogger(__name__)


class TaggingLoader(ExampleLoader):
    def normalize_targets(self, examples: Examples) -> Examples:
        if isinstance(examples.targets[0], tuple):
            return convert_spans_to_tags(examples)
        if isinstance(examples.inputs[0], str):
            return replace(examples, inputs=list(map(TokenizedText, examples.texts)))
        return examples

    def read_file_records(self, source: DataSource, options: FileConfig) -> Iterator[Record]:
        records = super().read_file_records(source, options)
        return map(_restore_whitespace, records) if are_entity_tags(self._known_tags) else records

    def complete_splits(self, splits: RawSplits) -> dict[str, Examples]:
        test = splits.test
        if len(splits.train) == 1 and test and test.compute_fingerprint() == splits.train.compute_fingerprint():
            logger.warning("There is only one string, so the scores are on the training data.")
            return dict.fromkeys(SPLITS, splits.train)
        return super().complete_splits(splits)


def _restore_whitespace(record: Record) -> Record:
    """Return `record` with its text as it stands in the file, which is what an entity's offsets refer to."""
    for cell in record.columns.values():
        if (
            isinstance(cell, str)
            and isinstance(record.input, str)
            and cell.strip().replace("\r\n", "\n") == record.input != cell
        ):
            return record._replace(input=cell)
    return record


@dataclass(frozen=True)
class TaggingPreprocessor(SequencePreprocessor):
    """An input is characters, spaced words or numeric steps. Its target is as many tags, written either way."""

    target: TagTarget
    splitter: SentenceSplitter | None = None  # for the raw sentences that a tagger of entities is given

    @classmethod
    def fit_transform(cls, config: Config, splits: Splits) -> tuple[TaggingPreprocessor, Dataset]:
        if not isinstance(splits.train.inputs[0], str):
            array_encoder, arrays = fit_encoder(config, splits)
            step_target = TagTarget.fit(splits.train.labels, Tokenizer("symbol"), ignored_tag=config.task.ignore_tag)
            preprocessor = cls(splits.schema, array_encoder, step_target)
            return preprocessor, preprocessor.create_dataset(splits.train, arrays)
        pairs = list(zip(splits.train.texts, splits.train.labels, strict=True))
        tokens = "word" if splits.is_pretokenized else config.task.tokens or _infer_tokens(pairs)
        unit: Unit = "char" if tokens == "char" else "symbol"
        spaced_count = sum(len(tags.split()) == len(text) > 1 for text, tags in pairs)
        tag_unit: Unit = "symbol" if spaced_count > len(pairs) / 2 else unit
        tokenizer = Tokenizer(tag_unit, whitespace=config.task.whitespace)
        target = TagTarget.fit(splits.train.labels, tokenizer, splits.alphabet, config.task.ignore_tag)
        trigram_count = config.model.trigrams if target.has_entities else 0
        encoder, inputs = fit_text_encoder(config, splits, unit, trigram_count=trigram_count)
        if inputs.lengths.max() == 1:
            raise InputError(
                "Every input is one token, so there is no sentence to tag. Give a word a line with blank lines "
                "between sentences, and no header; or use task=classify."
            )
        splitter = _fit_splitter(splits) if unit != "char" and target.has_entities else None
        preprocessor = cls(splits.schema, encoder, target, splitter)
        return preprocessor, preprocessor.create_dataset(splits.train, inputs)

    @classmethod
    def from_dict(cls, stored: JsonObject, config: Config) -> TaggingPreprocessor:
        target = TagTarget.from_dict(stored, config.task.whitespace, config.task.ignore_tag)
        splitter = SentenceSplitter.from_dict(stored["splitter"]) if stored.get("splitter") else None
        return cls(load_schema(stored), load_encoder(stored["input"]), target, splitter)

    def to_dict(self) -> JsonObject:
        return {**super().to_dict(), "splitter": self.splitter and self.splitter.to_dict()}


def _fit_splitter(splits: Splits) -> SentenceSplitter:
    if splits.schema and splits.schema.target_layout == "spans":
        return SentenceSplitter()
    return SentenceSplitter.fit(Counter(chain.from_iterable(map(str.split, splits.train.texts))))


def _infer_tokens(pairs: list[tuple[str, str]]) -> str:
    """Return the value of `task.tokens` under which more (text, tags) `pairs` align."""
    word_aligned_count = sum(len(text.split()) == len(tags.split()) for text, tags in pairs)
    char_aligned_count = sum(len(text) in (len(tags), len(tags.split())) for text, tags in pairs)
    tokens = "word" if word_aligned_count > char_aligned_count else "char"
    logger.info(f"task.tokens={tokens}, as that is how the inputs align with their tags.")
    return tokens


class TaggingTask(TokenLevelTask):
    loader_class = TaggingLoader
    preprocessor_class = TaggingPreprocessor
    preprocessor: TaggingPreprocessor

    @classmethod
    def create(cls, config: Config, preprocessor: Preprocessor) -> AnyTask:
        from rnnlab.tasks.entities import EntityTask  # a subclass of this class

        assert isinstance(preprocessor, TaggingPreprocessor)
        has_entities = preprocessor.target.has_entities and preprocessor.input_type == "text"
        return (EntityTask if has_entities else cls)(config, preprocessor)

    @property
    def loader(self) -> TaggingLoader:
        return TaggingLoader(self.config.task, self.preprocessor.schema, self.preprocessor.target.labels)

    def evaluate(self, model: SequenceModel, data: Dataset) -> Scores:
        target = self.preprocessor.target
        class_ids, losses = self.classify_steps(model, data)
        all_targets = target.get_tags(data.examples)
        predictions = target.select_scored(target.decode(class_ids, data.inputs.lengths), all_targets)
        targets = target.select_scored(all_targets, all_targets)
        loss = float(losses.sum() / sum(map(len, targets)))

        def create_figures() -> list[Figure]:
            confusion = ConfusionMatrix(chain.from_iterable(targets), chain.from_iterable(predictions))
            entity_tables = [create_entity_table(targets, predictions)] if target.has_entities else []
            mistakes_table = self._create_mistakes_table(data, targets, predictions)
            return [*entity_tables, *create_confusion_figures(confusion), mistakes_table]

        metrics = {"examples": len(data), "loss": loss, **target.compute_metrics(predictions, targets)}
        return Scores(
            metrics=metrics | self.compute_input_metrics(data),
            create_figures=create_figures,
            compute_confidence_interval=lambda: target.compute_interval(predictions, targets),
        )

    def _create_mistakes_table(self, data: Dataset, targets: list[list[str]], predictions: list[list[str]]) -> Figure:
        """Show the first examples of `data` whose scored tags are wrong; for words, only the wrong ones' tags."""
        target = self.preprocessor.target
        encoder = self.preprocessor.encoder
        rows = [row for row in range(len(data)) if targets[row] != predictions[row]][:8]
        if isinstance(encoder, TextEncoder) and encoder.tokenizer.unit != "char" and target.ignored_tag is None:
            texts = data.examples.texts
            return create_word_mistakes_table((texts[row].split(), targets[row], predictions[row]) for row in rows)
        join = target.tokenizer.join
        inputs = data.examples.inputs
        return create_mistakes_table(
            "target", [(describe_input(inputs, row), join(targets[row]), join(predictions[row])) for row in rows]
        )

    def evaluate_baseline(self, data: Dataset) -> Baseline:
        target = self.preprocessor.target
        targets = target.get_tags(data.examples)
        return target.evaluate_baseline(target.select_scored(targets, targets))

    def predict(self, model: SequenceModel, inputs: Sequence[object], batch_size: int | None) -> list[Prediction]:
        target = self.preprocessor.target
        data = self.encode_inputs(model, inputs)
        sentences = target.decode(self.classify_steps(model, data, batch_size).class_ids, data.inputs.lengths)
        encoder = self.preprocessor.encoder
        if not isinstance(encoder, TextEncoder):
            return [{"prediction": target.tokenizer.join(tags), "tags": tags} for tags in sentences]
        predictions: list[Prediction] = []
        for text, padded_tags in zip(inputs, sentences, strict=True):
            tokens = encoder.tokenizer.split(require_text(text))
            tags = padded_tags[: len(tokens)]  # an empty text was encoded as one token
            predictions.append({"prediction": target.tokenizer.join(tags), "tokens": tokens, "tags": tags})
        return predictions

    def probe(self, model: SequenceModel, input: object) -> Probe:
        step_names = self.preprocessor.encoder.get_step_names(input)
        return self.probe_steps(model, input, step_names, self.preprocessor.target.labels, "tag")

"""Choose, fit and restore the encoder for a task's inputs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from rnnlab.config.schema import Config
from rnnlab.data.datasets import RaggedArray
from rnnlab.data.examples import Audio, FloatArray, ImageArray
from rnnlab.data.preprocessing.arrays import ArrayEncoder, ImageEncoder
from rnnlab.data.preprocessing.audio import AudioEncoder
from rnnlab.data.preprocessing.base import Splits
from rnnlab.data.preprocessing.bigrams import BigramEncoder, select_bigram_keys
from rnnlab.data.preprocessing.subwords import SubwordTokenizer
from rnnlab.data.preprocessing.text import PADDING, UNKNOWN, TextEncoder
from rnnlab.data.preprocessing.tokenizer import Tokenizer, Unit, detect_unit
from rnnlab.data.preprocessing.word_patterns import WordSplitting, is_pretokenized
from rnnlab.data.readers.images import get_common_shape
from rnnlab.data.readers.pretrained import read_tokenizer_definition
from rnnlab.utils.typing import JsonObject

Encoder = TextEncoder | ArrayEncoder

_DETECTION_LENGTH = 200_000  # characters

logger = logging.getLogger(__name__)


def fit_encoder(config: Config, splits: Splits) -> tuple[Encoder, RaggedArray]:
    """Return the encoder for the type of the training inputs, and those inputs encoded."""
    inputs = splits.train.inputs
    if isinstance(inputs[0], str):
        return _fit_pooled_text_encoder(config, splits)
    encoder: Encoder
    if splits.inherited:
        encoder = load_encoder(splits.inherited["input"])
    elif isinstance(inputs[0], Audio):
        encoder = AudioEncoder.from_recordings(cast(Sequence[Audio], inputs))
    elif inputs[0].dtype == np.uint8:
        encoder = ImageEncoder.from_shape(get_common_shape(cast(Sequence[ImageArray], inputs)), config.task.scan)
    else:
        encoder = ArrayEncoder.from_sequences(splits.train.arrays)
        _log_missing_values(splits.train.arrays)
    return encoder, encoder.transform(splits.train.input_sequence)


def _fit_pooled_text_encoder(config: Config, splits: Splits) -> tuple[TextEncoder, RaggedArray]:
    if config.model.pretrained:
        encoder = _create_pretrained_encoder(config, splits)
        tokens = encoder.transform(splits.train.texts)
    else:
        encoder, tokens = fit_text_encoder(config, splits, config.task.tokens or _infer_unit(splits.train.texts))
    if not (config.model.bigrams and config.model.allows_bigrams):
        return encoder, tokens
    inherited_keys = splits.inherited and splits.inherited["input"].get("bigrams")
    bigram_encoder = BigramEncoder.from_encoder(
        encoder, inherited_keys or select_bigram_keys(tokens, config.model.bigrams)
    )
    return bigram_encoder, bigram_encoder.add_bigram_ids(tokens)


def fit_text_encoder(
    config: Config,
    splits: Splits,
    unit: Unit,
    special_tokens: Sequence[str] = (UNKNOWN, PADDING),
    line_breaks: bool = False,
    trigram_count: int = 0,
) -> tuple[TextEncoder, RaggedArray]:
    """Return an encoder with the vocabulary of the training texts in `unit`, and those texts encoded."""
    task = config.task
    word_splitting = _choose_word_splitting(config, splits) if unit == "word" else "punctuation"
    inherited_tokens = splits.inherited["input"]["vocabulary"] if splits.inherited else ()
    encoder = TextEncoder(
        tokenizer=Tokenizer(unit, task.lowercase, task.whitespace, line_breaks, word_splitting),
        vocabulary=tuple(inherited_tokens or splits.alphabet or special_tokens),
        has_spelling=bool(config.model.spelling) and unit != "char",
        max_length=task.max_len,
        keep=task.keep,
        trigram_count=trigram_count,
    )
    return encoder.fit_transform(splits.train.texts, len(inherited_tokens) + task.vocab_size, task.min_count)


def _choose_word_splitting(config: Config, splits: Splits) -> WordSplitting:
    """A language model keeps a tokenized corpus as it is, so that its perplexity can be compared with others."""
    if config.task.kind == "language" and is_pretokenized([splits.train.texts[0][:_DETECTION_LENGTH]]):
        logger.info("The text is already tokenized, so words are split at whitespace only.")
        return "whitespace"
    return "placeholders"


def _create_pretrained_encoder(config: Config, splits: Splits) -> TextEncoder:
    """Return an encoder with the whole pretrained vocabulary: a token that training never saw still has a vector."""
    if splits.inherited:
        encoder = TextEncoder.from_dict(splits.inherited["input"])
    else:
        tokenizer = SubwordTokenizer.from_definition(read_tokenizer_definition(str(config.model.pretrained)))
        token_ids = tokenizer.get_token_ids()
        vocabulary = dict.fromkeys([UNKNOWN, PADDING, *sorted(token_ids, key=token_ids.__getitem__)])
        encoder = TextEncoder(tokenizer, tuple(vocabulary))
    return replace(encoder, max_length=config.task.max_len, keep=config.task.keep)


def load_encoder(stored: JsonObject) -> Encoder:
    """Restore the encoder whose `to_dict` returned `stored`."""
    if "bigrams" in stored:
        return BigramEncoder.from_dict(stored)
    if "tokenizer" in stored:
        return TextEncoder.from_dict(stored)
    if "sample_rate" in stored:
        return AudioEncoder.from_dict(stored)
    return ImageEncoder.from_dict(stored) if "scan" in stored else ArrayEncoder.from_dict(stored)


def _log_missing_values(sequences: Sequence[FloatArray]) -> None:
    if count := sum(int(np.isnan(steps).sum()) for steps in sequences):
        logger.warning(f"{count:,} missing value(s) in the training data are interpolated within their sequences.")


def _infer_unit(texts: Sequence[str]) -> Unit:
    unit, reason = detect_unit(texts)
    logger.info(f"task.tokens={unit}, as {reason}.")
    return unit

"""Encode texts as token ids."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rnnlab.config.scopes import InputType
from rnnlab.data.datasets import RaggedArray
from rnnlab.data.preprocessing.subwords import SubwordTokenizer
from rnnlab.data.preprocessing.tokenizer import TokenizedTexts, Tokenizer, get_spelling_features
from rnnlab.errors import InputError
from rnnlab.utils.formatting import truncate_text
from rnnlab.utils.typing import JsonObject

UNKNOWN = "[UNK]"
PADDING = "[PAD]"

_COUNT_CHUNK_SIZE = 4_000_000  # np.bincount copies its input to int64
_PREVIEW_LENGTH = 30

logger = logging.getLogger(__name__)

_ScalarT = TypeVar("_ScalarT", bound=np.generic)


@dataclass(frozen=True)
class TextEncoder:
    tokenizer: Tokenizer
    vocabulary: tuple[str, ...]  # [UNK] has id 0, unless the alphabet is closed
    has_spelling: bool = False  # whether each step is the token's id followed by those of its spelling features
    max_length: int | None = None
    keep: Literal["head", "tail", "both"] = "head"
    trigram_count: int = 0  # among the spelling features

    input_type: ClassVar[InputType] = "text"

    @staticmethod
    def from_dict(stored: JsonObject) -> TextEncoder:
        return TextEncoder(
            tokenizer=load_tokenizer(stored["tokenizer"]),
            vocabulary=tuple(stored["vocabulary"]),
            has_spelling=stored["spelled"],
            max_length=stored["max_len"],
            keep=stored["keep"],
            trigram_count=stored.get("trigrams", 0),
        )

    def to_dict(self) -> JsonObject:
        """Return the stored form, which is also the ONNX metadata."""
        return {
            "tokenizer": self.tokenizer.to_dict(),
            "vocabulary": list(self.vocabulary),
            "spelled": self.has_spelling,
            "max_len": self.max_length,
            "keep": self.keep,
            "trigrams": self.trigram_count,
        }

    @property
    def input_size(self) -> int:
        return len(self.vocabulary)

    @property
    def step_shape(self) -> tuple[int, ...]:
        """The shape of one step's ids."""
        return (1 + len(get_spelling_features("", self.trigram_count)),) if self.has_spelling else ()

    @cached_property
    def token_ids(self) -> dict[str, int]:
        return {token: token_id for token_id, token in enumerate(self.vocabulary)}

    def fit_transform(self, texts: Sequence[str], max_size: int, min_count: int = 1) -> tuple[TextEncoder, RaggedArray]:
        """Return an encoder whose vocabulary also has the most frequent tokens of `texts`, and the encoded `texts`.

        Identifiers stay out of the vocabulary, because checkpoints are shared.
        """
        tokenized = self._tokenize(texts)
        identifiers = set() if self.tokenizer.unit == "char" else _find_identifiers(tokenized)
        counts = {
            token: count
            for token, count in _count_tokens(tokenized).items()
            if count >= min_count and token not in identifiers
        }
        encoder = self._add_tokens(counts, max_size - len(self.vocabulary))
        if self.has_spelling:
            features = Counter(
                name for token in tokenized.unique_tokens for name in get_spelling_features(token, self.trigram_count)
            )
            if not self.tokenizer.lowercase:  # link each known word to its spellings in other cases
                features.update(f"lower {token.lower()}" for token in counts)
            private_features = {f"lower {token.lower()}" for token in identifiers}
            shared_features = {
                name: count for name, count in features.items() if count > 1 and name not in private_features
            }
            encoder = encoder._add_tokens(shared_features, max_size)
        return encoder, encoder._encode(tokenized)

    def _add_tokens(self, counts: Mapping[str, int], max_count: int) -> TextEncoder:
        new_tokens = sorted(counts.keys() - set(self.vocabulary), key=lambda token: (-counts[token], token))
        return replace(self, vocabulary=(*self.vocabulary, *new_tokens[: max(0, max_count)]))

    def transform(self, inputs: Sequence[object]) -> RaggedArray:
        """Return the ids of each text in `inputs`, as (length, *step_shape)."""
        return self._encode(self._tokenize([require_text(text) for text in inputs]))

    def _tokenize(self, texts: Sequence[str]) -> TokenizedTexts:
        tokenized = self.tokenizer.split_texts(texts)
        if self.max_length and (truncated_count := int((tokenized.lengths > self.max_length).sum())):
            logger.warning(
                f"{truncated_count:,} of {len(texts):,} texts are truncated to task.max_len={self.max_length} tokens."
            )
        return tokenized

    def compute_oov_rate(self, ids: Tensor) -> float:
        """Return the fraction of encoded steps `ids` whose token is not in the vocabulary."""
        token_ids = ids if ids.dim() == 1 else ids[:, 0]
        return int((token_ids == 0).sum()) / len(token_ids)

    def _encode(self, tokenized: TokenizedTexts) -> RaggedArray:
        unique_tokens, indices, lengths = tokenized
        if self.vocabulary[0] != UNKNOWN and (unknown_tokens := set(unique_tokens) - self.token_ids.keys()):
            raise InputError(f"This model knows only {', '.join(self.vocabulary)}, and not {min(unknown_tokens)!r}.")
        indices, lengths = self._truncate(indices, lengths)
        if not lengths.all():  # an empty text is one unknown token: the last row of `id_table`
            indices = np.insert(indices, np.cumsum(lengths)[lengths == 0], len(unique_tokens))
            lengths = lengths.clip(1)
        dtype = np.int16 if len(self.vocabulary) < 2**15 else np.int32
        id_table = np.zeros((len(unique_tokens) + 1, *self.step_shape), dtype)
        if unique_tokens:
            id_table[:-1] = [self._get_step_ids(token) for token in unique_tokens]
        return RaggedArray.from_lengths(id_table[indices], lengths)

    def _get_step_ids(self, token: str) -> int | list[int]:
        if self.has_spelling:
            return [self.token_ids.get(name, 0) for name in (token, *get_spelling_features(token, self.trigram_count))]
        return self.token_ids.get(token, 0)

    def _truncate(
        self, tokens: NDArray[_ScalarT], lengths: NDArray[np.int64]
    ) -> tuple[NDArray[_ScalarT], NDArray[np.int64]]:
        """Return the concatenated `tokens` and the `lengths` of texts, after applying `max_length`."""
        if not self.max_length or lengths.max(initial=0) <= self.max_length:
            return tokens, lengths
        max_head_length = {"head": self.max_length, "tail": 0, "both": (self.max_length + 1) // 2}[self.keep]
        new_lengths = lengths.clip(max=self.max_length)
        head_lengths = new_lengths.clip(max=max_head_length)
        run_lengths = np.stack([head_lengths, lengths - new_lengths, new_lengths - head_lengths], 1).ravel()
        is_retained = np.repeat(np.tile([True, False, True], len(lengths)), run_lengths)
        return tokens[is_retained], new_lengths

    def get_step_names(self, input: object) -> list[str]:
        """Return the token at each step that the model reads of the text `input`."""
        tokens = np.array(self.tokenizer.split(require_text(input)), object)
        tokens, _ = self._truncate(tokens, np.array([len(tokens)], np.int64))
        return tokens.tolist() or [""]

    def describe(self, input: object) -> str:
        """Return the vocabulary size, and the first tokens and ids of the text `input`."""
        text = require_text(input)
        ids = self._encode(self.tokenizer.split_texts([text])).values
        return (
            f"{len(self.vocabulary):,} tokens. An example: {truncate_text(text)!r}\n"
            f"  tokens: {self.get_step_names(input)[:_PREVIEW_LENGTH]}\n"
            f"  ids: {ids[:_PREVIEW_LENGTH].tolist()}"
        )


def load_tokenizer(stored: JsonObject) -> Tokenizer:
    """Restore the tokenizer whose `to_dict` returned `stored`."""
    if stored["unit"] == "subword":
        return SubwordTokenizer.from_definition(stored["definition"])
    return Tokenizer.from_dict(stored)


def require_text(input: object) -> str:
    """Return `input`, which must be a string."""
    if not isinstance(input, str):
        raise InputError(f"This model reads text, and an input has the type {type(input).__name__}. Pass strings.")
    return input


def _count_tokens(tokenized: TokenizedTexts) -> dict[str, int]:
    counts = np.zeros(len(tokenized.unique_tokens), np.int64)
    for chunk in np.array_split(tokenized.indices, 1 + len(tokenized.indices) // _COUNT_CHUNK_SIZE):
        counts += np.bincount(chunk, minlength=len(counts))
    return dict(zip(tokenized.unique_tokens, counts.tolist(), strict=True))


def _find_identifiers(tokenized: TokenizedTexts) -> set[str]:
    """Return the tokens with a digit or `@` that occur in one row: one text, or one line if line breaks are tokens."""
    unique_tokens, indices, lengths = tokenized
    is_candidate = np.array([bool(re.search(r"[\d@]", token)) for token in unique_tokens], bool)
    positions = np.flatnonzero(is_candidate[indices])
    row_ends = np.cumsum(lengths)
    if "\n" in unique_tokens:
        row_ends = np.union1d(row_ends, np.flatnonzero(indices == unique_tokens.index("\n")))
    rows = np.searchsorted(row_ends, positions, "right").astype(np.int64)
    token_row_pairs = np.unique(rows * len(unique_tokens) + indices[positions])
    row_counts = np.bincount(token_row_pairs % max(1, len(unique_tokens)))
    return {unique_tokens[index] for index in np.flatnonzero(row_counts == 1).tolist()}

"""Split texts into tokens."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.preprocessing.word_patterns import (
    UNSPACED_SCRIPTS,
    WordSplitting,
    create_portable_word_pattern,
    create_word_pattern,
)
from rnnlab.utils.typing import JsonObject

Unit = Literal["char", "word", "symbol", "subword"]  # symbols are separated by whitespace

_CHUNK_LENGTH = 2_000_000  # characters that are tokenized at a time
_SAMPLE_SIZE = 2000  # texts, and characters of each


class TokenizedTexts(NamedTuple):
    unique_tokens: list[str]
    indices: NDArray[np.int32]  # into `unique_tokens`, for every token of every text
    lengths: NDArray[np.int64]


@dataclass(frozen=True)
class Tokenizer:
    unit: Unit
    lowercase: bool = False
    whitespace: bool = True  # whether whitespace characters are tokens, for the unit `char`
    line_breaks: bool = False  # whether a line break is a token, for the unit `word`
    word_splitting: WordSplitting = "punctuation"

    @staticmethod
    def from_dict(stored: JsonObject) -> "Tokenizer":
        return Tokenizer(
            unit=stored["unit"],
            lowercase=stored["lowercase"],
            whitespace=stored["whitespace"],
            line_breaks=stored["line_breaks"],
            word_splitting=stored.get("word_splitting", "punctuation"),
        )

    def to_dict(self) -> JsonObject:
        return {
            "unit": self.unit,
            "lowercase": self.lowercase,
            "whitespace": self.whitespace,
            "line_breaks": self.line_breaks,
            "word_splitting": self.word_splitting,
        }

    @property
    def word_pattern(self) -> str:
        """The regular expression that matches each word of a normalized text, in Python and JavaScript alike."""
        return create_portable_word_pattern(self.word_splitting, self.line_breaks)

    @cached_property
    def _word_regex(self) -> re.Pattern[str]:
        return re.compile(create_word_pattern(self.word_splitting, self.line_breaks))

    def normalize(self, text: str) -> str:
        """Return `text` in NFC, with case and whitespace as configured."""
        text = unicodedata.normalize("NFC", text.lower() if self.lowercase else text).replace("\xa0", " ")
        if self.unit == "char" and not self.whitespace:
            return "".join(text.split())
        return text

    def split(self, text: str) -> list[str]:
        """Return the tokens of `text`."""
        text = self.normalize(text)
        if self.unit == "word":
            return self._word_regex.findall(text)
        return list(text) if self.unit == "char" else text.split()

    def join(self, tokens: Sequence[str]) -> str:
        """Return the text of `tokens`."""
        return ("" if self.unit == "char" else " ").join(tokens)

    def split_texts(self, texts: Sequence[str]) -> TokenizedTexts:
        """Tokenize all `texts`, without a Python object for each token occurrence."""
        if self.unit == "char":
            return _split_characters([self.normalize(text) for text in texts])
        token_indices: dict[str, int] = defaultdict(itertools.count().__next__)
        lengths = [0] * len(texts)

        def iterate_token_lists() -> Iterator[list[str]]:
            for row, text in enumerate(texts):
                chunks = [text] if len(text) < _CHUNK_LENGTH else re.findall(rf"(?s).{{1,{_CHUNK_LENGTH}}}\S*", text)
                for chunk in chunks:
                    tokens = self.split(chunk)
                    lengths[row] += len(tokens)
                    yield tokens

        all_tokens = itertools.chain.from_iterable(iterate_token_lists())
        indices = np.fromiter(map(token_indices.__getitem__, all_tokens), np.int32)
        return TokenizedTexts(list(token_indices), indices, np.array(lengths, np.int64))


def _split_characters(texts: list[str]) -> TokenizedTexts:
    text = "".join(texts)
    indices = np.empty(len(text), np.int32)
    index_by_code_point = np.full(0x110000, -1, np.int32)
    unique_tokens: list[str] = []
    for start in range(0, len(text), _CHUNK_LENGTH):
        chunk = slice(start, start + _CHUNK_LENGTH)
        code_points = np.frombuffer(text[chunk].encode("utf-32-le", "surrogatepass"), np.int32)
        new_code_points = np.unique(code_points[index_by_code_point[code_points] < 0])
        index_by_code_point[new_code_points] = len(unique_tokens) + np.arange(len(new_code_points))
        unique_tokens += map(chr, new_code_points.tolist())
        indices[chunk] = index_by_code_point[code_points]
    return TokenizedTexts(unique_tokens, indices, np.fromiter(map(len, texts), np.int64, len(texts)))


def sample_texts(texts: Sequence[str]) -> list[str]:
    """Return the beginnings of evenly spaced `texts`."""
    return [text[:_SAMPLE_SIZE] for text in texts[:: max(1, len(texts) // _SAMPLE_SIZE)]]


def detect_unit(texts: Sequence[str]) -> tuple[Literal["char", "word"], str]:
    """Return the unit that suits `texts`, and the reason."""
    texts = sample_texts(texts)
    if len(re.findall(f"[{UNSPACED_SCRIPTS}]", "".join(texts))) > 0.2 * sum(map(len, texts)):
        return "char", "the script has no spaces between words"
    if np.median([len(text.split()) for text in texts]) < 4:
        return "char", "most texts have only a few words"
    return "word", "the texts are sentences"


def get_spelling_features(word: str, trigram_count: int = 0) -> list[str]:
    """Return the shape, lowercase form, affixes and first `trigram_count` inner trigrams of `word`.

    Each has a space, so it is never a word. A short word is padded with empty trigrams.
    """
    shape = "".join(map(_get_character_class, word))
    lowercase = word.lower()
    inner = lowercase[1:-1]
    return [
        "shape " + re.sub(r"(.)\1+", r"\1", shape),
        f"lower {lowercase}",
        *(f"start{length} {lowercase[:length]}" for length in (1, 2, 3)),
        *(f"end{length} {lowercase[-length:]}" for length in (1, 2, 3, 4)),
        *("inner " + (inner[start : start + 3] if start + 3 <= len(inner) else "") for start in range(trigram_count)),
    ]


def _get_character_class(character: str) -> str:
    if character.isalpha() or character.isupper():
        return "A" if character.isupper() else "a"
    return "0" if character.isdigit() else character

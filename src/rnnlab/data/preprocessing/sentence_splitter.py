"""Split raw sentences into tokens, with character offsets, as a tagger's training data was split."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from rnnlab.data.preprocessing.tokenizer import Tokenizer
from rnnlab.data.preprocessing.word_patterns import UNSPACED_SCRIPTS
from rnnlab.utils.typing import JsonObject

Offsets = tuple[int, int]  # of a token's first character, and past its last
Chunking = Literal["whitespace", "unspaced", "character"]

_CHUNK_PATTERNS = {
    "whitespace": r"\S+",
    "unspaced": rf"[{UNSPACED_SCRIPTS}]|[^\s{UNSPACED_SCRIPTS}]+",
    "character": r"\S",
}
_CLITIC = re.compile(r"(?i)(?:n['’]t|['’][a-z]{1,2})\Z")
_MAX_CLITIC_LENGTH = 3
_ADDRESS = re.compile(r"://|^www\.|\w@\w")
_REPEATABLE_MARKS = ".!?-*"  # a run of one of these is one token
_MAX_KNOWN_LENGTH = 40


@dataclass(frozen=True)
class SentenceSplitter:
    """Splits at whitespace, and then separates each punctuation mark that these fields don't keep attached.

    The defaults are for training data that comes as raw text with spans.
    """

    chunking: Chunking = "unspaced"
    leading_marks: str = "#@"
    inner_marks: str = "&@_"  # besides periods and apostrophes, and any mark between digits
    trailing_marks: str = ""
    clitics: tuple[str, ...] = ("'s",)  # are separated

    @staticmethod
    def fit(token_counts: Mapping[str, int]) -> SentenceSplitter:
        """Keep a mark attached where the training tokens mostly have it attached, rather than on its own."""
        alone, leading, inner, trailing, attached_clitics = (Counter[str]() for _ in range(5))
        for token, count in token_counts.items():
            if _CLITIC.fullmatch(token):
                alone[_normalize_clitic(token)] += count
            elif all(map(_is_mark, token)):
                alone.update(dict.fromkeys(token, count))
            else:
                leading[token[0]] += count
                inner.update(dict.fromkeys(re.findall(r"(?<=[^\W\d])[\W_](?=[^\W\d])", token), count))
                trailing[token[-1]] += count
                if clitic := _CLITIC.search(token):
                    attached_clitics[_normalize_clitic(clitic[0])] += count

        def select_marks(counts: Counter[str], weight: int = 1) -> str:
            return "".join(sorted(mark for mark in counts if _is_mark(mark) and weight * counts[mark] > alone[mark]))

        return SentenceSplitter(
            chunking=_detect_chunking(token_counts),
            leading_marks=select_marks(leading),
            inner_marks=select_marks(inner, weight=3),  # most marks that stand alone were never inside a word
            trailing_marks=select_marks(trailing),
            clitics=tuple(sorted(name for name in alone if len(name) > 1 and alone[name] > attached_clitics[name])),
        )

    @staticmethod
    def from_dict(stored: JsonObject) -> SentenceSplitter:
        marks = (stored["leading_marks"], stored["inner_marks"], stored["trailing_marks"])
        return SentenceSplitter(stored["chunking"], *marks, tuple(stored["clitics"]))

    def to_dict(self) -> JsonObject:
        return {
            "chunking": self.chunking,
            "leading_marks": self.leading_marks,
            "inner_marks": self.inner_marks,
            "trailing_marks": self.trailing_marks,
            "clitics": list(self.clitics),
        }

    def split(self, text: str, is_known: Callable[[str], bool] = lambda token: False) -> list[Offsets]:
        """Return the offsets of the tokens of `text`. A token that `is_known`, such as `U.S.`, stays whole."""
        chunks = re.finditer(_CHUNK_PATTERNS[self.chunking], text)
        return [offsets for chunk in chunks for offsets in self._split_chunk(text, *chunk.span(), is_known)]

    def _split_chunk(self, text: str, start: int, end: int, is_known: Callable[[str], bool]) -> Iterator[Offsets]:
        suffixes = []
        while start < end:
            if end - start <= _MAX_KNOWN_LENGTH and is_known(text[start:end]):
                yield start, end
                break
            if _is_mark(text[start]) and text[start] not in self.leading_marks:
                length = _measure_run(text, range(start, end))
                yield start, start + length
                start += length
            elif length := self._measure_suffix(text, start, end):
                suffixes.append((end - length, end))
                end -= length
            else:
                yield from self._split_word(text[start:end], start)
                break
        yield from reversed(suffixes)

    def _measure_suffix(self, text: str, start: int, end: int) -> int:
        """Return the length of the mark or clitic to separate from the end of `text[start:end]`, or 0."""
        if _is_mark(text[end - 1]) and text[end - 1] not in self.trailing_marks:
            return _measure_run(text, range(end - 1, start - 1, -1))
        clitic = _CLITIC.search(text, max(start + 1, end - _MAX_CLITIC_LENGTH), end)
        return len(clitic[0]) if clitic and _normalize_clitic(clitic[0]) in self.clitics else 0

    def _split_word(self, word: str, offset: int) -> Iterator[Offsets]:
        start = 0
        for match in () if _ADDRESS.search(word) else re.finditer(r"(?<=\w)(\W)\1*(?=\w)", word):
            is_in_number = word[match.start() - 1].isdigit() and word[match.end()].isdigit()
            is_attached = is_in_number or match[0] in (".", "'", "’") or match[1] in self.inner_marks
            if _is_mark(match[1]) and not is_attached:
                yield offset + start, offset + match.start()
                yield offset + match.start(), offset + match.end()
                start = match.end()
        yield offset + start, offset + len(word)


def split_at_whitespace(text: str) -> list[Offsets]:
    """Return the offsets of the tokens of a `text` that is already tokenized."""
    return [match.span() for match in re.finditer(_CHUNK_PATTERNS["whitespace"], text)]


def split_characters(text: str, tokenizer: Tokenizer) -> list[tuple[str, Offsets]]:
    """Return each normalized character of `text`, with the offsets of the characters that it was composed from."""
    starts = [index for index, character in enumerate(text) if index == 0 or not _is_combining(character)]
    clusters = zip(starts, [*starts[1:], len(text)], strict=False)
    return [(token, (start, end)) for start, end in clusters for token in tokenizer.split(text[start:end])]


def _detect_chunking(token_counts: Mapping[str, int]) -> Chunking:
    def compute_single_fraction(counts: Mapping[str, int]) -> float:
        return sum(count for token, count in counts.items() if len(token) == 1) / (sum(counts.values()) or 1)

    if compute_single_fraction(token_counts) > 0.999:
        return "character"
    unspaced = {token: count for token, count in token_counts.items() if re.search(f"[{UNSPACED_SCRIPTS}]", token)}
    return "unspaced" if compute_single_fraction(unspaced) > 0.9 else "whitespace"


def _measure_run(text: str, indices: range) -> int:
    """Return the length of the token that the mark at `indices[0]` forms with those that follow it in `indices`."""
    mark = text[indices[0]]
    if mark not in _REPEATABLE_MARKS:
        return 1
    return next((length for length, index in enumerate(indices) if text[index] != mark), len(indices))


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] in "PS"


def _is_combining(character: str) -> bool:
    return unicodedata.category(character)[0] == "M" or "\u1160" <= character <= "\u11ff"  # Hangul vowels and finals


def _normalize_clitic(clitic: str) -> str:
    return clitic.lower().replace("’", "'")

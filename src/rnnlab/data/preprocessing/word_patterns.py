"""The regular expressions that split a text into words."""

import re
from collections.abc import Sequence
from typing import Literal

# `punctuation`: each punctuation mark is a token. `placeholders`: likewise, but one such as <unk> stays whole.
# `whitespace`: the text is already tokenized.
WordSplitting = Literal["punctuation", "placeholders", "whitespace"]

UNSPACED_SCRIPTS = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"

# Punctuation, emoji and scripts without word spacing are one token per character. Anything else is a letter.
_STANDALONE = rf"!-/:-@\[-^`{{-\xbf\u060c\u061f\u0964\u2010-\u303f{UNSPACED_SCRIPTS}\uff00-\uffef"
_FIRST_STANDALONE_ASTRAL = 0x1F000
_LAST_STANDALONE_ASTRAL = 0x3FFFF
_WHITESPACE = r"\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"  # JavaScript's \s differs
_PLACEHOLDER = "</?[A-Za-z_]+>"


def create_word_pattern(splitting: WordSplitting, line_breaks: bool) -> str:
    """Return the fastest pattern for Python's `re`."""
    letter = rf"[^\s{_STANDALONE}{chr(_FIRST_STANDALONE_ASTRAL)}-{chr(_LAST_STANDALONE_ASTRAL)}]"
    return _assemble_pattern(letter, r"\S", splitting, line_breaks)


def create_portable_word_pattern(splitting: WordSplitting, line_breaks: bool) -> str:
    """Return an equivalent pattern that also splits alike in JavaScript, with or without the `u` flag.

    Without that flag a character above U+FFFF is two code units, and can only be the upper bound of a range.
    """
    character = rf"(?:[\ud800-\udbff][\udc00-\udfff]|[^{_WHITESPACE}])"
    standalone_astral = rf"(?![\x00-{chr(_FIRST_STANDALONE_ASTRAL - 1)}])[\x00-{chr(_LAST_STANDALONE_ASTRAL)}]"
    letter = f"(?:(?![{_STANDALONE}]|{standalone_astral}){character})"
    return _assemble_pattern(letter, character, splitting, line_breaks)


def _assemble_pattern(letter: str, character: str, splitting: WordSplitting, line_breaks: bool) -> str:
    word = f"{letter}+(?:['’]{letter}+)*"
    alternatives = {
        "punctuation": [word, character],
        "placeholders": [word, _PLACEHOLDER, character],
        "whitespace": [f"{character}+"],
    }[splitting]
    return "|".join([*alternatives, r"\n"] if line_breaks else alternatives)


def is_pretokenized(texts: Sequence[str]) -> bool:
    """Return whether punctuation and placeholders in `texts` mostly stand between spaces, as in Penn Treebank."""
    text = " ".join(texts)
    separate_count = len(re.findall(rf"(?<!\S)(?:[,.;!?]|{_PLACEHOLDER})(?!\S)", text))
    attached_count = len(re.findall(r"\w[,.;!?](?!\S)", text))
    return separate_count > 2 * attached_count + len(text.split()) / 200

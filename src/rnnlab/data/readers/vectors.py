"""Pretrained word vectors: GloVe's text, word2vec's text or binary, and fastText's .vec, compressed or not."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from rnnlab.data.examples import FloatArray
from rnnlab.data.readers.files import open_binary
from rnnlab.errors import InputError
from rnnlab.utils.limits import MAX_LINE_LENGTH

MAX_VECTOR_SIZE = 10_000

_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\d+ (\d+)\s*")
_MAX_WORD_BYTES = 1000


def read_vectors(path: Path, words: Collection[str]) -> dict[str, FloatArray]:
    """Return the vectors of `words`. A word that the file lacks takes its first match in another letter case."""
    spellings = defaultdict(list)
    for word in words:
        spellings[word.lower()].append(word)
    vectors: dict[str, FloatArray] = {}
    try:
        with open_binary(path) as file, np.errstate(over="ignore"):
            for encoded_word, values in _iterate_entries(file, is_binary=".bin" in path.suffixes):
                name = encoded_word.decode("utf-8-sig", "replace")
                for word in spellings.get(name.lower(), ()):
                    if word == name or word not in vectors:
                        vectors[word] = np.array(values, np.float32)
        if not all(np.isfinite(vector).all() for vector in vectors.values()):
            raise ValueError("it holds NaN or infinity")
    except ValueError as error:
        raise InputError(
            f"Can't read vectors from {path} ({str(error)[:200]}). Give a GloVe or word2vec file, or fastText's .vec."
        ) from error
    if not vectors:
        raise InputError(f"{path} has a vector for none of the tokens. Check its language, and task.tokens.")
    return vectors


def _iterate_entries(file: IO[bytes], is_binary: bool) -> Iterator[tuple[bytes, FloatArray | list[bytes]]]:
    lines = _iterate_lines(file)
    first_line = next(lines, b"")
    header = _HEADER.fullmatch(first_line)
    size = int(header[1]) if header else len(first_line.split()) - 1
    if size < 1 or (is_binary and not header):
        raise ValueError("its first line is neither a header nor a vector")
    if size > MAX_VECTOR_SIZE:
        raise ValueError(f"its vectors have {size:,} numbers, and the limit is {MAX_VECTOR_SIZE:,}")
    if is_binary:
        while word := _read_binary_word(file):
            yield word, np.frombuffer(file.read(4 * size), "<f4", size)
        return
    for number, line in enumerate(lines if header else itertools.chain([first_line], lines), 2 if header else 1):
        if fields := line.split():
            if len(fields) <= size:
                raise ValueError(f"line {number} has fewer than {size} numbers")
            yield b" ".join(fields[:-size]), fields[-size:]


def _iterate_lines(file: IO[bytes]) -> Iterator[bytes]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH + 1), b""), 1):
        if len(line) > MAX_LINE_LENGTH:
            raise ValueError(f"line {number} is over {MAX_LINE_LENGTH:,} bytes long")
        yield line


def _read_binary_word(file: IO[bytes]) -> bytes:
    word = b"".join(itertools.islice(iter(lambda: file.read(1).strip(b" "), b""), _MAX_WORD_BYTES + 1))
    if len(word) > _MAX_WORD_BYTES:
        raise ValueError(f"a word is over {_MAX_WORD_BYTES:,} bytes long")
    return word.strip()

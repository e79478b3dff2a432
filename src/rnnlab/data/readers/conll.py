"""Sentences with a word on each line and blank lines between them: CoNLL columns, CoNLL-U and CoNLL-U Plus."""

import csv
import itertools
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from rnnlab.config.schema import FileConfig
from rnnlab.data.detection.formats import TABLE_SUFFIXES, read_first_lines
from rnnlab.data.detection.names import SENTENCE_ID_NAME, TARGET_NAMES, TOKEN_NAMES
from rnnlab.data.examples import Examples
from rnnlab.data.readers.decoding import iterate_lines
from rnnlab.data.readers.files import get_suffix, require_memory_for
from rnnlab.data.schema import FileFormat
from rnnlab.errors import InputError

_CONLLU_NAMES = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_COMMENT = re.compile(r"-DOCSTART-|# (?:[^=]*=|new(?:doc|par))")
_ENTITY_TAG = re.compile(r"O|[BIESMLU]-.+")
_COLUMNS_COMMENT = re.compile(r"#\s*global\.columns\s*=(.*)")
_NON_WORD_ID = re.compile(r"#|\d+[-.]\d")  # comments, multiword tokens and empty nodes

logger = logging.getLogger(__name__)


def may_be_conll(path: Path) -> bool:
    return get_suffix(path) not in TABLE_SUFFIXES - {".tsv", ".csv"}


def detect_conll(path: Path, encoding: str, options: FileConfig, known_tags: Collection[str] = ()) -> FileFormat | None:
    """Return the format of `path`, or None if its lines are whole sentences or pairs rather than words."""
    all_lines = [line.strip() for line in read_first_lines(path, encoding)]
    lines = [line for line in all_lines if line and not _COMMENT.match(line)]
    is_named_conll = get_suffix(path).startswith(".conll")
    if not lines:
        return FileFormat("conll", encoding, has_header=False) if is_named_conll else None
    separator = _detect_separator(lines, options)
    rows = [_split_line(line, separator) for line in lines]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    file_format = FileFormat(
        "conll", encoding, separator, has_header=False, names=_infer_names(rows, width, known_tags)
    )

    if declared := _COLUMNS_COMMENT.match(all_lines[0]):
        return FileFormat("conll", encoding, separator, names=tuple(declared[1].lower().split()))
    if any(len(cells) == len(_CONLLU_NAMES) and cells[0] == "1" for cells in rows):
        return FileFormat("conll", encoding, separator, names=_CONLLU_NAMES)
    header = [cell.lower() for cell in rows[0]]
    if options.header or (
        options.header is None and TOKEN_NAMES & set(header) and rows[0][-1] not in [cells[-1] for cells in rows[1:]]
    ):
        if any(map(SENTENCE_ID_NAME.fullmatch, header)):
            return None
        file_format = FileFormat(
            "conll", encoding, separator, names=tuple(header), first_line=all_lines.index(lines[0]) + 2
        )

    if is_named_conll:
        return file_format
    tags = [cells[0 if file_format.names[0] == "tag" else -1] for cells in rows]
    if known_tags:
        known_count = sum(len(cells) == width and tag in known_tags for cells, tag in zip(rows, tags, strict=True))
        return file_format if width > 1 and known_count > 0.9 * (len(rows) - 1) and tags[-1] in known_tags else None
    has_breaks = any(
        not after.strip(separator) and sum(map(bool, _split_line(before, separator))) == width  # a title is no word
        for before, after in itertools.pairwise(all_lines[:-1])
    )
    has_phrases = sum(" " in tag for tag in tags) > 0.2 * len(rows)
    has_repeated_tags = len(set(tags)) < len(rows) / 2
    return file_format if has_breaks and has_repeated_tags and not has_phrases and not options.id else None


def detect_unlabelled_conll(path: Path, encoding: str, options: FileConfig, max_width: int) -> FileFormat | None:
    """Return the format of `path` if it has a word on each line, in up to `max_width` columns, and blank lines."""
    lines = [line.strip() for line in read_first_lines(path, encoding) if not _COMMENT.match(line)]
    words = [line for line in lines if line]
    sentence_count = sum(is_filled for is_filled, _ in itertools.groupby(map(bool, lines)))
    if not 2 <= sentence_count <= len(words) / 2:
        return None
    separator = _detect_separator(words, options)
    rows = [_split_line(line, separator) for line in words]
    width = len(rows[0])
    has_annotations = width <= max_width and len({cells[-1] for cells in rows}) <= len(rows) / 2
    if any(len(cells) != width for cells in rows) or not (width == 1 or has_annotations):
        return None
    return FileFormat("conll", encoding, separator, has_header=False, names=_infer_names(rows, width, ()))


def read_conll(path: Path, file_format: FileFormat, options: FileConfig, need_tags: bool = True) -> Examples:
    """Return each sentence's words, and its tags, joined by spaces."""
    names = file_format.names
    if not names:
        raise InputError(f"{path} is empty: it has no sentences.")
    if options.group and need_tags:
        raise InputError(f"task.group names a column of a table, and {path} is a CoNLL file. Remove the key.")
    word_index = _find_column("task.input", options.input, names, TOKEN_NAMES, 0)
    tag_index = word_index
    if need_tags:
        tag_index = _find_column("task.target", options.target, names, TARGET_NAMES | {"upos"}, len(names) - 1)
        if word_index == tag_index:
            raise InputError(f"{path} has words and no tags. Put each word's tag after it, on its line.")
    description = "CoNLL-U" if names == _CONLLU_NAMES else "CoNLL"
    logger.info(
        f"Read {path.name} as {description}: task.input={word_index + 1}" + f" task.target={tag_index + 1}" * need_tags
    )

    require_memory_for(path, path.stat().st_size)
    texts, tags, lines = [], [], []
    for sentence in _iterate_sentences(path, file_format):
        for line, cells in sentence:
            if len(cells) != len(names) or not (cells[word_index] and cells[tag_index]):
                raise InputError(f"{path}, line {line}: expected {len(names)} filled columns, as on the other lines.")
        texts.append(" ".join("_".join(cells[word_index].split()) for _, cells in sentence))
        tags.append(" ".join("_".join(cells[tag_index].split()) for _, cells in sentence))
        lines.append(sentence[0][0])
    if not texts:
        raise InputError(f"{path} is empty: it has no sentences.")
    return Examples(texts, tags, lines)


def _infer_names(rows: list[list[str]], width: int, known_tags: Collection[str]) -> tuple[str, ...]:
    """Name the first columns if they are not the word: a token's number and its word, or a tag and its word."""
    firsts = [cells[0] for cells in rows if len(cells) == width and cells[0] != "#"]
    lasts = [cells[-1] for cells in rows if len(cells) == width]
    if width > 2 and all(first.isascii() and first.isdecimal() and len(first) < 9 for first in firsts):
        numbers = list(map(int, firsts))
        if len(numbers) > 1 and all(after == before + 1 or after <= 1 for before, after in itertools.pairwise(numbers)):
            return ("id", "form", *[""] * (width - 2))

    def are_tags(cells: list[str]) -> bool:
        return all(cell in known_tags or _ENTITY_TAG.fullmatch(cell) for cell in cells)

    return ("tag", "word") if width == 2 and are_tags(firsts) and not are_tags(lasts) else ("",) * width


def _detect_separator(lines: list[str], options: FileConfig) -> str | None:
    """Return the character between the columns, or None for any whitespace."""
    if options.sep:
        return {"tab": "\t", "\\t": "\t", " ": None, "space": None}.get(options.sep, options.sep)
    for separator in "\t ,;|":
        if sum(separator in line for line in lines) > 0.9 * len(lines):
            return None if separator in "\t " else separator
    return None


def _split_line(line: str, separator: str | None, width: int | None = None) -> list[str]:
    if separator is None:
        return [cell.strip() for cell in line.split("\t")] if "\t" in line else line.split()
    cells = line.split(separator)
    if len(separator) == 1 and line.count('"') >= 2:
        cells = next(csv.reader([line], delimiter=separator))
    if width and len(cells) > width:  # the word is, or holds, the separator
        cells = line.rsplit(separator, width - 1)
    return [cell.strip() for cell in cells]


def _iterate_sentences(path: Path, file_format: FileFormat) -> Iterator[list[tuple[int, list[str]]]]:
    assert file_format.encoding is not None
    separator = file_format.separator
    lines = enumerate(map(str.strip, iterate_lines(path, file_format.encoding)), 1)
    body = itertools.islice(lines, file_format.first_line - 1, None)
    for is_blank, group in itertools.groupby(body, key=lambda item: not item[1].strip(separator)):
        if is_blank:
            continue
        texts = [(line, text) for line, text in group if not _COMMENT.match(text)]
        if file_format.names[0] == "id":
            texts = [(line, text) for line, text in texts if not _NON_WORD_ID.match(text)]
        if texts:
            yield [(line, _split_line(text, separator, len(file_format.names))) for line, text in texts]


def _find_column(key: str, value: str | None, names: tuple[str, ...], customary: Collection[str], default: int) -> int:
    if value is None:
        return next((index for index, name in enumerate(names) if name in customary), default)
    if value.lower() in names:
        return names.index(value.lower())
    if not (value.isdecimal() and 1 <= float(value) <= len(names)):
        listed = f", or one of {', '.join(names)}" if any(names) else ""
        raise InputError(f"{key}={value}: give a column's number, from 1 to {len(names)}{listed}.")
    return int(value) - 1

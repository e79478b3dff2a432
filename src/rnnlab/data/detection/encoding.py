"""Detecting a text file's encoding."""

import codecs
from pathlib import Path

import chardetng_py

from rnnlab.data.readers.files import open_binary
from rnnlab.errors import InputError

_SAMPLE_BYTES = 32_000_000
_DETECTOR_BYTES = 100_000
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# The detector uses the web's names, which stand for supersets of Python's codecs with those names.
_SUPERSETS = {"gbk": "gb18030", "shift_jis": "cp932", "euc-kr": "cp949", "big5": "big5hkscs", "windows-874": "cp874"}


def detect_encoding(path: Path, given: str | None = None, stored: str | None = None) -> str:
    """Return the encoding `given` by the user, or else that of `path`, preferring the training file's (`stored`)."""
    if given:
        return _normalize_name(given)
    with open_binary(path) as file:
        sample = file.read(_SAMPLE_BYTES)
    for mark, name in _BYTE_ORDER_MARKS:
        if sample.startswith(mark):
            return name
    for name in ("utf-16-le", "utf-16-be"):
        if "\n".encode(name) in sample and _is_unmarked_utf16(sample[:4096], name):
            return name
    if _can_decode(sample, "utf-8"):
        return "utf-8"

    lines = [line for line in sample.splitlines() if not line.isascii()]
    # Legacy text is rarely valid UTF-8 by chance. The reader refuses the other lines, by number.
    if sum(_can_decode(line + b"\n", "utf-8") for line in lines[:2000]) >= 0.2 * len(lines[:2000]):
        return "utf-8"
    if stored and not stored.startswith("utf") and _can_decode(sample, stored):
        return stored
    name = chardetng_py.detect(b"\n".join(lines)[:_DETECTOR_BYTES].rpartition(b"\n")[0] or lines[0] + b"\n")
    return _normalize_name(_SUPERSETS.get(name.lower(), name))


def _normalize_name(name: str) -> str:
    try:
        "".encode(name)  # refuses codecs that are not text encodings
        return codecs.lookup(name).name.replace("ascii", "utf-8")
    except (LookupError, ValueError) as error:
        raise InputError(f"Unknown task.encoding '{name}'. Use a name such as utf-8, cp1252 or gb18030.") from error


def _can_decode(data: bytes, encoding: str) -> bool:
    """Return whether `data` is valid in `encoding`; it may end within a character."""
    try:
        codecs.getincrementaldecoder(encoding)().decode(data)
    except (UnicodeError, LookupError):
        return False
    return True


def _is_unmarked_utf16(data: bytes, encoding: str) -> bool:
    """Return whether the zero bytes of `data` lie where the high bytes of `encoding` do."""
    if 2 * data.count(0) < data.count(b"\n") and _can_decode(data, "utf-8"):  # a stray zero byte at a line's end
        return False
    high_offset = 1 if encoding.endswith("le") else 0
    return data[high_offset::2].count(0) > 4 * data[1 - high_offset :: 2].count(0)

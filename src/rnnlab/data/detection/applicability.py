"""Refusing a file key that none of the given files has a use for."""

from collections.abc import Collection
from pathlib import Path

from rnnlab.config.overrides import format_override_value
from rnnlab.config.schema import FileConfig
from rnnlab.data.detection.formats import JSON_SUFFIXES
from rnnlab.data.readers.arrays import ARRAY_SUFFIXES
from rnnlab.data.readers.files import get_suffix, is_archive, list_files
from rnnlab.data.readers.spreadsheets import SPREADSHEET_SUFFIXES
from rnnlab.errors import InputError

_COLUMN_KEYS = ("input", "target", "id")
_TEXT_TABLE_KEYS = (*_COLUMN_KEYS, "header", "sep", "encoding")
_CHECKED_KEYS = (*_TEXT_TABLE_KEYS, "sheet")
_KEYS_BY_SUFFIX = {
    ".parquet": _COLUMN_KEYS,
    ".ts": ("encoding",),
    **dict.fromkeys(ARRAY_SUFFIXES, ("input", "target")),
    **dict.fromkeys(JSON_SUFFIXES, (*_COLUMN_KEYS, "encoding")),
    **dict.fromkeys(SPREADSHEET_SUFFIXES, (*_COLUMN_KEYS, "header", "sheet")),
}


def require_applicable_keys(paths: Collection[Path], options: FileConfig) -> None:
    """Raise an `InputError` if `options` sets a key that applies to the format of none of `paths`."""
    for key in _CHECKED_KEYS:
        value = getattr(options, key)
        if value is not None and paths and not any(key in _get_applicable_keys(path) for path in paths):
            names = ", ".join(path.name for path in paths)
            raise InputError(
                f"task.{key}={format_override_value(value)} has no effect on the format of {names}. Remove it."
            )


def _get_applicable_keys(path: Path) -> tuple[str, ...]:
    if path.is_dir():
        has_tables = any(get_suffix(file) in (".csv", ".tsv") for file in list_files(path))
        return ("input", "header", "sep", "encoding") if has_tables else ("encoding",)
    return _CHECKED_KEYS if is_archive(path) else _KEYS_BY_SUFFIX.get(get_suffix(path), _TEXT_TABLE_KEYS)

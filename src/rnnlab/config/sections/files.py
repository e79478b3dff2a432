"""The `task.` keys that say how to read a file."""

from dataclasses import dataclass
from typing import Literal

from rnnlab.config.keys import key
from rnnlab.config.scopes import for_kinds, only_if

# Named data that is generated or has a fixed format.
_FIXED_SOURCES = ("counting", "adding", "copy", "parity", "letter-swap", "hello", "mnist", "fashion-mnist")

READS_FILE = only_if(
    "the task reads a file",
    lambda config: config.task.used_source not in _FIXED_SOURCES or config.task.val_path or config.task.test_path,
)
_READS_DATES = for_kinds("forecast", "classify", "regress", "tag")
READS_TABLE = (READS_FILE, for_kinds("classify", "regress", "tag", "transduce", "forecast"))


@dataclass(frozen=True)
class FileConfig:
    """How to read a user's file. A key that is null is detected from the file."""

    input: str | None = key(
        None, "The input column: a name, or a number from 1. Several, with commas, are joined.", READS_FILE
    )
    target: str | None = key(None, "The target column. A forecast takes several, with commas.", *READS_TABLE)
    header: bool | None = key(None, "Whether the table starts with its column names.", READS_FILE)
    sep: str | None = key(None, "The column separator; `tab` for a tab.", READS_FILE)
    encoding: str | None = key(None, "The file's encoding, such as `utf-8` or `gb18030`.", READS_FILE)
    date: str | None = key(
        None,
        "The column of dates or steps; `none` takes the rows in file order.",
        _READS_DATES,
    )
    day_first: bool | None = key(None, "Whether 01/02/2024 is the first of February.", _READS_DATES)
    date_format: str | None = key(None, "The dates' strptime format, such as `%y-%m-%d`.", _READS_DATES)
    decimal: Literal["point", "comma"] | None = key(None, "The decimal separator in numbers.", *READS_TABLE)
    id: str | None = key(
        None,
        "The columns, with commas, that identify a series, a numeric sequence or a tagged sentence in a long table.",
        READS_FILE,
        for_kinds("classify", "regress", "tag", "forecast"),
    )
    group: str | None = key(
        None,
        "Rows with equal values in this column stay in one split.",
        READS_FILE,
        for_kinds("classify", "regress", "tag", "transduce"),
    )
    sheet: str | None = key(None, "The spreadsheet's sheet, by name.", READS_FILE)
    na_values: str | None = key(
        None, "Values, with commas, that mean missing; `none` keeps a code such as -9999 as a number.", *READS_TABLE
    )
    multilabel: bool | None = key(None, "Whether an input can have several labels.", READS_FILE, for_kinds("classify"))

"""What detection finds in the training file. Checkpoints store it, so that later files are read alike."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Literal, TypeVar

from rnnlab.utils.typing import JsonObject

FormatKind = Literal[
    "delimited",
    "whitespace",
    "label_prefix",
    "fasttext",
    "lines",
    "conll",
    "json",
    "jsonl",
    "parquet",
    "sheet",
    "frame",
]
DecimalSeparator = Literal["point", "comma"]
# How the input columns form an example's input.
InputLayout = Literal["text", "token_rows", "conll", "wide", "lists", "long", "audio_paths", "files"]
# How the target columns form an example's target.
TargetLayout = Literal["value", "label_list", "one_hot", "spans", "vector", "per_step"]


@dataclass(frozen=True)
class FileFormat:
    """Everything that a reader needs to turn a file into columns."""

    kind: FormatKind
    encoding: str | None = None
    separator: str | None = None
    quoted: bool = False  # whether a cell may be enclosed in quotes
    sheet: str | None = None
    has_header: bool = True
    names: tuple[str, ...] = ()  # empty where a column has no name
    first_line: int = 1  # the first line that may hold data

    @property
    def is_typed(self) -> bool:
        """Whether the cells have types; those of a text file are all strings."""
        return self.kind in ("json", "jsonl", "parquet", "sheet", "frame")

    def to_dict(self) -> JsonObject:
        return asdict(self)

    @staticmethod
    def from_dict(stored: JsonObject) -> "FileFormat":
        return _create_from_dict(FileFormat, stored)


@dataclass(frozen=True)
class DataSchema:
    """The role of each column that training read. Without a header, a column's name is its number from 1."""

    inputs: tuple[str, ...]
    targets: tuple[str, ...]
    column_count: int
    has_header: bool = True
    format: FileFormat | None = None
    input_layout: InputLayout = "text"
    target_layout: TargetLayout = "value"
    ids: tuple[str, ...] = ()  # identify a sequence or sentence in a long table
    time: str | None = None  # orders the steps of a sequence in a long table
    channel_count: int = 1  # `inputs` of a wide table holds this many channels, one after another
    label_separator: str | None = None
    multilabel: bool = False
    has_string_labels: bool = False  # whether a typed source stated that the labels are strings

    @property
    def names(self) -> tuple[str, ...]:
        """The names that a header of a later file is expected to hold."""
        return (*self.ids, *self.inputs, *self.targets) if self.has_header else ()

    @cached_property
    def positions(self) -> dict[str, int]:
        """The index of each column in the training table, where that is known."""
        if not self.has_header:
            return {str(index + 1): index for index in range(self.column_count)}
        return {name.strip(): index for index, name in enumerate(self.format.names if self.format else ())}

    @property
    def is_tokenized(self) -> bool:
        """Whether the file gives each token its own row."""
        return self.input_layout in ("conll", "token_rows")

    def to_dict(self) -> JsonObject:
        return asdict(self)

    @staticmethod
    def from_dict(stored: JsonObject) -> "DataSchema":
        """Read the result of `to_dict`, or the `layout` of a format 1 checkpoint."""
        if "width" in stored:
            inputs = tuple(stored["inputs"])
            has_header = not all(name.isdecimal() for name in (*inputs, stored["target"]))
            return DataSchema(inputs, (stored["target"],), stored["width"], has_header)
        file_format = stored["format"] and FileFormat.from_dict(stored["format"])
        return _create_from_dict(DataSchema, {**stored, "format": file_format})


# For inputs that came from no table, and for a model whose checkpoint stores no schema.
EMPTY_SCHEMA = DataSchema((), (), 0)

_Stored = TypeVar("_Stored", FileFormat, DataSchema)


def _create_from_dict(cls: type[_Stored], stored: JsonObject) -> _Stored:
    names = [field.name for field in fields(cls) if field.name in stored]
    values: JsonObject = {
        name: tuple(stored[name]) if isinstance(stored[name], list) else stored[name] for name in names
    }
    return cls(**values)

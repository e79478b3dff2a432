"""Files that are one input each, and a directory of them for each class."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from rnnlab.config.schema import FileConfig
from rnnlab.data.column import Column
from rnnlab.data.detection.encoding import detect_encoding
from rnnlab.data.detection.formats import TABLE_SUFFIXES
from rnnlab.data.detection.names import TIME_NAME
from rnnlab.data.detection.selection import get_names
from rnnlab.data.examples import Examples, FloatArray, Input
from rnnlab.data.readers.arrays import read_sequence
from rnnlab.data.readers.audio import AUDIO_SUFFIXES, read_audio
from rnnlab.data.readers.decoding import read_text
from rnnlab.data.readers.files import get_suffix, list_files, require_memory_for
from rnnlab.data.readers.images import IMAGE_SUFFIXES, read_image
from rnnlab.data.readers.table_targets import normalize_label
from rnnlab.data.readers.tables import read_table
from rnnlab.data.schema import DataSchema
from rnnlab.data.table import Table
from rnnlab.errors import InputError
from rnnlab.utils.formatting import list_items
from rnnlab.utils.limits import MAX_LINE_LENGTH

_FILE_TYPES = {
    **dict.fromkeys(IMAGE_SUFFIXES, "images"),
    **dict.fromkeys(AUDIO_SUFFIXES, "audio"),
    **dict.fromkeys((".npy", ".csv", ".tsv"), "numeric sequences"),
}

logger = logging.getLogger(__name__)


def get_file_type(path: Path) -> str:
    return _FILE_TYPES.get(get_suffix(path), "texts")


def select_input_files(directory: Path, files: list[Path]) -> list[Path]:
    """Return those of `files` that have the most frequent type, and report all others below `directory`."""
    file_type = Counter(map(get_file_type, files)).most_common(1)[0][0] if files else None
    selected = [file for file in files if get_file_type(file) == file_type]
    if skipped := sorted(set(list_files(directory)) - set(selected)):
        logger.warning(
            f"Skipped {len(skipped):,} file(s) that belong to no class or are of another type, such as "
            f"{skipped[0].relative_to(directory)}."
        )
    return selected


def read_class_directories(
    directory: Path, options: FileConfig, stored: DataSchema | None
) -> tuple[Examples, DataSchema]:
    """Return each file in a subdirectory of `directory`, labeled with that subdirectory's name; and their schema."""
    if options.group:
        raise InputError(f"task.group names a column, and {directory.name} is a directory. List its files in a table.")
    files = [file for file in list_files(directory) if file.parent != directory]
    if not files:
        if tables := [file.name for file in list_files(directory) if get_suffix(file) in TABLE_SUFFIXES]:
            raise InputError(
                f"{directory.name} holds the tables {list_items(tables, 5)}. Name one with task.path=, and any others "
                "with task.val_path= and task.test_path=; extract an archive first."
            )
        raise InputError(f"{directory.name} has no directories of examples. Make one for each class, or give a table.")
    files = select_input_files(directory, files)
    file_type = get_file_type(files[0])
    if file_type != "images":  # each image is shrunk as it is read
        require_memory_for(directory, sum(file.stat().st_size for file in files))
    schema = DataSchema((), (), 0, input_layout="files" if file_type == "numeric sequences" else "text")
    if schema.input_layout == "files" and get_suffix(files[0]) != ".npy":
        names = stored.inputs if stored and stored.inputs else get_names(_get_features(read_table(files[0], options)))
        schema = replace(schema, inputs=names)
        options = replace(options, input=options.input or ",".join(names))
        logger.info(f"Each row is a step, with task.input={options.input}")
    inputs = [read_input_file(file, options) for file in files]
    rows = [row for row, item in enumerate(inputs) if len(item)]
    if not rows:
        raise InputError(f"{directory.name} is empty: none of its files has contents.")
    if len(rows) < len(files):
        logger.warning(f"Skipped {len(files) - len(rows):,} empty file(s).")
    logger.info(f"Read {directory.name} as a directory for each class, of {file_type}.")
    labels = [normalize_label(file.relative_to(directory).parts[0]) for file in files]
    file_names = [file.relative_to(directory).as_posix() for file in files]
    return Examples(inputs, labels, file_names=file_names).take(rows), schema


def read_input_file(path: Path, options: FileConfig) -> Input:
    """Return the image, recording, numeric sequence or text in `path`."""
    file_type = get_file_type(path)
    if file_type == "images":
        return read_image(path)
    if file_type == "audio":
        return read_audio(path)
    if file_type == "numeric sequences":
        return read_sequence(path) if get_suffix(path) == ".npy" else _read_table_as_sequence(path, options)
    text = read_text(path, detect_encoding(path, options.encoding)).strip()
    if len(text) > MAX_LINE_LENGTH:
        raise InputError(f"{path} is over {MAX_LINE_LENGTH:,} characters long. Split or shorten it.")
    return text


def _read_table_as_sequence(path: Path, options: FileConfig) -> FloatArray:
    table = read_table(path, options)
    columns = _get_features(table)
    return np.stack([table.get_numbers(column) for column in columns], 1).astype(np.float32)


def _get_features(table: Table) -> list[Column]:
    """Return the columns of `task.input`, or else the numeric ones that are neither time nor the rows' numbers."""
    if table.options.input:
        return table.require_columns("task.input", table.options.input)
    numeric = [column for column in table.columns if column.type == "number" and not column.is_row_counter]
    features = [column for column in numeric if not TIME_NAME.fullmatch(column.name)]
    if not features:
        raise InputError(f"{table.source} has no column of numbers. Give one table with a column of labels instead.")
    return features

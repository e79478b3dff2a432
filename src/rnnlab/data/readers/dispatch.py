"""Choosing the reader for a user's file, directory, archive or DataFrame."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from rnnlab.config.schema import FileConfig
from rnnlab.data.detection.dialect import TOUTIAO_SEPARATOR, detect_dialect, is_fasttext, is_majority
from rnnlab.data.detection.encoding import detect_encoding
from rnnlab.data.detection.formats import TABLE_SUFFIXES, is_json, read_first_lines
from rnnlab.data.examples import Examples, Record
from rnnlab.data.readers.arrays import ARRAY_SUFFIXES, is_single_sequence, read_arrays
from rnnlab.data.readers.conll import detect_conll, detect_unlabelled_conll, may_be_conll, read_conll
from rnnlab.data.readers.decoding import iterate_lines, read_text
from rnnlab.data.readers.directories import get_file_type, read_class_directories, read_input_file, select_input_files
from rnnlab.data.readers.files import extract_if_archive, get_suffix, list_files
from rnnlab.data.readers.source import DataSource
from rnnlab.data.readers.table_examples import create_examples, create_records, resolve_schema
from rnnlab.data.readers.tables import iterate_table_batches, read_table
from rnnlab.data.readers.ucr import read_ts
from rnnlab.data.schema import EMPTY_SCHEMA, DataSchema, FileFormat
from rnnlab.data.tokenized_text import TokenizedText
from rnnlab.errors import InputError

_NUMERIC_KINDS = ("classify", "regress", "tag")
_SAMPLE_LINES = 200


def read_examples(
    source: DataSource, kind: str, options: FileConfig, stored: DataSchema | None = None
) -> tuple[Examples, DataSchema]:
    """Return the examples in `source` for a task of `kind`, and their schema: detected, unless one was `stored`."""
    if not isinstance(source, Path):
        return _read_table_examples(source, kind, options, stored)
    with extract_if_archive(source) as path:
        if path.is_dir():
            if kind != "classify":
                raise InputError(f"{source} is a directory, which can give only classes. Give a table.")
            return read_class_directories(path, options, stored)
        if kind in _NUMERIC_KINDS and (examples := _read_numeric_file(path, kind, options)) is not None:
            return examples, replace(
                EMPTY_SCHEMA, multilabel=kind == "classify" and isinstance(examples.targets[0], tuple)
            )
        if kind == "tag" and (conll_format := _detect_conll(path, options, stored)):
            examples = read_conll(path, conll_format, _add_conll_columns(options, stored))
            columns = [(name,) if name else () for name in (options.input, options.target)]
            return examples, DataSchema(columns[0], columns[1], 0, False, conll_format, input_layout="conll")
        return _read_table_examples(path, kind, options, stored)


def read_corpus(source: DataSource, options: FileConfig, stored: DataSchema | None) -> tuple[str, DataSchema]:
    """Return the text of a file, of all the files in a directory, or of a table's column; and its schema."""
    if not isinstance(source, Path):
        return _read_table_corpus(source, options, stored)
    with extract_if_archive(source) as path:
        if path.is_file() and (options.input or get_suffix(path) in TABLE_SUFFIXES):
            return _read_table_corpus(path, options, stored)
        files = list_files(path) if path.is_dir() else [path]
        return "\n".join(read_text(file, detect_encoding(file, options.encoding)) for file in files), EMPTY_SCHEMA


def read_records(
    source: DataSource,
    kind: str,
    options: FileConfig,
    schema: DataSchema,
    known_tags: Collection[str] = (),
    reads_words: bool = False,
) -> Iterator[Record]:
    """Yield the inputs in `source` for a model that was trained with `schema`, each with the columns beside it."""
    if not isinstance(source, Path):
        yield from _read_table_records(source, kind, options, schema)
        return
    with extract_if_archive(source) as path:
        if path.is_dir() or _is_one_input(path, schema):
            if schema.input_layout == "files" and schema.inputs:
                options = replace(options, input=options.input or ",".join(schema.inputs))
            for file in select_input_files(path, list_files(path)) if path.is_dir() else [path]:
                name = source / file.relative_to(path) if path.is_dir() else source
                yield Record(read_input_file(file, options), {"file": str(name)})
        elif (examples := _read_numeric_file(path, None, options)) is not None:
            yield from (Record(array, {"sample": row}) for row, array in enumerate(examples.inputs))
        elif kind == "tag" and (conll_format := _detect_conll(path, options, schema, known_tags, reads_words)):
            conll_options = _add_conll_columns(options, schema) if len(conll_format.names) > 1 else options
            examples = read_conll(path, conll_format, conll_options, need_tags=False)
            yield from (Record(TokenizedText(text), {"text": text}) for text in examples.texts)
        elif _is_table(path, kind, options, schema):
            yield from _read_table_records(path, kind, options, schema)
        else:
            for line in iterate_lines(path, _get_encoding(path, options, schema)):
                yield Record(line if kind == "language" else line.strip(), {"text": line})


def _get_encoding(path: Path, options: FileConfig, schema: DataSchema | None) -> str:
    return detect_encoding(path, options.encoding, schema.format.encoding if schema and schema.format else None)


def _read_table_examples(
    source: DataSource, kind: str, options: FileConfig, stored: DataSchema | None
) -> tuple[Examples, DataSchema]:
    schema = stored or EMPTY_SCHEMA
    return create_examples(read_table(source, options, schema.names, schema.format), kind, stored)


def _read_table_corpus(source: DataSource, options: FileConfig, stored: DataSchema | None) -> tuple[str, DataSchema]:
    table = read_table(source, options, (stored or EMPTY_SCHEMA).names)
    schema = resolve_schema(table, "language", stored, need_targets=False)
    return "\n".join(str(record.input) for record in create_records(table, schema)), schema


def _read_table_records(source: DataSource, kind: str, options: FileConfig, stored: DataSchema) -> Iterator[Record]:
    if stored.input_layout in ("long", "token_rows"):  # a sequence's rows may be anywhere in the table
        tables = iter([read_table(source, options, stored.names, stored.format)])
    else:
        tables = iterate_table_batches(source, options, stored.names, stored.format)
    schema = None
    for table in tables:
        schema = schema or resolve_schema(table, kind, stored, need_targets=False)
        yield from create_records(table, schema)


def _read_numeric_file(path: Path, kind: str | None, options: FileConfig) -> Examples | None:
    if get_suffix(path) == ".ts":
        if options.group or kind == "tag":
            raise InputError(f"{path} has one target for each sequence, and no groups. Give a long table or an .npz.")
        return read_ts(path, detect_encoding(path, options.encoding), kind)
    return read_arrays(path, kind, options) if path.suffix.lower() in ARRAY_SUFFIXES else None


def _detect_conll(
    path: Path,
    options: FileConfig,
    schema: DataSchema | None,
    known_tags: Collection[str] = (),
    may_lack_tags: bool = False,
) -> FileFormat | None:
    if not may_be_conll(path) or (schema and schema.input_layout in ("long", "lists")):
        return None
    encoding = _get_encoding(path, options, schema)
    file_format = detect_conll(path, encoding, options, known_tags)
    if file_format or not may_lack_tags:
        return file_format
    max_width = len(schema.format.names) if schema and schema.format and schema.input_layout == "conll" else 1
    return detect_unlabelled_conll(path, encoding, options, max_width)


def _add_conll_columns(options: FileConfig, schema: DataSchema | None) -> FileConfig:
    """CoNLL has no header, so a later file has its words and tags where the user said that the first had."""
    if schema is None or schema.input_layout != "conll":
        return options
    return replace(
        options,
        input=options.input or next(iter(schema.inputs), None),
        target=options.target or next(iter(schema.targets), None),
    )


def _is_one_input(path: Path, schema: DataSchema) -> bool:
    file_type = get_file_type(path)
    if file_type == "numeric sequences":
        return schema.input_layout == "files" or is_single_sequence(path)
    return file_type != "texts"


def _is_table(path: Path, kind: str, options: FileConfig, schema: DataSchema) -> bool:
    """Return whether a file to predict for is a table, rather than a text on each line."""
    if get_suffix(path) in TABLE_SUFFIXES or options.input:
        return True
    if kind == "language":
        return False
    encoding = _get_encoding(path, options, schema)
    if options.sep or schema.input_layout in ("wide", "lists", "long", "audio_paths") or is_json(path, encoding):
        return True
    lines = [line for line in read_first_lines(path, encoding)[:_SAMPLE_LINES] if line.strip()]
    if is_fasttext(lines) or any(is_majority(mark in line for line in lines) for mark in ("\t", TOUTIAO_SEPARATOR)):
        return True
    if lines and schema.format and schema.format.kind == "label_prefix":
        return detect_dialect(path, encoding, lines, options).kind == "label_prefix"
    header = lines[0].casefold().replace('"', "").strip() if lines else ""
    names = {name.casefold() for name in schema.inputs} if schema.has_header else set()
    return any(separator in header and not names.isdisjoint(header.split(separator)) for separator in ",;|")

"""Detecting which columns of the training table are the input, and which the target."""

import re
from dataclasses import replace
from statistics import fmean

from rnnlab.data.column import Column
from rnnlab.data.detection.dialect import TOUTIAO_SEPARATOR, is_majority
from rnnlab.data.detection.labels import detect_label_separator, is_list_literal, split_labels
from rnnlab.data.detection.names import (
    ID_NAME,
    INPUT_NAMES,
    NUMERIC_TARGET_NAMES,
    SENTENCE_ID_NAME,
    SPAN_NAMES,
    TARGET_NAMES,
    TOKEN_NAMES,
)
from rnnlab.data.detection.selection import filter_with_fallback, get_names, has_name, require_one
from rnnlab.data.detection.sequences import (
    detect_long_columns,
    detect_sequence_id,
    detect_wide_columns,
    holds_number_lists,
)
from rnnlab.data.readers.audio import AUDIO_SUFFIXES
from rnnlab.data.schema import DataSchema, TargetLayout
from rnnlab.data.table import Table
from rnnlab.errors import InputError

_TARGET_NOUNS = {"classify": "the label", "regress": "the number", "tag": "the tags", "transduce": "the answer"}
_HASH = re.compile(r"[0-9a-f-]{16,}", re.IGNORECASE)
_MIN_FILLED_FRACTION = 0.1
_MIN_ONE_HOT_COLUMNS = 3


def detect_schema(table: Table, kind: str, need_targets: bool = True) -> DataSchema:
    """Return the roles of the columns of `table` for a task of `kind`; `table.options` holds the user's choices."""
    options = table.options
    inputs = table.require_columns("task.input", options.input) if options.input else []
    targets = table.require_columns("task.target", options.target) if options.target and need_targets else []
    ids = table.require_columns("task.id", options.id) if options.id else []
    groups = table.require_columns("task.group", options.group) if options.group and need_targets else []
    if set(inputs) & set(targets):
        raise InputError(f"task.input and task.target name the same column. {table.describe_columns()}")
    if table.format.separator == TOUTIAO_SEPARATOR and len(table.columns) == 5 and not table.has_header:
        inputs = inputs or [table.columns[3]]  # the publisher's layout: id, code, label, title, keywords
        targets = targets or [table.columns[2]]

    taken = {*inputs, *targets, *ids, *groups}
    candidates = [column for column in _get_candidate_columns(table) if column not in taken]
    schema = DataSchema(get_names(inputs), get_names(targets), len(table.columns), table.has_header, table.format)
    schema = _detect_input(table, replace(schema, ids=get_names(ids)), kind, inputs, candidates, need_targets)
    if not need_targets:
        return replace(schema, targets=())
    if not schema.targets:
        used = {*schema.inputs, *schema.ids, schema.time}
        targets = _choose_targets(table, kind, [column for column in candidates if column.name not in used])
        schema = replace(schema, targets=get_names(targets))
    return detect_target_layout(table, schema, kind)


def is_text(column: Column) -> bool:
    """Return whether `column` can be read as text: it holds no numbers, dates or identifiers, or is named as text."""
    if column.name.casefold() in INPUT_NAMES:
        return True
    return column.type in ("text", "list") and not _holds_identifiers(column)


def detect_target_layout(table: Table, schema: DataSchema, kind: str) -> DataSchema:
    """Return `schema` with the layout that its target columns have in `table`."""
    columns = table.get_columns(schema.targets)
    column = columns[0]
    if len(columns) > 1 and kind not in ("classify", "regress"):
        raise InputError(f"task.target names {len(columns)} columns, and task={kind} takes one.")
    if kind == "tag" and _holds_spans(column):
        return replace(schema, target_layout="spans")
    if kind == "regress" and schema.target_layout != "per_step":
        return replace(schema, target_layout="vector" if len(columns) > 1 or holds_number_lists(column) else "value")
    if kind != "classify":
        return schema

    multilabel = table.options.multilabel
    if len(columns) > 1:
        if invalid := [column.name for column in columns if not _is_binary(column)]:
            raise InputError(
                f"task.target names several columns, so each must hold 0 or 1 for its label, and {invalid[0]} doesn't."
            )
        return replace(schema, target_layout="one_hot", multilabel=multilabel is not False)
    if multilabel is False:
        return replace(schema, target_layout="value", multilabel=False)
    if column.type == "list" or is_majority(map(is_list_literal, column.sample)):
        return replace(schema, target_layout="label_list", multilabel=True)
    separator = detect_label_separator(column, multilabel or (table.format.kind == "fasttext" or None))
    if table.format.kind == "fasttext" and separator != ",":
        separator = None
    layout: TargetLayout = "label_list" if separator or multilabel else "value"
    return replace(schema, target_layout=layout, label_separator=separator, multilabel=layout == "label_list")


def _get_candidate_columns(table: Table) -> list[Column]:
    """Return the columns that are neither nearly blank nor the rows' numbers."""
    columns = [column for column in table.columns if column.type != "empty" or column.name.casefold() in SPAN_NAMES]
    if len(columns) <= 2:
        return columns
    return [
        column
        for column in columns
        if not column.is_row_counter
        and not (ID_NAME.fullmatch(column.name) and not column.has_repeated_values)
        and (column.type != "text" or len(column.sample) >= _MIN_FILLED_FRACTION * len(column.take_sample()))
    ]


def _detect_input(
    table: Table, schema: DataSchema, kind: str, inputs: list[Column], candidates: list[Column], need_targets: bool
) -> DataSchema:
    """Return `schema` with its input columns and their layout; `inputs` are those that the user named."""
    if kind in ("transduce", "language"):
        return replace(schema, inputs=get_names(inputs or [_choose_text(table, kind, candidates)]))
    if kind == "tag" and (token_schema := _detect_token_rows(table, schema, inputs, candidates)):
        return token_schema

    pool = inputs or candidates
    has_prose = any(is_text(column) and _is_prose(column) for column in pool)
    if not schema.ids and not has_prose and not any(is_text(column) for column in inputs):
        schema = replace(schema, ids=get_names(detect_sequence_id(table, candidates)))
    if schema.ids:
        return detect_long_columns(table, schema, kind, inputs, candidates, need_targets)
    if paths := [column for column in pool if _holds_audio_paths(column)]:
        return replace(
            schema, inputs=get_names([require_one(table, paths, "input", "the audio")]), input_layout="audio_paths"
        )
    unnamed = [column for column in pool if column.name.casefold() not in TARGET_NAMES | TOKEN_NAMES] or inputs
    lists = [column for column in unnamed if holds_number_lists(column)]
    if lists and not has_prose:
        return replace(schema, inputs=get_names(lists), input_layout="lists")
    if (
        kind != "tag"
        and not has_prose
        and (wide := detect_wide_columns(table, schema, kind, inputs, candidates, need_targets))
    ):
        return wide
    return replace(schema, inputs=get_names(inputs or [_choose_text(table, kind, candidates)]))


def _detect_token_rows(
    table: Table, schema: DataSchema, inputs: list[Column], candidates: list[Column]
) -> DataSchema | None:
    """Return the schema of a table with a word on each row and a column that identifies its sentence."""
    named_ids = [
        column for column in table.columns if SENTENCE_ID_NAME.fullmatch(column.name) and not _is_prose(column)
    ]
    ids = schema.ids or get_names(named_ids[:1])
    pool = inputs or [column for column in candidates if column.name not in ids]
    words = [column for column in pool if column.type == "text" and not _is_prose(column, min_words=1.5)]
    if not schema.ids or (not inputs and any(column.type == "number" for column in pool)):
        words = [column for column in words if inputs or column.name.casefold() in TOKEN_NAMES]
    if not ids or not words:
        return None
    word = filter_with_fallback(words, lambda column: column.name.casefold() in TOKEN_NAMES)[0]
    return replace(schema, inputs=(word.name,), ids=ids, input_layout="token_rows")


def _choose_text(table: Table, kind: str, candidates: list[Column]) -> Column:
    columns = candidates
    if kind in ("tag", "transduce"):  # digits and dates are ordinary inputs here
        columns = filter_with_fallback(columns, lambda column: not has_name(column, TARGET_NAMES | SPAN_NAMES))
        columns = filter_with_fallback(columns, lambda column: column.type != "number" or len(candidates) == 2)
        columns = filter_with_fallback(columns, lambda column: has_name(column, INPUT_NAMES))
        if len(columns) > 1 and len(candidates) > 2:
            raise InputError(
                f"Can't tell which columns of {table.source} hold the input and {_TARGET_NOUNS[kind]}. Choose both "
                f"by name or number, as in task.input={columns[0].name} task.target={columns[1].name}. "
                + table.describe_columns()
            )
        return require_one(table, columns[:1], "input", "the text")  # of a pair, the input comes first

    if len(table.columns) > 1:
        columns = [column for column in columns if is_text(column)]
        is_label = len(columns) == 1 and (has_name(columns[0], TARGET_NAMES) or _looks_like_label(columns[0]))
        if not columns or (is_label and len(candidates) > 1 and not table.options.target and kind != "language"):
            raise InputError(
                f"{table.source} has no column of text. For numeric sequences with a step on each row, name the "
                "column that identifies a sequence with task.id=; with a sequence on each row, name its columns "
                "with task.input=FIRST:LAST. To read an identifier, date or number as text, name it with "
                f"task.input=. For a time series, use task=forecast. {table.describe_columns()}"
            )
    columns = filter_with_fallback(columns, lambda column: not has_name(column, TARGET_NAMES))
    columns = filter_with_fallback(columns, lambda column: not column.has_repeated_values)
    columns = filter_with_fallback(columns, lambda column: has_name(column, INPUT_NAMES))
    if len(columns) > 1:
        lengths = {column: fmean(map(len, column.sample or [""])) for column in columns}
        columns = [column for column in columns if 2 * lengths[column] > max(lengths.values())]
    return require_one(table, columns, "input", "the text")


def _choose_targets(table: Table, kind: str, candidates: list[Column]) -> list[Column]:
    columns = candidates
    if kind == "regress":
        columns = filter_with_fallback(columns, lambda column: column.type == "number" or holds_number_lists(column))
    if kind == "tag":
        columns = filter_with_fallback(columns, _holds_spans)
    names = NUMERIC_TARGET_NAMES if kind == "regress" else TARGET_NAMES
    columns = filter_with_fallback(columns, lambda column: has_name(column, names))
    columns = filter_with_fallback(columns, lambda column: re.split("[ _]", column.name.casefold())[-1] in TARGET_NAMES)
    if kind == "classify" and len(columns) > 1:
        repeated = filter_with_fallback(columns, _has_repeated_labels)
        min_count = 2 if table.options.multilabel else _MIN_ONE_HOT_COLUMNS
        if len(repeated) >= min_count and all(map(_is_binary, repeated)):
            return [column for column in columns if _is_binary(column)]
        columns = filter_with_fallback(repeated, lambda column: len(set(column.sample)) > 1)
    return [require_one(table, columns, "target", _TARGET_NOUNS[kind])]


def _is_prose(column: Column, min_words: float = 3) -> bool:
    if column.type != "text" or holds_number_lists(column) or _holds_audio_paths(column):
        return False
    return fmean(len(text.split()) for text in column.sample[:200] or [""]) >= min_words and not _looks_like_label(
        column
    )


def _looks_like_label(column: Column) -> bool:
    return not has_name(column, INPUT_NAMES) and len(set(column.sample)) < max(5, len(column.sample) / 20) < len(
        column.sample
    )


def _has_repeated_labels(column: Column) -> bool:
    labels = [label for text in column.sample for label in split_labels(text, ",")]
    return column.has_repeated_values or (not _is_prose(column) and len(set(labels)) <= len(column.sample) / 2)


def _is_binary(column: Column) -> bool:
    return {text.lower() for text in column.sample} <= {"0", "1", "0.0", "1.0", "true", "false"}


def _holds_identifiers(column: Column) -> bool:
    """Return whether the values are distinct hashes, or one word that differs only in its digits."""
    texts = column.sample[:200]
    if len(texts) < 3 or len(set(texts)) < len(texts) or any(" " in text for text in texts):
        return False
    return len({re.sub(r"\d+", "0", text) for text in texts}) == 1 or all(map(_HASH.fullmatch, texts))


def _holds_audio_paths(column: Column) -> bool:
    suffixes = tuple(AUDIO_SUFFIXES)
    return column.type == "text" and is_majority(text.lower().endswith(suffixes) for text in column.sample[:200])


def _holds_spans(column: Column) -> bool:
    """Return whether the cells are lists of annotations, such as [0, 5, "PER"] or {"start": 0, ...}."""
    texts = [text for text in column.sample if text != "[]"]
    return is_majority(text.startswith(("[[", "[{")) for text in texts) or (not texts and has_name(column, SPAN_NAMES))

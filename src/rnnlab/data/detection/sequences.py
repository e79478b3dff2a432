"""Detecting the columns of numeric sequences: a sequence on each row (wide), or a step on each row (long)."""

import logging
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.column import Column
from rnnlab.data.detection.cells import is_number_or_date
from rnnlab.data.detection.dialect import is_majority
from rnnlab.data.detection.names import ID_NAME, NUMERIC_TARGET_NAMES, SEQUENCE_ID_NAME, TARGET_NAMES, TIME_NAME
from rnnlab.data.detection.selection import filter_with_fallback, get_names, has_name, require_one
from rnnlab.data.schema import DataSchema
from rnnlab.data.table import Table
from rnnlab.errors import InputError
from rnnlab.utils.formatting import list_items

_MIN_WIDE_STEPS = 4
_NUMBERED_NAME = re.compile(r"\D*([0-9]{1,9})\D*")
_NUMBER_LIST_START = re.compile(r"\[[\[\s]*(-?[\d.]|nan|null)", re.IGNORECASE)

logger = logging.getLogger(__name__)


def holds_number_lists(column: Column) -> bool:
    """Return whether the cells are lists of numbers, native or written as JSON."""
    if column.type == "text":
        return is_majority(bool(_NUMBER_LIST_START.match(text)) and text[-1] == "]" for text in column.sample[:20])
    if column.type != "list":
        return False
    items = [item for cell in column.take_sample(20).to_list() if isinstance(cell, list) for item in cell[:20]]
    leaves = [leaf for item in items for leaf in (item if isinstance(item, list) else [item]) if leaf is not None]
    return bool(leaves) and all(isinstance(leaf, int | float) for leaf in leaves)


def get_sequence_codes(columns: list[Column]) -> NDArray[np.int64]:
    """Return an index for each row, equal for the rows that agree in all of `columns`."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        column_codes, texts = column.get_categories()
        codes = np.unique(codes * len(texts) + column_codes, return_inverse=True)[1].astype(np.int64)
    return codes


def detect_sequence_id(table: Table, candidates: list[Column]) -> list[Column]:
    """Return the column that is named as a sequence's identifier, if the table also has a column of time."""
    named = [
        column for column in candidates if SEQUENCE_ID_NAME.fullmatch(column.name) or ID_NAME.fullmatch(column.name)
    ]
    ids = [column for column in named if column.has_repeated_values]
    has_time = table.options.date or any(TIME_NAME.fullmatch(name) for name in table.names)
    others = [column for column in candidates if column not in named and not TIME_NAME.fullmatch(column.name)]
    has_features = any(column.type == "number" and not has_name(column, TARGET_NAMES) for column in others)
    return ids if len(ids) == 1 and has_time and has_features else []


def detect_long_columns(
    table: Table, schema: DataSchema, kind: str, inputs: list[Column], candidates: list[Column], need_targets: bool
) -> DataSchema:
    """Return `schema` with the time, feature and target columns of a long table, given its `schema.ids`."""
    codes = get_sequence_codes([column.fill_forward() for column in table.get_columns(schema.ids)])
    candidates = [column for column in candidates if column.name not in schema.ids]
    time = _choose_time(table, schema, codes, inputs)
    candidates = [column for column in candidates if column is not time and not ID_NAME.fullmatch(column.name)]

    targets = table.get_columns(schema.targets)
    if need_targets and not targets:
        targets = [_choose_long_target(table, kind, candidates, codes)]
    features = inputs or _choose_features([column for column in candidates if column not in targets], codes)
    if not features:
        raise InputError(
            f"task.id={','.join(schema.ids)} makes each row of {table.source} a step of a numeric sequence, but it "
            f"has no other column of numbers. To keep rows in one split, use task.group. {table.describe_columns()}"
        )
    is_per_step = kind == "tag" or (kind == "regress" and not all(_is_constant(column, codes) for column in targets))
    return replace(
        schema,
        inputs=get_names(features),
        targets=get_names(targets),
        time=time.name if time else None,
        input_layout="long",
        target_layout="per_step" if is_per_step else "value",
    )


def detect_wide_columns(
    table: Table, schema: DataSchema, kind: str, inputs: list[Column], candidates: list[Column], need_targets: bool
) -> DataSchema | None:
    """Return `schema` for a table with a sequence on each row, or None if its numbers show no such order."""
    if inputs:
        if len(inputs) < 2 or any(column.type not in ("number", "empty") for column in inputs):
            return None
        channels = _group_by_stem(inputs)
        if sum(map(len, channels)) < len(inputs) or len(set(map(len, channels))) > 1:
            channels = [inputs]
    elif table.has_header:
        taken = {*schema.targets, table.options.group}
        numeric = [column for column in table.columns if column.type in ("number", "empty") and column.is_named]
        families = _group_by_stem([column for column in numeric if column.name not in taken])
        channels = [family for family in families if len(family) == max(map(len, families))]
    else:
        channels = [[column for column in candidates if column.type == "number"]]
    if not inputs and (not channels or len(channels[0]) < _MIN_WIDE_STEPS):
        return None

    steps = [column for channel in channels for column in channel]
    others = set(candidates) - set(steps)
    has_other_target = any(column.type == "number" or column.has_repeated_values for column in others)
    if need_targets and not (schema.targets or inputs or has_other_target):  # the UCR archive has the label first
        ends = [column for column in (steps[0], steps[-1]) if kind == "classify" and _holds_class_numbers(column)]
        target = require_one(table, ends, "target", "the label" if kind == "classify" else "the number")
        steps.remove(target)
        schema = replace(schema, targets=(target.name,))
    return replace(schema, inputs=get_names(steps), input_layout="wide", channel_count=len(channels))


def get_stem(name: str) -> str | None:
    """Return what the column `name` shares with the other steps of its channel, or None if it has no number."""
    if is_number_or_date(name):
        return ""
    return re.sub(r"-?\d+(?=\D*$)", "#", name[:200]) if re.search(r"\d", name) else None


def _group_by_stem(columns: list[Column]) -> list[list[Column]]:
    """Return the families of numbered columns, such as x0, x1, ... and y0, y1, ..., each in the order of its steps."""
    families = defaultdict(list)
    for column in columns:
        if (stem := get_stem(column.name)) is not None:
            families[stem].append(column)
    return [_order_steps(family) for family in families.values() if len(family) > 1]


def _order_steps(family: list[Column]) -> list[Column]:
    """Return `family` in the table's order, or by number if its names were sorted as text: t1, t10, t2."""
    names = [column.name for column in family]
    matches = {column: match for column in family if (match := _NUMBERED_NAME.fullmatch(column.name))}
    if len(matches) < len(family) or names != sorted(names):
        return family
    return sorted(family, key=lambda column: int(matches[column][1]))


def _holds_class_numbers(column: Column) -> bool:
    values = set(column.sample)
    are_integers = all(re.fullmatch(r"-?\d+(\.0*)?|-?\d\.\d*0000e\+0[0-2]", value) for value in values)
    return are_integers and len(values) > 1 and column.has_repeated_values


def _is_constant(column: Column, codes: NDArray[np.int64]) -> bool:
    """Return whether the filled cells of `column` agree within each sequence."""
    column_codes, texts = column.get_categories()
    is_filled = np.array([bool(text) for text in texts])[column_codes]
    values = np.zeros(codes.max() + 1, np.int64)
    values[codes[is_filled]] = column_codes[is_filled]
    return bool((values[codes] == column_codes)[is_filled].all())


def _choose_features(candidates: list[Column], codes: NDArray[np.int64]) -> list[Column]:
    """Return the numeric `candidates`, without those that may identify a subject, from which the target would leak."""
    numeric = [column for column in candidates if column.type == "number"]
    features = filter_with_fallback(numeric, lambda column: not _may_identify_group(column, codes))
    if names := [column.name for column in numeric if column not in features]:
        logger.warning(
            f"Not used as features, as each has one integer for a whole sequence: {list_items(names, 10)}. "
            f"task.group={names[0]} keeps the sequences of one value in one split; task.input= lists the features."
        )
    return features


def _may_identify_group(column: Column, codes: NDArray[np.int64]) -> bool:
    are_integers = all(re.fullmatch(r"\d+(\.0*)?", text) for text in column.sample)
    return are_integers and _is_constant(column, codes) and len(column.get_categories()[1]) > 1


def _choose_time(table: Table, schema: DataSchema, codes: NDArray[np.int64], inputs: list[Column]) -> Column | None:
    if table.options.date:
        is_file_order = table.options.date.lower() == "none"
        return (
            None
            if is_file_order
            else require_one(table, table.require_columns("task.date", table.options.date), "date", "the time")
        )
    free = [column for column in table.columns if column.name not in (*schema.ids, *schema.targets)]
    times = [
        column
        for column in free
        if column.type == "date" or (column.type == "number" and TIME_NAME.fullmatch(column.name))
    ]
    times = [column for column in times if not _is_constant(column, codes)]
    if not times and not table.has_header:
        times = [column for column in free[:2] if column not in inputs and _counts_steps(column, codes)]
    times = filter_with_fallback(times, lambda column: column.type == "date")
    return require_one(table, times, "date", "the time") if times else None


def _counts_steps(column: Column, codes: NDArray[np.int64]) -> bool:
    texts = column.slice(0, 1000).get_texts()
    if not all(text.isascii() and text.isdecimal() and len(text) < 10 for text in texts):
        return False
    is_within_sequence = np.diff(codes[: len(texts)]) == 0
    return bool(is_within_sequence.any() and (np.diff(list(map(int, texts)))[is_within_sequence] == 1).all())


def _choose_long_target(table: Table, kind: str, candidates: list[Column], codes: NDArray[np.int64]) -> Column:
    names = NUMERIC_TARGET_NAMES - {"value"} if kind == "regress" else TARGET_NAMES
    if table.find_column("x") is not None:
        names -= {"y"}  # a coordinate
    columns = [column for column in candidates if has_name(column, names)]
    if not columns and kind == "tag":
        columns = [column for column in candidates if column.type == "text"]
    elif not columns:
        varied = [column for column in candidates if len(column.get_categories()[1]) > 1]
        columns = [
            column
            for column in varied
            if _is_constant(column, codes) and (kind == "classify" or column.type == "number")
        ]
        if not columns and kind == "classify":
            columns = [column for column in varied if column.type == "text"]
    return require_one(table, columns, "target", "the target")

"""A table → examples for training and scoring, or records for prediction."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rnnlab.data.column import contains_strings, to_json_value
from rnnlab.data.detection.matching import match_schema
from rnnlab.data.detection.roles import detect_schema
from rnnlab.data.examples import Examples, Record, Target
from rnnlab.data.readers.table_inputs import TableInputs, read_table_inputs
from rnnlab.data.readers.table_targets import read_table_targets
from rnnlab.data.schema import DataSchema
from rnnlab.data.table import Table
from rnnlab.errors import InputError

_MAX_LISTED_NAMES = 12

logger = logging.getLogger(__name__)


def resolve_schema(table: Table, kind: str, stored: DataSchema | None, need_targets: bool) -> DataSchema:
    """Return and log the roles of the columns of `table`: those `stored` at training, or else detected."""
    schema = match_schema(table, stored, kind, need_targets) if stored else detect_schema(table, kind, need_targets)
    times = (schema.time,) if schema.time else ()
    roles = {"input": schema.inputs, "target": schema.targets, "id": schema.ids, "date": times}
    decisions = " ".join(f"task.{key}={_format_names(names)}" for key, names in roles.items() if names)
    used = table.get_columns(name for names in roles.values() for name in names)
    if need_targets and table.options.group:
        used += table.require_columns("task.group", table.options.group)
    table.log_decisions(decisions, used if need_targets or stored is None else None)
    return schema


def create_examples(table: Table, kind: str, stored: DataSchema | None) -> tuple[Examples, DataSchema]:
    """Return the examples in `table` and their schema. Rows that lack an input or a target are reported."""
    schema = resolve_schema(table, kind, stored, need_targets=True)
    if stored is None:
        _require_used_keys(table, schema, kind)
    table = _fill_ids(table, schema)
    inputs = read_table_inputs(table, schema)
    targets = read_table_targets(table, schema, kind, inputs)
    if stored is None and schema.multilabel and table.options.multilabel is None and _has_one_label_each(targets):
        schema = replace(schema, multilabel=False)
        targets = read_table_targets(table, schema, kind, inputs)
    if stored is None and schema.multilabel:
        count = sum(isinstance(labels, tuple) and len(labels) > 1 for labels in targets)
        logger.info(f"task.multilabel=true, as {count:,} row(s) have several labels.")
    if kind == "classify" and table.format.is_typed:
        sample = table.get_columns(schema.targets)[0].take_sample().to_list()
        schema = replace(schema, has_string_labels=schema.target_layout == "one_hot" or contains_strings(sample))
    if kind == "classify" and schema.input_layout == "text" and table.format.quoted:
        _refuse_swallowed_rows(table, schema, inputs, targets)

    has_input = np.array([len(item) > 0 for item in inputs.inputs], bool)
    has_target = np.array([target is not None for target in targets], bool)
    input_noun = "text" if schema.input_layout == "text" else "input"
    for noun, is_present in ((input_noun, has_input), ("label" if kind == "classify" else "target", has_target)):
        if not is_present.all():
            row_count, _, lines = table.describe_lines(inputs.first_rows[~is_present]).partition(":")
            logger.warning(f"Skipped {row_count} of {table.source} with no {noun}:{lines}.")
    rows = np.flatnonzero(has_input & has_target).tolist()
    if not rows:
        raise InputError(f"No row of {table.source} has both an input and a target. {table.describe_columns()}")
    examples = Examples(inputs.inputs, targets, table.lines[inputs.first_rows].tolist(), _read_groups(table, inputs))
    return (examples if len(rows) == len(examples) else examples.take(rows)), schema


def create_records(table: Table, schema: DataSchema) -> Iterator[Record]:
    """Yield each input of `table` with its row, or for a sequence of several rows with its identifier."""
    table = _fill_ids(table, schema)
    inputs = read_table_inputs(table, schema)
    columns = table.columns
    if inputs.step_rows is not None:
        columns = [column.take(inputs.first_rows) for column in table.get_columns(schema.ids)]
    cells = [
        list(map(to_json_value, column.to_list())) if table.format.is_typed else column.to_list() for column in columns
    ]
    names = [column.name for column in columns]
    for item, *row in zip(inputs.inputs, *cells, strict=True):
        yield Record(item, dict(zip(names, row, strict=True)))


def _fill_ids(table: Table, schema: DataSchema) -> Table:
    """Return `table` with an identifier on every row; a file may have it on a sequence's first row only."""
    return table.replace_columns(column.fill_forward() for column in table.get_columns(schema.ids))


def _require_used_keys(table: Table, schema: DataSchema, kind: str) -> None:
    options = table.options
    for key in ("date", "day_first", "date_format") if schema.input_layout != "long" else ():
        if (value := getattr(options, key)) is not None:
            raise InputError(
                f"task.{key}={value} has no effect: only a long table has times. Add task.id=, or remove it."
            )
    if options.decimal and kind != "regress" and schema.input_layout not in ("long", "wide"):
        raise InputError(f"task.decimal={options.decimal} has no effect: no column is read as numbers. Remove it.")


def _format_names(names: Sequence[str]) -> str:
    return (
        ",".join(names) if len(names) <= _MAX_LISTED_NAMES else f"{names[0]},...,{names[-1]} ({len(names):,} columns)"
    )


def _has_one_label_each(targets: Sequence[Target]) -> bool:
    return all(len(labels) == 1 for labels in targets if isinstance(labels, tuple))


def _read_groups(table: Table, inputs: TableInputs) -> list[str] | None:
    if not table.options.group:
        return None
    columns = [column.take(inputs.first_rows) for column in table.require_columns("task.group", table.options.group)]
    groups = ["\t".join(cells).strip() for cells in zip(*(column.get_texts() for column in columns), strict=True)]
    if "" in groups:
        line = table.lines[inputs.first_rows[groups.index("")]]
        raise InputError(f"{table.source}, line {line}: task.group={table.options.group} is empty. Fill it in.")
    return groups


def _refuse_swallowed_rows(table: Table, schema: DataSchema, inputs: TableInputs, targets: Sequence[Target]) -> None:
    """Two stray quotes make one well-formed cell of all the rows between them. Their labels reveal it."""
    labels = set(targets)
    is_label_last = table.names.index(schema.targets[0]) > table.names.index(schema.inputs[0])
    for line, text in zip(table.lines.tolist(), inputs.inputs, strict=True):
        if isinstance(text, str) and "\n" in text:
            cells = text.split("\n", 2)[0 if is_label_last else 1].split(table.format.separator)
            if len(cells) >= len(table.columns) and cells[-1 if is_label_last else 0] in labels:
                raise InputError(
                    f"{table.source}, line {line}: a quote opens here, and closes in a later row. "
                    "Remove it, or double it."
                )

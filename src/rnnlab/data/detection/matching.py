"""Finding the training table's columns in a later table: by name, and never another in their place."""

from dataclasses import replace

from rnnlab.data.column import Column
from rnnlab.data.detection.names import INPUT_NAMES
from rnnlab.data.detection.roles import detect_schema, detect_target_layout, is_text
from rnnlab.data.detection.selection import get_names, has_name
from rnnlab.data.detection.sequences import get_stem
from rnnlab.data.schema import DataSchema
from rnnlab.data.table import Table
from rnnlab.errors import InputError
from rnnlab.utils.formatting import list_items


def match_schema(table: Table, schema: DataSchema, kind: str, need_targets: bool) -> DataSchema:
    """Return the stored `schema` with the names that its columns have in `table`; the user's keys override them."""
    options = table.options
    has_names = schema.has_header and not _has_implicit_names(schema)
    is_text_input = schema.input_layout == "text"
    was_table = bool(schema.inputs) and schema.input_layout not in ("conll", "files")
    # Where training saw no names, its positions mean nothing in a table of another shape.
    is_reshaped = is_text_input and not has_names and len(schema.inputs) == 1 and not _has_same_shape(table, schema)
    if not was_table or is_reshaped:
        return _keep_label_type(table, detect_schema(table, kind, need_targets), schema)

    if schema.input_layout == "token_rows" and not any(map(table.find_column, schema.ids)) and not options.id:
        return detect_schema(table, kind, need_targets)  # a sentence on each row

    if options.input:
        inputs = table.require_columns("task.input", options.input)
    elif _holds_only_inputs(table, schema):
        inputs = table.columns
    else:
        inputs = _find_columns(table, schema, schema.inputs, "input")
        _reject_additional_steps(table, schema, inputs)
        is_by_position = table.has_header != schema.has_header
        if is_text_input and is_by_position and kind in ("classify", "regress") and not any(map(is_text, inputs)):
            raise _create_missing_error(table, schema.inputs, "input")
    if not is_text_input and len(inputs) != len(schema.inputs) and schema.input_layout != "wide":
        raise InputError(f"task.input names {len(inputs)} column(s), and the model reads {len(schema.inputs)}.")

    ids = table.require_columns("task.id", options.id) if options.id else _find_columns(table, schema, schema.ids, "id")
    matched = replace(schema, inputs=get_names(inputs), ids=get_names(ids), time=_find_time(table, schema), targets=())
    if not need_targets:
        return matched
    if options.target:
        targets = table.require_columns("task.target", options.target)
    else:
        targets = _find_columns(table, schema, schema.targets, "target")
    if set(inputs) & set(targets):
        raise InputError(f"task.input and task.target name the same column. {table.describe_columns()}")
    matched = detect_target_layout(table, replace(matched, targets=get_names(targets)), kind)
    return _keep_label_type(table, matched, schema)


def _keep_label_type(table: Table, matched: DataSchema, stored: DataSchema) -> DataSchema:
    """A model takes one label or several, whatever a later file shows."""
    if not stored.multilabel:
        layout = "value" if matched.label_separator else matched.target_layout
        return replace(matched, multilabel=False, label_separator=None, target_layout=layout)
    layout = "label_list" if matched.target_layout == "value" else matched.target_layout
    separator = _choose_label_separator(table, matched, stored)
    return replace(matched, multilabel=True, label_separator=separator, target_layout=layout)


def _choose_label_separator(table: Table, matched: DataSchema, stored: DataSchema) -> str | None:
    """Return the stored separator if the labels contain it. A space separates labels only if it did in training."""
    if matched.label_separator in (None, " "):
        return stored.label_separator
    texts = table.get_columns(matched.targets)[0].get_categories()[1]
    if stored.label_separator not in (None, " ") and any(str(stored.label_separator) in text for text in texts):
        return stored.label_separator
    return matched.label_separator


def _holds_only_inputs(table: Table, schema: DataSchema) -> bool:
    """Return whether all of `table` is the input. A column that training also had must match by name instead."""
    if schema.input_layout == "wide":
        return not table.has_header and len(table.columns) == len(schema.inputs)
    if schema.input_layout != "text" or len(table.columns) > 1:
        return False
    training_names = {name.casefold() for name in (*schema.inputs, *schema.positions)}
    return not table.has_header or has_name(table.columns[0], INPUT_NAMES - training_names)


def _reject_additional_steps(table: Table, schema: DataSchema, inputs: list[Column]) -> None:
    """Refuse a wide table with steps that the training table lacked, as reading only `inputs` would truncate it."""
    if schema.input_layout != "wide" or not (table.has_header and schema.has_header):
        return
    stems = {get_stem(column.name) for column in inputs} - {None}
    known_names = {name.casefold() for name in (*schema.inputs, *schema.targets, *schema.positions)}
    unknown = [column for column in table.columns if column.is_named and not has_name(column, known_names)]
    if steps := [column.name for column in unknown if column.type == "number" and get_stem(column.name) in stems]:
        raise InputError(
            f"{table.source} has the step(s) {list_items(steps, 10)}, which the training file lacked. "
            "Name the steps to read with task.input=FIRST:LAST."
        )


def _has_implicit_names(schema: DataSchema) -> bool:
    return schema.format is not None and schema.format.kind in ("fasttext", "label_prefix")


def _has_same_shape(table: Table, schema: DataSchema) -> bool:
    return len(table.columns) == schema.column_count and not (table.has_header or schema.has_header)


def _find_columns(table: Table, schema: DataSchema, names: tuple[str, ...], key: str) -> list[Column]:
    """Return the columns `names`: by name if both tables have a header, else by position if they are equally wide."""
    if table.has_header and schema.has_header:
        found = [table.find_column(name) for name in names]
    else:
        positions = [schema.positions.get(name) for name in names]
        is_same_width = len(table.columns) == schema.column_count
        found = [table.columns[position] if is_same_width and position is not None else None for position in positions]
    if missing := tuple(name for name, column in zip(names, found, strict=True) if column is None):
        raise _create_missing_error(table, missing, key)
    return [column for column in found if column is not None]


def _find_time(table: Table, schema: DataSchema) -> str | None:
    if table.options.date:
        is_file_order = table.options.date.lower() == "none"
        return None if is_file_order else table.require_columns("task.date", table.options.date)[0].name
    return _find_columns(table, schema, (schema.time,), "date")[0].name if schema.time else None


def _create_missing_error(table: Table, names: tuple[str, ...], key: str) -> InputError:
    return InputError(
        f"The model was trained on the column(s) {list_items(names, 10)}, missing from {table.source}. Rename the "
        f"column, or name the one to use with task.{key}=. {table.describe_columns()}"
    )

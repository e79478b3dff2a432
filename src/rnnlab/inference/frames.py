"""Return predictions for a DataFrame as a DataFrame."""

import json
import re
from collections.abc import Iterable, Sequence

import pandas as pd

from rnnlab.data.column import contains_strings
from rnnlab.data.examples import Record
from rnnlab.data.schema import DataSchema
from rnnlab.data.table import deduplicate_names
from rnnlab.tasks.results import Prediction

_NUMBER_OR_BOOLEAN = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?|(?i:true|false)")


def create_prediction_frame(
    frame: pd.DataFrame, pairs: Iterable[tuple[Record, Prediction]], has_step_rows: bool, schema: DataSchema | None
) -> pd.DataFrame:
    """Return `frame` with a column for each field of the predictions in `pairs`.

    If `frame` has a row for each step, the result has one for each sequence, with the columns that identify it.
    """
    records = []
    predictions = []
    for record, prediction in pairs:
        records.append(record.columns)
        predictions.append(prediction)
    inputs = pd.DataFrame(records) if has_step_rows else frame
    outputs = pd.DataFrame(predictions or None, inputs.index, None if predictions else ["prediction"])
    if predictions and "probabilities" in outputs and isinstance(predictions[0]["prediction"], str):
        outputs.insert(1, "probability", [row["probabilities"][str(row["prediction"])] for row in predictions])
    if predictions and "probabilities" in outputs and not _has_string_labels(frame, schema):
        outputs = _convert_labels(outputs, list(predictions[0]["probabilities"]))
    input_names = list(dict.fromkeys(map(str, inputs.columns)))
    names = deduplicate_names([*input_names, *outputs.columns])[len(input_names) :]
    return inputs.assign(**{name: outputs[field].to_numpy() for name, field in zip(names, outputs, strict=True)})


def _has_string_labels(frame: pd.DataFrame, schema: DataSchema | None) -> bool:
    """Return whether the label column of `frame`, or else that of the training table, holds strings."""
    if schema is None:
        return False
    if schema.target_layout == "value" and schema.targets and list(frame.columns).count(schema.targets[0]) == 1:
        return contains_strings(frame[schema.targets[0]])
    return schema.has_string_labels


def _convert_labels(outputs: pd.DataFrame, labels: Sequence[str]) -> pd.DataFrame:
    """Return `outputs` with numbers or booleans for `labels`, if each of them spells a distinct one."""
    values = {label: json.loads(label.lower()) for label in labels if _NUMBER_OR_BOOLEAN.fullmatch(label)}
    if len(set(values.values())) < len(labels):
        return outputs

    def convert_cell(cell: str | list[str] | dict[str, float]) -> object:
        if isinstance(cell, dict):
            return {values[label]: probability for label, probability in cell.items()}
        return values[cell] if isinstance(cell, str) else [values[label] for label in cell]

    names = ("prediction", "probabilities")
    return outputs.assign(**{name: pd.Series(list(map(convert_cell, outputs[name])), outputs.index) for name in names})

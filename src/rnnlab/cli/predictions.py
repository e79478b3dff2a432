"""Stream predictions to the terminal, as JSON, or to a file."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rnnlab.cli.console import print_tables
from rnnlab.cli.streams import write_stdout
from rnnlab.reporting.figures import Table
from rnnlab.reporting.spreadsheets import escape_formula
from rnnlab.utils.formatting import escape_control_characters
from rnnlab.utils.serialization import dump_json

if TYPE_CHECKING:
    from rnnlab.data.examples import Record
    from rnnlab.tasks.results import Prediction

    Pair = tuple[Record, Prediction]

Row = Mapping[str, object]


def print_as_text(pairs: Iterable[Pair]) -> None:
    """Print a line for each input, or a table for each forecast, until the reader closes the pipe."""
    for _, prediction in pairs:
        value = prediction["prediction"]
        if rows := _get_forecast_rows(prediction):
            print_tables([Table("Forecast", list(rows[0]), [list(row.values()) for row in rows])])
        elif not write_stdout(escape_control_characters(_format_prediction(value)).replace("\n", "\\n") + "\n"):
            break


def print_as_json(pairs: Iterable[Pair]) -> None:
    """Print one JSON list, until the reader closes the pipe."""
    for _ in echo_json(pairs, stop_when_closed=True):
        pass


def echo_json(pairs: Iterable[Pair], stop_when_closed: bool = False) -> Iterator[Pair]:
    """Yield `pairs`, while printing their predictions as one JSON list."""
    separator = "["
    for record, prediction in pairs:
        if not write_stdout(f"{separator}\n{dump_json(prediction)}") and stop_when_closed:
            return
        separator = ","
        yield record, prediction
    write_stdout("[]\n" if separator == "[" else "\n]\n")


def write_file(path: Path, pairs: Iterable[Pair], as_csv: bool) -> int:
    """Write `pairs` as CSV or JSON Lines, and return the row count."""
    encoding = "utf-8-sig" if as_csv else "utf-8"  # Excel recognizes UTF-8 by the byte order mark
    row_count = 0
    with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        for record, prediction in pairs:
            for row in _create_rows(record, prediction, as_csv):
                if as_csv and row_count == 0:
                    writer.writerow(map(escape_formula, row))
                if as_csv:
                    writer.writerow(map(_format_csv_cell, row.values()))
                else:
                    file.write(dump_json(row) + "\n")
                row_count += 1
    return row_count


def _get_forecast_rows(prediction: Prediction) -> list[Row]:
    """Return the rows of a forecast, or an empty list for any other prediction."""
    value = prediction["prediction"]
    return value if isinstance(value, list) and value and isinstance(value[0], dict) else []


def _format_csv_cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else escape_formula(value)


def _format_prediction(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _create_rows(record: Record, prediction: Prediction, as_csv: bool) -> list[Row]:
    """Return a forecast's rows, or one row with the columns of `record` followed by `prediction`."""
    if rows := _get_forecast_rows(prediction):
        return rows
    fields = _flatten_prediction(prediction) if as_csv else prediction
    if record.columns.keys().isdisjoint(fields):
        return [{**record.columns, **fields}]

    from rnnlab.data.table import deduplicate_names

    names = deduplicate_names([*record.columns, *fields])
    return [dict(zip(names, [*record.columns.values(), *fields.values()], strict=True))]


def _flatten_prediction(prediction: Prediction) -> Row:
    """Return the scalar fields of `prediction`; of the probabilities, only the predicted label's."""
    value = prediction["prediction"]
    if isinstance(value, list):
        return {"prediction": _format_prediction(value)}
    if "probabilities" in prediction:
        return {"prediction": value, "probability": round(prediction["probabilities"][str(value)], 6)}
    return {name: field for name, field in prediction.items() if not isinstance(field, list)}

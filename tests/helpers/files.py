"""Write small files, and read them as training and prediction do."""

import csv
import io
from pathlib import Path

import pytest

from rnnlab.config.schema import FileConfig
from rnnlab.data.readers.dispatch import read_examples, read_records
from rnnlab.data.readers.tables import read_table
from rnnlab.errors import InputError


def format_csv(rows, header=("text", "label"), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([*([header] if header else []), *rows])
    return text.getvalue()


def write_file(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_workbook(name, sheets, hidden=()):
    """Write `sheets`, a mapping from each title to its rows."""
    import openpyxl

    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(name)
    return Path(name)


def load_table(source, **options):
    return read_table(source, FileConfig(**options))


def load_examples(source, kind="classify", **options):
    return read_examples(source, kind, FileConfig(**options))[0]


def load_pairs(source, kind="classify", **options):
    examples = load_examples(source, kind, **options)
    return list(zip(examples.inputs, examples.targets, strict=True))


def detect_schema(source, kind="classify", **options):
    return read_examples(source, kind, FileConfig(**options))[1]


def load_inputs(source, schema, kind="classify", **options):
    return [record.input for record in read_records(source, kind, FileConfig(**options), schema)]


def get_error_message(function, *arguments, **options):
    """Return the message of the `InputError` that the call must raise."""
    with pytest.raises(InputError) as raised:
        function(*arguments, **options)
    return str(raised.value)

"""Input beyond a limit is refused before it takes the memory."""

import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pytest

from rnnlab.data.readers.vectors import read_vectors
from tests.helpers.files import get_error_message, load_examples, load_table, write_file


@pytest.mark.parametrize("depth", [200, 100_000])
def test_deep_json(depth):
    path = write_file("a.jsonl", '{"text": ' + "[" * depth + "]" * depth + "}\n")
    assert "line 1: nested over 100 levels" in get_error_message(load_table, path)


def test_json_keys_that_form_no_table():
    path = write_file("a.jsonl", "".join(json.dumps({f"key{n}": 1}) + "\n" for n in range(5000)))
    assert "distinct keys" in get_error_message(load_table, path)


def test_column_count():
    path = write_file("a.csv", ("1," * 100_000 + "1\n") * 3)
    assert "100,001 columns, and the limit is 100,000" in get_error_message(load_table, path)


def test_array_that_declares_more_than_the_memory(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6, 9)})
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
        archive.writestr("y.npy", header.getvalue())
    assert "GB of memory" in get_error_message(load_examples, tmp_path / "a.npz")


def test_stray_spreadsheet_cell(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(("text", "label"))
    workbook.active["Z1048576"] = "x"
    workbook.save("a.xlsx")
    assert "column Z and row 1048576" in get_error_message(load_table, tmp_path / "a.xlsx")


def test_limits_apply_to_decompressed_contents():
    path = write_file("a.txt.gz", gzip.compress(b"word 1 2\n" + b"x" * 3_000_000))
    assert "line 2: over 1,000,000" in get_error_message(load_table, path)
    assert "line 2 is over 1,000,000" in get_error_message(read_vectors, path, ["word"])


def test_truncated_archive():
    assert "Can't read" in get_error_message(load_table, write_file("a.csv.gz", gzip.compress(b"a,b\n" * 999)[:-9]))
    assert "Can't extract" in get_error_message(load_table, write_file("a.zip", b"PK\3\4"))

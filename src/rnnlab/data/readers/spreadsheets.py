"""Excel and OpenDocument workbooks."""

import functools
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rnnlab.data.column import create_values
from rnnlab.data.readers.delimited import Batch
from rnnlab.data.readers.files import require_memory_for
from rnnlab.data.schema import FileFormat
from rnnlab.errors import InputError

if TYPE_CHECKING:
    import python_calamine

SPREADSHEET_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')
_MAX_EMPTY_CELLS = 5_000_000


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    is_visible: bool
    rows: list[tuple[int, list[object]]]  # the number and cells of each row that is not blank


def read_sheets(path: Path) -> list[Sheet]:
    """Return the worksheets of `path`. Detection and the reader share one parse."""
    status = path.stat()
    return _parse_workbook(path.absolute(), status.st_mtime_ns, status.st_size)


def read_sheet_batch(path: Path, file_format: FileFormat) -> Batch:
    """Return the data rows of the sheet that `file_format` names."""
    sheet = next(sheet for sheet in read_sheets(path) if sheet.name == file_format.sheet)
    _parse_workbook.cache_clear()
    rows = dict(row for row in sheet.rows if row[0] >= file_format.first_line)
    width = len(file_format.names)
    if width == 1:  # a blank row of a single column is an empty input
        rows = {line: rows.get(line, [""]) for line in range(min(rows, default=1), max(rows, default=0) + 1)}
    columns = [[None if cells[index] == "" else cells[index] for cells in rows.values()] for index in range(width)]
    return Batch([create_values(cells) for cells in columns], np.array(list(rows), np.int32))


@functools.lru_cache(maxsize=1)
def _parse_workbook(path: Path, modification_time: int, size: int) -> list[Sheet]:
    import python_calamine

    try:
        if zipfile.is_zipfile(path):
            _require_dense_sheets(path)
        with python_calamine.CalamineWorkbook.from_path(path) as workbook:
            return [
                Sheet(
                    metadata.name,
                    metadata.visible == python_calamine.SheetVisibleEnum.Visible,
                    _number_rows(workbook.get_sheet_by_name(metadata.name)),
                )
                for metadata in workbook.sheets_metadata
                if metadata.typ == python_calamine.SheetTypeEnum.WorkSheet
            ]
    except (python_calamine.CalamineError, zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError) as error:
        raise InputError(f"Can't read {path} as a spreadsheet ({error}). Save it again, or as CSV.") from error


def _number_rows(sheet: "python_calamine.CalamineSheet") -> list[tuple[int, list[object]]]:
    first_row, first_column = sheet.start or (0, 0)
    return [
        (line, [*[""] * first_column, *cells])
        for line, cells in enumerate(sheet.to_python(), first_row + 1)
        if any(not isinstance(cell, str) or cell.strip() for cell in cells)
    ]


def _require_dense_sheets(path: Path) -> None:
    """Refuse a cell that lies far outside the data: the parser allocates the whole rectangle up to it."""
    with zipfile.ZipFile(path) as archive:
        require_memory_for(path, sum(info.file_size for info in archive.infolist()), memory_per_byte=5)
        for name in archive.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                continue
            cells = _FILLED_CELL.findall(archive.read(name))
            if not cells:
                continue
            last_column = max({letters for letters, _ in cells}, key=lambda letters: (len(letters), letters))
            last_row = max(int(digits) for _, digits in cells)
            column_count = functools.reduce(lambda count, letter: 26 * count + letter - ord("A") + 1, last_column, 0)
            if column_count * last_row > _MAX_EMPTY_CELLS + 10 * len(cells):
                raise InputError(
                    f"{path} has {len(cells):,} filled cells, scattered as far as column {last_column.decode()} and "
                    f"row {last_row}. Delete the stray cells outside the table, or save it as CSV."
                )

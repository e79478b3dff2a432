"""Saving a DataFrame as a run's training file, so that evaluation and resuming can read it again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from rnnlab.config.schema import FileConfig
from rnnlab.data.column import Column
from rnnlab.data.readers.tables import read_table
from rnnlab.errors import InputError
from rnnlab.utils.filesystem import replace_atomically


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write the table that `frame` holds to the Parquet file `path`."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"data must be a pandas DataFrame, not {type(frame).__name__}. For a file, use task.path=.")
    table = read_table(frame, FileConfig())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(path) as partial_path:
            pyarrow.parquet.write_table(pa.table(list(map(_to_arrow, table.columns)), table.names), partial_path)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror or error}. Choose another out=.") from error


def _to_arrow(column: Column) -> pa.ChunkedArray | pa.Array:
    if not isinstance(column.values, np.ndarray):
        return column.values
    try:
        array = pa.array(column.to_list())
    except (pa.ArrowException, OverflowError):  # mixed types
        return pa.array(column.get_texts())
    return pa.array(column.get_texts()) if "struct<>" in str(array.type) else array  # Parquet has no empty struct

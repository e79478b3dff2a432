"""What a reader reads from: a file, a directory or a DataFrame."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import pandas as pd

DataSource: TypeAlias = "Path | pd.DataFrame"


def describe_source(source: DataSource) -> str:
    """Return the name of `source` for a message."""
    return str(source) if isinstance(source, Path) else "The DataFrame"

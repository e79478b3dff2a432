"""`data=`: a DataFrame in place of `task.path`, which the directory of the run or sweep keeps as a file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rnnlab.errors import InputError
from rnnlab.runs.directory import CONFIG_FILE, SWEEP_FILE

if TYPE_CHECKING:
    import pandas as pd

_FRAME_FILE = "data.parquet"


def add_frame_path(overrides: tuple[str, ...], frame: "pd.DataFrame | None") -> tuple[str, ...]:
    """Return `overrides`, and for a `frame` a `task.path` that holds until `save_frame` gives the real one."""
    if frame is None:
        return overrides
    if any(override.lstrip("+").startswith(("task.path=", "resume=")) for override in overrides):
        raise InputError("data= takes the place of task.path, and a resumed run has its data. Remove one.")
    return (*overrides, f"task.path={_FRAME_FILE}")


@contextlib.contextmanager
def save_frame(frame: "pd.DataFrame | None", directory: Path) -> Iterator[dict[str, str]]:
    """Write any `frame` into the new `directory`, and yield the keys that read it; remove it if nothing starts."""
    if frame is None:
        yield {}
        return

    from rnnlab.data.frames import write_frame

    path = directory / _FRAME_FILE
    if path.exists():
        raise InputError(f"data= would replace {path}. Choose another out=.")
    write_frame(frame, path)
    try:
        yield {"task.path": str(path.absolute()), "out": str(directory)}
    finally:
        if not any((directory / name).exists() for name in (CONFIG_FILE, SWEEP_FILE)):
            path.unlink()
            with contextlib.suppress(OSError):
                directory.rmdir()

"""Import an object that the user names as `file.py:name` or `module:name`."""

import functools
import pkgutil
import runpy
from pathlib import Path

from rnnlab.utils.filesystem import expand_user_path

FILE_MODULE_NAME = "<user file>"  # the `__module__` of what a file defines


def load_user_object(name: str) -> object:
    """Run the file or import the module in `name`, and return the object. It raises whatever the user's code does."""
    source, _, attribute = name.rpartition(":")
    if not source.endswith(".py"):
        return pkgutil.resolve_name(name)
    path = expand_user_path(source).resolve()
    return _run_file(path, path.stat().st_mtime_ns)[attribute]


@functools.cache
def _run_file(path: Path, modified_time: int) -> dict[str, object]:
    """Return the globals of the file at `path`. `modified_time` is part of the cache key."""
    return runpy.run_path(str(path), run_name=FILE_MODULE_NAME)

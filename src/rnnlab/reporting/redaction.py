"""Keep the user's directory names out of a report, which is meant to be shared."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath, PureWindowsPath

# The directories of an absolute POSIX or Windows path, if they contain no spaces.
_DIRECTORIES = re.compile(r"""(?<![^\s='"(])(?:[A-Za-z]:[\\/]|/)(?:[^\s/\\]+[\\/])+""")


class PathRedactor:
    """Reduces each absolute path in a text to its last part. Paths among `known_values` may contain spaces."""

    def __init__(self, known_values: Iterable[object]) -> None:
        texts = [value for value in (*known_values, str(Path.home() / "_")) if isinstance(value, str)]
        paths = [flavor(text) for text in texts for flavor in (PurePosixPath, PureWindowsPath)]
        directories = {str(parent) for path in paths if path.is_absolute() for parent in path.parents if parent.name}
        self._patterns = [re.escape(directory) + r"[\\/]" for directory in sorted(directories, key=len, reverse=True)]

    def __call__(self, text: str) -> str:
        for pattern in self._patterns:
            text = re.sub(rf"(?<![\w.]){pattern}", "", text)
        return _DIRECTORIES.sub("", text)

"""Write to the standard streams. A closed pipe never changes what a command does to files, or its exit status."""

import contextlib
import errno
import os
import sys
from typing import TextIO

from rnnlab.errors import RunError

_CLOSED_PIPE_ERRNOS = (errno.EPIPE, errno.EINVAL)  # Windows reports EINVAL


def write_stdout(text: str, flush: bool = False) -> bool:
    """Write `text`, and return False if the reader has just been found to have closed the pipe."""
    try:
        print(text, end="", flush=flush)
    except OSError as error:
        _redirect_to_null(sys.stdout)
        if error.errno in _CLOSED_PIPE_ERRNOS:
            return False
        raise RunError(f"Can't write to standard output: {error.strerror}.") from error
    return True


def write_stderr(text: str) -> None:
    """Write `text`, or discard it if the stream is closed or full."""
    try:
        if sys.stderr is not None:
            print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        _redirect_to_null(sys.stderr)


def is_terminal(stream: TextIO | None) -> bool:
    """Return whether `stream` is a terminal. Python sets a stream that was closed at start-up to None."""
    return stream is not None and stream.isatty()


def _redirect_to_null(stream: TextIO) -> None:
    """Make later writes to `stream` succeed, including the interpreter's flush at exit."""
    with contextlib.suppress(OSError), open(os.devnull, "wb") as null_device:  # noqa: PTH123
        os.dup2(null_device.fileno(), stream.fileno())

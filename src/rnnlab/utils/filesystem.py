"""Expand paths, locate the cache, and write files atomically."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def expand_user_path(name: str | os.PathLike[str]) -> Path:
    """Return `name` with `~` expanded. Unlike `Path.expanduser`, accept a file name such as `~draft.csv`."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def get_cache_directory() -> Path:
    """Return the per-user cache. It holds machine code, so other users must not be able to write to it."""
    import platformdirs  # here, because `--help` imports this module

    return Path(os.environ.get("RNNLAB_CACHE") or platformdirs.user_cache_dir("rnnlab"))


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` only if the block succeeds."""
    partial_path = path.with_name(f".{os.urandom(4).hex()}.partial")
    try:
        yield partial_path
        with partial_path.open("rb+") as file:
            os.fsync(file.fileno())
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def remove_partial_files(directory: Path) -> None:
    """Delete the temporary files that a killed process left in `directory`. The caller must hold its lock."""
    for partial_path in directory.glob(".*.partial"):
        partial_path.unlink()


def write_text_atomically(path: Path, text: str) -> None:
    with replace_atomically(path) as partial_path:
        partial_path.write_text(text, encoding="utf-8", errors="backslashreplace")

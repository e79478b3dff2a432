"""The meaning of `latest`: a pointer in the cache for each working directory."""

import contextlib
import hashlib
import os
from pathlib import Path

from rnnlab.errors import InputError
from rnnlab.runs.directory import CONFIG_FILE, OUTPUTS_DIRECTORY, RESULT_FILE, SWEEP_FILE
from rnnlab.runs.leaderboard import find_runs
from rnnlab.utils.filesystem import expand_user_path, get_cache_directory

_PENDING_SUFFIX = b"\0"  # after the path, while a newer run has been requested and has no directory


def mark_latest_pending(out: str | None) -> None:
    """Record that a new run was requested, so that `latest` can't mean an older one if it never starts."""
    directory, _ = _read_pointer()
    if out is None or expand_user_path(out).absolute() != directory:
        _write_pointer(os.fsencode(directory or "") + _PENDING_SUFFIX)


def set_latest(directory: Path) -> None:
    _write_pointer(os.fsencode(directory.absolute()))


def find_latest() -> Path:
    """Return the last run or sweep that was started or resumed from the working directory."""
    directory, is_pending = _read_pointer()
    if directory is None or not any((directory / name).exists() for name in (CONFIG_FILE, SWEEP_FILE)):
        runs = find_runs(OUTPUTS_DIRECTORY)
        if not runs:
            raise InputError("There is no run here yet. Start one with `rnnlab train`.")
        directory = max(runs, key=lambda run: (run.folder / RESULT_FILE).stat().st_mtime).folder
    if is_pending:
        raise InputError(
            "`latest` has no run: the last training here was refused, was stopped early, or is still starting. "
            f"To use the run before it, give its path in place of `latest`: {directory}"
        )
    return directory


def _get_pointer_path() -> Path:
    return get_cache_directory() / "latest" / hashlib.sha256(os.fsencode(Path.cwd())).hexdigest()[:16]


def _read_pointer() -> tuple[Path | None, bool]:
    """Return the recorded directory, and whether a newer run is pending."""
    try:
        content = _get_pointer_path().read_bytes()
    except OSError:
        return None, False
    name = os.fsdecode(content.removesuffix(_PENDING_SUFFIX))
    return (Path(name) if name else None), content.endswith(_PENDING_SUFFIX)


def _write_pointer(content: bytes) -> None:
    with contextlib.suppress(OSError):  # without the pointer, `latest` searches outputs/
        path = _get_pointer_path()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

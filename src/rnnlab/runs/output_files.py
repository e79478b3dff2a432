"""Write the file that `out=` names, without destroying anything that the user didn't mean to replace."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rnnlab.config.schema import Config
from rnnlab.errors import InputError
from rnnlab.runs.directory import METRICS_FILE, OUT_OF_FOLD_FILE, REPORT_FILE, RESULT_FILE, SWEEP_FILE
from rnnlab.utils.filesystem import expand_user_path, replace_atomically
from rnnlab.utils.typing import PathLike

_STDIN_DESCRIPTOR = 0
_RUN_OUTPUT_FILES = (METRICS_FILE, OUT_OF_FOLD_FILE, REPORT_FILE)  # those with a suffix that `out=` accepts


def list_model_files(checkpoint_path: Path, config: Config) -> list[PathLike | None]:
    """Return the checkpoint and the data files of a model, as `input_paths` for `check_output_path`."""
    return [checkpoint_path, config.task.path, config.task.val_path, config.task.test_path]


def check_output_path(out: PathLike, suffixes: Sequence[str], input_paths: Iterable[PathLike | None] = ()) -> Path:
    """Return the file that `out` names, with symbolic links resolved.

    Raise `InputError` unless it ends in one of `suffixes` and is new or replaceable. Standard input, `input_paths`,
    a run's own files and read-only files are not replaceable.
    """
    if expand_user_path(out).suffix.lower() not in suffixes:
        raise InputError(f"out={out} must end in {' or '.join(suffixes)}.")
    path = Path(os.path.realpath(expand_user_path(out)))
    if os.path.exists(path) and (reason := _find_overwrite_error(path, input_paths)):  # noqa: PTH110
        raise InputError(f"out={out} {reason}. Choose another name.")
    return path


@contextlib.contextmanager
def create_output_file(
    out: PathLike, suffixes: Sequence[str], input_paths: Iterable[PathLike | None] = ()
) -> Iterator[Path]:
    """Check `out` as `check_output_path` does, and yield a temporary file that replaces it when the block succeeds."""
    path = check_output_path(out, suffixes, input_paths)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(path) as temporary_path:
            temporary_path.touch()
            _copy_mode(path, temporary_path)  # before anything private is written
            yield temporary_path
            _copy_mode(path, temporary_path)  # the block may have replaced the file
    except OSError as error:
        raise InputError(f"Can't write {out}: {error.strerror}. Choose another out=.") from error


def _copy_mode(source: Path, destination: Path) -> None:
    if source.exists():
        shutil.copymode(source, destination)


def _find_overwrite_error(path: Path, input_paths: Iterable[PathLike | None]) -> str | None:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        return "is not a regular file"
    inputs: list[Path | int] = [_STDIN_DESCRIPTOR, *(expand_user_path(name) for name in input_paths if name)]
    if any(_is_same_file(status, other) for other in inputs):
        return "would overwrite the input, or the model's own data"
    is_run_directory = any(path.with_name(name).exists() for name in (RESULT_FILE, SWEEP_FILE))
    if is_run_directory and any(_is_same_file(status, path.with_name(name)) for name in _RUN_OUTPUT_FILES):
        return "would overwrite a run's own file"
    if not status.st_mode & stat.S_IWUSR or not os.access(path, os.W_OK):
        return "is read-only"
    return None


def _is_same_file(status: os.stat_result, other: Path | int) -> bool:
    """Return whether the path or file descriptor `other` is the file with `status`, under any of its names."""
    with contextlib.suppress(OSError):
        return os.path.samestat(status, os.stat(other))  # noqa: PTH116
    return False

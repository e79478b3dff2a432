"""Create, lock and read a run directory."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import yaml

from rnnlab.errors import InputError
from rnnlab.runs.result import EpochRecord, RunResult
from rnnlab.utils.filesystem import expand_user_path, write_text_atomically
from rnnlab.utils.serialization import dump_json
from rnnlab.utils.typing import JsonObject

OUTPUTS_DIRECTORY = Path("outputs")

CONFIG_FILE = "config.yaml"
RESULT_FILE = "result.json"
METRICS_FILE = "metrics.jsonl"
LOG_FILE = "train.log"
REPORT_FILE = "report.html"
OUT_OF_FOLD_FILE = "out_of_fold.csv"
SWEEP_FILE = "sweep.json"
BEST_CHECKPOINT = "best.safetensors"
LAST_CHECKPOINT = "last.safetensors"
RUN_FILES = (CONFIG_FILE, RESULT_FILE, METRICS_FILE, REPORT_FILE, SWEEP_FILE, BEST_CHECKPOINT, LAST_CHECKPOINT)

_LOCK_FILE = ".lock"
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class Run:
    """A run directory. Each property reads its file again."""

    folder: Path

    @property
    def result(self) -> RunResult:
        """result.json. A run that is marked as running and holds no lock was killed, and reads as interrupted."""
        result = cast(RunResult, read_mapping(self.folder / RESULT_FILE))
        if result.get("status") == "running" and not _is_locked(self.folder):
            result["status"] = "interrupted"
        return result

    @property
    def config(self) -> JsonObject:
        return read_mapping(self.folder / CONFIG_FILE, lambda text: yaml.load(text, _YAML_LOADER))

    @property
    def history(self) -> list[EpochRecord]:
        path = self.folder / METRICS_FILE
        try:
            return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
        except ValueError as error:
            raise InputError(f"{path} is corrupt ({error}). resume={self.folder} writes it again.") from error

    def read_result_or_error(self) -> RunResult:
        """Return `result`, or a failed one if result.json is missing or corrupt."""
        try:
            return self.result
        except InputError as error:
            return {"status": "failed", "error": str(error)}

    def write_result(self, result: RunResult) -> None:
        write_text_atomically(self.folder / RESULT_FILE, dump_json(result, indent=2) + "\n")


def read_mapping(path: Path, parse: Callable[[str], JsonObject] = json.loads) -> JsonObject:
    """Return the mapping in the file `path`, or raise an `InputError`."""
    try:
        return dict(parse(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
        raise InputError(f"{path} is missing or corrupt ({error}).") from error


def choose_run_directory(task_name: str, out: str | None) -> Path:
    """Return the directory for a new run or sweep, without creating it."""
    if out is None:
        return OUTPUTS_DIRECTORY / task_name / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    directory = expand_user_path(out)
    require_unused(directory)
    return directory


def require_unused(directory: Path) -> None:
    """Raise an `InputError` unless a new run can be written to `directory`."""
    if any((directory / name).exists() for name in RUN_FILES):
        raise InputError(f"{directory} already holds a run. Resume it with resume={directory}, or choose another out=.")
    existing_path = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not existing_path.is_dir():
        raise InputError(f"out={directory} can't be a directory, as {existing_path} is a file. Choose another out=.")


@contextlib.contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, and keep other processes from writing it. The system releases a dead process's lock."""
    import filelock  # here, because `rnnlab runs` needs no lock for a finished run

    lock = filelock.FileLock(directory / _LOCK_FILE)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=1)
    except filelock.Timeout as error:
        raise InputError(f"Another process is writing {directory}. Wait for it, or stop it first.") from error
    except OSError as error:
        raise InputError(f"Can't write to {directory}: {error.strerror}. Choose another with out=.") from error
    try:
        yield
    finally:
        lock.release()


def _is_locked(directory: Path) -> bool:
    import filelock

    try:
        with filelock.FileLock(directory / _LOCK_FILE, timeout=0):
            return False
    except OSError:
        return True

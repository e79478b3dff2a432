"""Find the run or checkpoint that `ckpt=` or `resume=` names."""

import os
from pathlib import Path

from rnnlab.errors import InputError
from rnnlab.runs.directory import BEST_CHECKPOINT, LAST_CHECKPOINT
from rnnlab.runs.latest import find_latest
from rnnlab.runs.leaderboard import Leaderboard
from rnnlab.utils.filesystem import expand_user_path


def locate_path(name: str | os.PathLike[str]) -> Path:
    """Return the existing path that `name` stands for, which may be `latest`."""
    if str(name) == "latest":
        return find_latest()
    path = expand_user_path(name)
    if not path.exists():
        raise InputError(f"There is no {path}. `rnnlab runs` lists the runs here.")
    return path


def find_checkpoint(name: str | os.PathLike[str]) -> Path:
    """Return the checkpoint file `name`, a run's best checkpoint, or that of the best run in a directory."""
    path = locate_path(name)
    if path.is_file():
        return path
    is_run = (path / BEST_CHECKPOINT).exists() or (path / LAST_CHECKPOINT).exists()
    directories = [path] if is_run else _rank_run_directories(path)
    for file_name in (BEST_CHECKPOINT, LAST_CHECKPOINT):
        for directory in directories:
            if (directory / file_name).exists():
                return directory / file_name
    raise InputError(f"{path} holds no checkpoint. Give ckpt= a run directory or a .safetensors file.")


def _rank_run_directories(directory: Path) -> list[Path]:
    leaderboard = Leaderboard(directory)
    if len(leaderboard.groups) > 1:
        best_runs = ", ".join(group.results[0]["folder"] for group in leaderboard.groups[:3])
        raise InputError(
            f"{directory} has no single best run, as its runs differ in data or in what they predict. "
            f"Give ckpt= one of them, such as {best_runs}."
        )
    return [Path(result["folder"]) for result in leaderboard.results]

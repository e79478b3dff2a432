"""Where configuration files are searched for."""

from dataclasses import dataclass
from pathlib import Path

from rnnlab.errors import InputError
from rnnlab.utils.filesystem import expand_user_path
from rnnlab.utils.typing import PathLike

DEFAULT_CONFIG_NAME = "config"

_RESULT_FILE = "result.json"  # beside a run's config.yaml


@dataclass(frozen=True)
class ConfigSources:
    """The user's directories, by falling priority, and the name of the primary file in one of them or in conf/."""

    directories: tuple[Path, ...] = ()
    config_name: str = DEFAULT_CONFIG_NAME

    def find_primary_file(self) -> Path | None:
        """Return the user's primary file, or None if rnnlab's own is used."""
        files = (directory / f"{self.config_name}.yaml" for directory in self.directories)
        return next((file for file in files if file.is_file()), None)

    def find_run_config(self) -> Path | None:
        """Return the primary file if it is in a run directory, which is then trained again."""
        file = self.find_primary_file()
        return file if file and file.with_name(_RESULT_FILE).exists() else None


def create_sources(
    config_dir: PathLike | None = None, config_path: PathLike | None = None, config_name: str | None = None
) -> ConfigSources:
    """Return the sources that `--config-dir`, `--config-path` and `--config-name` give."""
    directories = []
    for flag, name in (("--config-path", config_path), ("--config-dir", config_dir)):
        if name is not None:
            if not expand_user_path(name).is_dir():
                raise InputError(f"{flag}: there is no directory {name}. Give a file's name with --config-name.")
            directories.append(expand_user_path(name).absolute())
    sources = ConfigSources(tuple(directories), (config_name or DEFAULT_CONFIG_NAME).removesuffix(".yaml"))
    needs_primary_file = config_path is not None or sources.config_name != DEFAULT_CONFIG_NAME
    if needs_primary_file and sources.find_primary_file() is None:
        location = " or ".join(map(str, directories)) or "rnnlab's conf directory"
        raise InputError(
            f"There is no {sources.config_name}.yaml in {location}. "
            "Give the file's directory with --config-path, and its name with --config-name."
        )
    return sources

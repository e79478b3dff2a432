"""Finding named data: in RNNLAB_DATA, then in the cache, then at its publisher."""

import hashlib
import http.client
import logging
import os
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from rnnlab.errors import InputError
from rnnlab.utils import progress
from rnnlab.utils.filesystem import expand_user_path, get_cache_directory, replace_atomically

DOWNLOAD_TIMEOUT = 30  # seconds without data
_MAY_DOWNLOAD = ContextVar("may_download", default=True)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Download:
    relative_path: str  # below a data directory
    url: str
    verify: Callable[[Path], bool]
    hint: str = ""  # added to the error message


def create_checksum_verifier(algorithm: str, prefix: str) -> Callable[[Path], bool]:
    """Return a function that tells whether a file's hexadecimal digest starts with `prefix`."""
    return lambda path: hashlib.new(algorithm, path.read_bytes(), usedforsecurity=False).hexdigest().startswith(prefix)


def get_data_directories() -> list[Path]:
    """Return the directories to search, in order. Downloads go to the last."""
    user_directory = os.environ.get("RNNLAB_DATA")
    return [*([expand_user_path(user_directory)] if user_directory else []), get_cache_directory() / "data"]


def find_data_file(relative_path: str) -> Path | None:
    paths = (directory / relative_path for directory in get_data_directories())
    return next((path for path in paths if path.exists()), None)


@contextmanager
def forbid_downloads() -> Iterator[None]:
    """Within the block, raise an `InputError` for named data that is not on this machine."""
    token = _MAY_DOWNLOAD.set(False)
    try:
        yield
    finally:
        _MAY_DOWNLOAD.reset(token)


def require_download_permission(name: str) -> None:
    if not _MAY_DOWNLOAD.get():
        raise InputError(f"{name} is not on this machine.")


def fetch_file(download: Download) -> Path:
    """Return the local path of `download`, downloading and verifying it if there is none."""
    if existing_path := find_data_file(download.relative_path):
        return existing_path
    require_download_permission(download.relative_path)
    path = get_data_directories()[-1] / download.relative_path
    logger.info(f"Downloading {download.url}")
    try:
        with urllib.request.urlopen(download.url, timeout=DOWNLOAD_TIMEOUT) as response:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replace_atomically(path) as partial:
                with partial.open("wb") as file, progress.create_bar(path.name, response.length, "B") as advance:
                    while block := response.read(1 << 16):
                        advance(file.write(block))
                if not download.verify(partial):
                    raise OSError("the download is incomplete, or is another file")
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f"Can't download {download.url} ({error}). Get it in another way and save it as {path}, or as "
            f"{download.relative_path} in the directory that RNNLAB_DATA names. {download.hint}".strip()
        ) from error
    return path

"""Opening files, compressed files and archives."""

import bz2
import gzip
import lzma
import os
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from rnnlab.errors import InputError
from rnnlab.utils.limits import require_memory

MEMORY_PER_BYTE = 10  # of memory that reading a file takes, for each of its uncompressed bytes

_DECOMPRESSORS: dict[str, Callable[[Path], IO[bytes] | gzip.GzipFile]] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
_READ_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error)
_IGNORED_NAMES = ("thumbs.db", "desktop.ini", "__macosx")


def require_file(path: Path) -> Path:
    """Return `path` if it is a regular file or a directory."""
    if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises for a name that is too long)
        raise InputError(f"There is no file {path}. Check the name and the working directory.")
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device, and can't be read twice. Save it as a file.")
    return path


def get_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path` that names its format, ignoring a compression suffix."""
    return (path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path).suffix.lower()


def require_memory_for(path: Path, byte_count: int, memory_per_byte: int = MEMORY_PER_BYTE) -> None:
    require_memory(memory_per_byte * byte_count, f"Reading {path}", "Use a part of it.")


@contextmanager
def open_binary(path: Path) -> Iterator[IO[bytes]]:
    """Open `path`, decompressing it if its suffix says so."""
    decompressor = _DECOMPRESSORS.get(require_file(path).suffix.lower())
    try:
        with decompressor(path) if decompressor else path.open("rb") as file:
            yield file  # type: ignore[misc]  # GzipFile is no IO[bytes] in typeshed
    except _READ_ERRORS as error:
        raise InputError(f"Can't read {path}: {getattr(error, 'strerror', None) or error}.") from error


def list_files(directory: Path) -> list[Path]:
    """Return the files below `directory`, following links, without hidden and system files."""
    files = []
    ancestors = {str(directory): {directory.resolve()}}
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        visited = ancestors.pop(parent)
        resolved = {name: Path(parent, name).resolve() for name in subdirectories if not is_ignored(name)}
        subdirectories[:] = [name for name, target in resolved.items() if target not in visited]
        ancestors |= {os.path.join(parent, name): visited | {resolved[name]} for name in subdirectories}  # noqa: PTH118
        files += [Path(parent, name) for name in names if not is_ignored(name)]
    return sorted(file for file in files if file.is_file())


def is_ignored(name: str) -> bool:
    return name.startswith(".") or name.lower() in _IGNORED_NAMES


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in (".zip", ".tgz") or get_suffix(path) == ".tar"


@contextmanager
def extract_if_archive(path: Path) -> Iterator[Path]:
    """Yield `path`, or for an archive its only file or its top directory, extracted for the time being."""
    if require_file(path).is_dir() or not is_archive(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary, path.name)
        root.mkdir()
        try:
            _extract(path, root)
        except (*_READ_ERRORS, zipfile.BadZipFile, tarfile.TarError, RuntimeError, ValueError) as error:
            raise InputError(f"Can't extract {path} ({error}). Extract it yourself, and give its contents.") from error
        while root.is_dir() and len(entries := list(root.iterdir())) == 1:
            root = entries[0]
        yield root


def _extract(path: Path, root: Path) -> None:
    total_size = 0
    for name, size, member in _iterate_members(path):
        total_size += size
        require_memory_for(path, total_size)
        parts = [part for part in PurePosixPath(name.replace("\\", "/")).parts if part != "/"]
        if any(map(is_ignored, parts)):  # also ".."
            continue
        if sys.platform == "win32":  # a colon would name a drive or an alternate data stream
            parts = [part.replace(":", "_") for part in parts]
        target = root.joinpath(*parts)
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            shutil.copyfileobj(member, file)


def _iterate_members(path: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Yield the name, size and contents of each regular file in the archive `path`."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zip_archive:
            require_memory_for(path, sum(info.file_size for info in zip_archive.infolist()))
            for info in zip_archive.infolist():
                if not info.is_dir():
                    with zip_archive.open(info) as member:
                        yield info.filename, info.file_size, member
        return
    with tarfile.open(path) as tar_archive:
        for entry in tar_archive:
            if entry.isfile() and (contents := tar_archive.extractfile(entry)):
                yield entry.name, entry.size, contents

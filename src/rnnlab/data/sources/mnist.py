"""MNIST and Fashion-MNIST, in their IDX format."""

import contextlib
import gzip
import socket
import sys
import tempfile
from pathlib import Path

import numpy as np

from rnnlab.config.schema import TaskConfig
from rnnlab.data.examples import Examples, RawSplits
from rnnlab.data.sources import downloads
from rnnlab.errors import InputError

IDX_FILES = [f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]

_CLOTHES = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]


def load_mnist(task: TaskConfig) -> RawSplits:
    return _load_idx_splits("mnist", "MNIST", list("0123456789"))


def load_fashion_mnist(task: TaskConfig) -> RawSplits:
    return _load_idx_splits("fashion-mnist", "FashionMNIST", _CLOTHES)


def _load_idx_splits(name: str, torchvision_name: str, labels: list[str]) -> RawSplits:
    roots = downloads.get_data_directories()
    candidates = [root / subdirectory for root in roots for subdirectory in (name, f"{torchvision_name}/raw")]
    candidates.append(Path("/usr/share/datasets") / name)
    complete = [directory for directory in candidates if all((directory / file).exists() for file in IDX_FILES)]
    directory = complete[0] if complete else _download_idx_files(name, torchvision_name)
    paths = [directory / file for file in IDX_FILES]
    return RawSplits(_read_idx(paths[0], paths[1], labels), test=_read_idx(paths[2], paths[3], labels))


def _read_idx(images_path: Path, labels_path: Path, labels: list[str]) -> Examples:
    pixels = np.frombuffer(gzip.decompress(images_path.read_bytes()), np.uint8, offset=16)
    class_ids = np.frombuffer(gzip.decompress(labels_path.read_bytes()), np.uint8, offset=8)
    return Examples(pixels.reshape(-1, 28, 28), [labels[class_id] for class_id in class_ids.tolist()])


def _download_idx_files(name: str, torchvision_name: str) -> Path:
    downloads.require_download_permission(name)
    directory = downloads.get_data_directories()[-1] / name
    previous_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(downloads.DOWNLOAD_TIMEOUT)  # torchvision takes no timeout
    try:
        import torchvision

        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory) as staging, contextlib.redirect_stdout(sys.stderr):
            dataset = getattr(torchvision.datasets, torchvision_name)(staging, download=True)
            for file in IDX_FILES:
                (Path(dataset.raw_folder) / file).replace(directory / file)
    except (OSError, RuntimeError, ImportError) as error:
        hint = " On Debian or Ubuntu: apt install dataset-fashion-mnist." if name == "fashion-mnist" else ""
        cause = " ".join(str(error).split())
        raise InputError(
            f"Can't download {name} ({cause}). Put {', '.join(IDX_FILES)} in {directory}.{hint}"
        ) from error
    finally:
        socket.setdefaulttimeout(previous_timeout)
    return directory

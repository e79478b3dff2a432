"""The named data sets. Each is one function from the task's keys to its splits."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rnnlab.config.schema import TaskConfig
from rnnlab.data.examples import RawSplits
from rnnlab.data.sources import generated, mnist, probes, published, speech
from rnnlab.data.sources.custom import load_custom_source
from rnnlab.data.sources.downloads import get_data_directories
from rnnlab.errors import InputError, create_unknown_name_error


class Source(NamedTuple):
    kind: str
    load: Callable[[TaskConfig], RawSplits | dict[str, Path]]  # examples, or each split's file, read as a user's is


SOURCES = {
    "fashion-mnist": Source("classify", mnist.load_fashion_mnist),
    "mnist": Source("classify", mnist.load_mnist),
    "toutiao": Source("classify", published.load_toutiao),
    "news-sample": Source("classify", published.get_news_sample_paths),
    "imdb": Source("classify", published.load_imdb),
    "surnames": Source("classify", published.load_surnames),
    "spoken-digits": Source("classify", speech.load_spoken_digits),
    "adding": Source("regress", probes.generate_adding),
    "copy": Source("tag", probes.generate_copy),
    "parity": Source("classify", probes.generate_parity),
    "letter-swap": Source("tag", generated.generate_letter_swap),
    "hello": Source("tag", generated.generate_hello),
    "ewt": Source("tag", published.fetch_ewt),
    "counting": Source("counting", generated.generate_counting),
    "shakespeare": Source("language", published.fetch_shakespeare),
    "cmudict": Source("transduce", published.load_cmudict),
    "etth1": Source("forecast", published.fetch_etth1),
}


def open_source(task: TaskConfig) -> RawSplits | dict[str, Path]:
    """Return the splits of `task.source`, as examples or as files."""
    if task.has_custom_source:
        return load_custom_source(task)
    names = [name for name, source in SOURCES.items() if source.kind == task.kind]
    if task.source not in names:
        raise create_unknown_name_error("task.source", str(task.source), names)
    try:
        return SOURCES[task.source].load(task)
    except (OSError, EOFError, ValueError, LookupError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        directories = " or ".join(map(str, get_data_directories()))
        raise InputError(
            f"The {task.source} data in {directories} is corrupt ({error}). Delete it, or download it again."
        ) from error

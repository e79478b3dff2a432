"""The Free Spoken Digit Dataset."""

import contextlib
import io
import re
import tarfile
from pathlib import Path

from rnnlab.config.schema import TaskConfig
from rnnlab.data.examples import Examples, RawSplits
from rnnlab.data.readers.audio import decode_audio
from rnnlab.data.sources.downloads import Download, fetch_file

_RECORDING_COUNT = 3000
_TEST_RECORDING_COUNT = 5  # the publisher's test split: each speaker's first recordings of each digit
_RECORDING_NAME = re.compile(r"(?:^|/)recordings/(?P<digit>\d)_[a-z]+_(?P<index>\d+)\.wav$")


def _verify_archive(path: Path) -> bool:
    with contextlib.suppress(tarfile.TarError, EOFError), tarfile.open(path) as archive:
        return sum(bool(_RECORDING_NAME.search(name)) for name in archive.getnames()) == _RECORDING_COUNT
    return False


SPOKEN_DIGITS = Download(
    "spoken_digits/recordings.tar.gz",
    "https://github.com/Jakobovski/free-spoken-digit-dataset/archive/26eb9aaf76e81b692f806f9140c2d2777410d7a1.tar.gz",
    _verify_archive,
)


def load_spoken_digits(task: TaskConfig) -> RawSplits:
    recordings = []
    with tarfile.open(fetch_file(SPOKEN_DIGITS)) as archive:
        for member in archive:
            if (match := _RECORDING_NAME.search(member.name)) and (file := archive.extractfile(member)):
                recordings.append((match, decode_audio(io.BytesIO(file.read()), member.name)))
    recordings.sort(key=lambda recording: recording[0].string)
    examples = Examples([audio for _, audio in recordings], [match["digit"] for match, _ in recordings])
    is_test = [int(match["index"]) < _TEST_RECORDING_COUNT for match, _ in recordings]
    train = examples.take([row for row, test in enumerate(is_test) if not test])
    return RawSplits(train, test=examples.take([row for row, test in enumerate(is_test) if test]))

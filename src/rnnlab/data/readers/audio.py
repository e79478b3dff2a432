"""Audio files."""

from pathlib import Path
from typing import IO

import numpy as np

from rnnlab.data.examples import Audio
from rnnlab.data.readers.files import open_binary
from rnnlab.errors import InputError
from rnnlab.utils.extras import require_extra

AUDIO_SUFFIXES = frozenset({".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au"})
MAX_AUDIO_SECONDS = 600

_MAX_SAMPLE_COUNT = 120_000_000  # of all channels: ten minutes of stereo at 96 kHz


def read_audio(path: Path) -> Audio:
    """Return the recording in `path`, with its channels averaged."""
    with open_binary(path) as binary:
        return decode_audio(binary, str(path))


def decode_audio(binary: IO[bytes], name: str) -> Audio:
    """Return the recording in the seekable file `binary`; `name` is for messages."""
    with require_extra("audio", "Reading audio"):
        import soundfile

    try:
        with soundfile.SoundFile(binary) as file:
            seconds = file.frames / file.samplerate
            if seconds > MAX_AUDIO_SECONDS or file.frames * file.channels > _MAX_SAMPLE_COUNT:
                raise InputError(
                    f"{name} lasts {seconds:,.0f} s, and the limit is {MAX_AUDIO_SECONDS} s of stereo at 96 kHz. "
                    "Cut it into clips."
                )
            audio = Audio(file.read(dtype="float32", always_2d=True).mean(1), file.samplerate)
    except (soundfile.SoundFileError, OSError) as error:
        cause = getattr(error, "error_string", error)
        raise InputError(
            f"Can't read the audio file {name} ({cause}). Save it as WAV or FLAC, or remove it."
        ) from error
    if not np.isfinite(audio.samples).all():
        raise InputError(f"{name} holds NaN or infinity. Save it again, or remove it.")
    return audio

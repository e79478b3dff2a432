"""Convert a request's JSON values to a model's inputs. No string reaches code that could open it as a path."""

from __future__ import annotations

import base64
import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rnnlab.config.scopes import InputType
from rnnlab.data.examples import Audio, ImageArray
from rnnlab.data.readers.audio import read_audio
from rnnlab.data.readers.images import read_image
from rnnlab.errors import InputError
from rnnlab.inference.predictor import Predictor
from rnnlab.inference.server import limits
from rnnlab.tasks.results import Prediction
from rnnlab.utils.extras import require_extra

if TYPE_CHECKING:
    import pandas as pd

_IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")
_MAX_FLOAT32 = float(np.finfo(np.float32).max)


def predict_json_inputs(predictor: Predictor, values: Sequence[object]) -> list[Prediction]:
    """Return the prediction for each of `values`, or raise `InputError` if one doesn't suit the model."""
    decode = _DECODERS.get(predictor.config.task.kind) or _DECODERS[predictor.task.input_type]
    return predictor.predict(map(decode, values))  # lazily: decoded files can be far larger than the request


def check_total_size(kind: str, input_type: InputType, values: Sequence[object]) -> None:
    """Raise `InputError` if `values` exceed a limit on one request, where its bytes don't bound the model's work."""
    if kind == "transduce":
        character_count = sum(len(_decode_text(value)) for value in values)
        _check_total(character_count, limits.MAX_TOTAL_TRANSDUCE_LENGTH, "characters")
    elif input_type == "image":
        pixel_count = sum(_count_pixels(value) for value in values if not isinstance(value, list))
        _check_total(pixel_count, limits.MAX_TOTAL_IMAGE_PIXELS, "pixels")
    elif input_type == "audio":
        sizes = list(map(_measure_audio, values))
        _check_total(sum(seconds for seconds, _ in sizes), limits.MAX_TOTAL_AUDIO_SECONDS, "seconds of audio")
        _check_total(sum(sample_count for _, sample_count in sizes), limits.MAX_TOTAL_AUDIO_SAMPLES, "samples")


def _check_total(total: float, limit: int, unit: str) -> None:
    if total > limit:
        raise InputError(f"The inputs total {total:,.0f} {unit}, and the limit is {limit:,}. Send fewer per request.")


def _count_pixels(value: object) -> int:
    """Return the pixel count in the header of the image file `value`."""
    try:
        with Image.open(io.BytesIO(_decode_base64(value)), formats=_IMAGE_FORMATS) as image:
            pixel_count = image.width * image.height
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"An input is not an image in one of the formats {', '.join(_IMAGE_FORMATS)}.") from error
    if pixel_count > limits.MAX_IMAGE_PIXELS:
        raise InputError(f"An image has {pixel_count:,} pixels, and the limit is {limits.MAX_IMAGE_PIXELS:,}.")
    return pixel_count


def _measure_audio(value: object) -> tuple[float, int]:
    """Return the seconds, and the samples of all channels, in the header of the audio file `value`."""
    with require_extra("audio", "Reading audio"):
        import soundfile

    try:
        header = soundfile.info(io.BytesIO(_decode_base64(value)))
    except soundfile.SoundFileError as error:
        raise InputError("An input is not an audio file. Send WAV or FLAC.") from error
    return header.duration, header.frames * header.channels


def _decode_text(value: object, max_length: int = limits.MAX_TEXT_LENGTH) -> str:
    if not isinstance(value, str):
        raise InputError("This model reads text, so each input must be a string.")
    if len(value) > max_length:
        raise InputError(f"An input has {len(value):,} characters, and the limit is {max_length:,}.")
    return value


def _decode_array(value: object) -> NDArray[np.float64]:
    """Return nested lists of numbers as an array, in which null is NaN."""
    if isinstance(value, list) and value:
        items = np.array(value, object)
        if items.size and items.ndim <= 3 and all(map(_is_number_or_null, items.flat)):
            return items.astype(np.float64)
    raise InputError(
        "This model reads numbers, so each input must be a list of finite numbers, or of equally long lists."
    )


def _is_number_or_null(value: object) -> bool:
    return value is None or (isinstance(value, int | float) and abs(value) <= _MAX_FLOAT32)


def _decode_image(value: object) -> ImageArray:
    if isinstance(value, list):
        pixels = _decode_array(value)
        if not np.array_equal(pixels, pixels.clip(0, 255).round()):
            raise InputError("An image's pixels must be integers from 0 to 255.")
        return pixels.astype(np.uint8)
    _count_pixels(value)  # refuses other formats
    with _save_file(value) as path:
        return read_image(path)


def _decode_audio(value: object) -> Audio:
    with _save_file(value) as path:
        return read_audio(path)


def _decode_base64(value: object) -> bytes:
    if not isinstance(value, dict) or not isinstance(value.get("base64"), str):
        raise InputError('Send each file\'s contents as {"base64": "..."}. The server opens no paths.')
    try:
        return base64.b64decode(value["base64"], validate=True)
    except ValueError as error:
        raise InputError(f"An input is not valid base64: {error}.") from error


@contextlib.contextmanager
def _save_file(value: object) -> Iterator[Path]:
    """Yield a temporary file with the contents of `value`, so that the readers treat it as they do a user's file."""
    contents = _decode_base64(value)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "input")
        path.write_bytes(contents)
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), "input")) from error


def _decode_series(value: object) -> NDArray[np.float64] | pd.DataFrame:
    if not isinstance(value, list) or not value or not all(isinstance(row, dict) for row in value):
        return _decode_array(value)
    if any(row.keys() != value[0].keys() for row in value):
        raise InputError("Every row of a table must have the same keys. Use null for a missing value.")
    if any(isinstance(cell, list | dict) for row in value for cell in row.values()):
        raise InputError("Each value in a table's row must be a number, a string or null.")

    import pandas as pd

    return pd.DataFrame(value)


# By task kind, or else by input type.
_DECODERS: dict[str, Callable[[object], object]] = {
    "transduce": lambda value: _decode_text(value, limits.MAX_TRANSDUCE_LENGTH),
    "forecast": _decode_series,
    "text": _decode_text,
    "numeric": _decode_array,
    "image": _decode_image,
    "audio": _decode_audio,
}

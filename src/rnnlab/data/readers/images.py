"""Image files and arrays."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from rnnlab.data.examples import ImageArray
from rnnlab.errors import InputError

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".pgm", ".ppm"})
MAX_IMAGE_SIDE = 64

_BIT_DEPTHS = (8, 10, 12, 14, 16)


def read_image(path: Path) -> ImageArray:
    """Return the pixels of `path`: upright, on white where transparent, shrunk to fit, and gray if it has no color."""
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode == "F" or image.mode.startswith("I"):
                image = Image.fromarray(_scale_to_bytes(np.asarray(image), is_float=image.mode == "F"))
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise InputError(f"Can't read the image {path} ({error}). Save it again, or remove it.") from error
    image.thumbnail((MAX_IMAGE_SIDE, MAX_IMAGE_SIDE))
    pixels = np.array(image.convert("RGB"))
    return pixels[..., 0].copy() if (pixels == pixels[..., :1]).all() else pixels


def get_common_shape(images: Sequence[ImageArray] | ImageArray) -> tuple[int, ...]:
    """Return the most frequent size of `images`, with three channels if any has color."""
    if isinstance(images, np.ndarray):
        return tuple(images.shape[1:])
    size = Counter(image.shape[:2] for image in images).most_common(1)[0][0]
    return (*size, 3) if any(image.ndim == 3 for image in images) else tuple(size)


def fit_image(image: object, shape: Sequence[int]) -> ImageArray:
    """Return `image`, a path or an array of bytes, resized to `shape`."""
    pixels = read_image(Path(image)) if isinstance(image, os.PathLike) else np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise InputError("This model reads images. Give path=IMAGE or, in Python, paths or arrays of bytes.")
    return np.asarray(Image.fromarray(pixels).convert("RGB" if len(shape) == 3 else "L").resize((shape[1], shape[0])))


def _scale_to_bytes(pixels: ImageArray, is_float: bool) -> ImageArray:
    """Map the smallest customary range that holds `pixels`, or else their own range, to 0 to 255."""
    values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
    low = min(0, values.min())
    sizes = [1] * is_float + [2**depth - 1 for depth in _BIT_DEPTHS]
    high = next((size for size in sizes if low == 0 and values.max() <= size), max(values.max(), 0))
    return ((values - low) * (255 / (high - low))).round().astype(np.uint8)

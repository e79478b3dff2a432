import numpy as np
import pytest
from PIL import Image

from rnnlab.data.readers.images import read_image
from tests.helpers.files import get_error_message, write_file

PIXELS = np.linspace(0, 255, 64).astype(np.uint8).reshape(8, 8)


@pytest.mark.parametrize(
    "pixels",
    [
        PIXELS.astype(np.float32) / 255,
        PIXELS.astype(np.float32),
        PIXELS.astype(np.int32),
        PIXELS.astype(np.uint16) * 16,
        PIXELS.astype(np.uint16) * 257,
    ],
    ids=["unit floats", "floats", "int32", "12 bits", "16 bits"],
)
def test_pixel_depths_keep_their_contrast(pixels, tmp_path):
    Image.fromarray(pixels).save("a.tif")
    assert abs(read_image(tmp_path / "a.tif").astype(int) - PIXELS).max() <= 1


def test_corrupt_png_is_refused(tmp_path):
    Image.fromarray(PIXELS).save("a.png")
    content = (tmp_path / "a.png").read_bytes()
    start = content.index(b"IDAT")
    short_chunk = content[: start - 4] + (5).to_bytes(4, "big") + content[start:]
    for corrupt in (content[:50], short_chunk):
        assert "Can't read the image" in get_error_message(read_image, write_file("b.png", corrupt))

import io

import cv2
import numpy as np
import pytest
from helpers import noise
from PIL import Image, ImageOps

from flawspot.errors import ImageError
from flawspot.images import fingerprint, read_image

PIXELS = noise(1, 96, 64)


def encoded(kind, image=None, **options):
    content = io.BytesIO()
    (image or Image.fromarray(PIXELS)).save(content, kind, **options)
    return content.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "WEBP"])
def test_every_kind_of_source_gives_the_same_rgb_pixels(kind, tmp_path):
    path = tmp_path / "größe 部品.img"
    path.write_bytes(content := encoded(kind, lossless=True))
    for source in (path, str(path), content, Image.open(io.BytesIO(content)), PIXELS):
        np.testing.assert_array_equal(read_image(source), PIXELS)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_agrees_with_pillow(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(kind, exif=exif, subsampling=0, lossless=True)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    np.testing.assert_allclose(read_image(content).astype(int), expected, atol=2)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("L", "JPEG"), ("L", "PNG"), ("P", "PNG"), ("RGBA", "PNG"), ("CMYK", "JPEG"), ("1", "BMP")],
)
def test_colour_modes_agree_with_pillow(mode, kind):
    content = encoded(kind, Image.fromarray(PIXELS).convert(mode))
    expected = np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))
    assert np.abs(np.atleast_3d(read_image(content)).astype(int) - expected).mean() < 1


JPEG = encoded("JPEG")
LZW = encoded("TIFF", compression="tiff_lzw")
DAMAGED = {
    "empty": b"",
    "text": b"not a picture",
    "cut JPEG": JPEG[: len(JPEG) // 2],
    "cut and closed JPEG": JPEG[: len(JPEG) // 2] + b"\xff\xd9",
    **{f"cut {kind}": encoded(kind)[:-900] for kind in ("PNG", "BMP", "TIFF", "WEBP")},
    "zeroed TIFF": LZW[:2000] + bytes(9000) + LZW[11_000:],
    "16-bit TIFF": cv2.imencode(".tif", PIXELS.astype(np.uint16) * 16)[1].tobytes(),
    "16-bit": cv2.imencode(".png", PIXELS.astype(np.uint16) * 16)[1].tobytes(),
    "two pages": encoded("TIFF", save_all=True, append_images=[Image.fromarray(PIXELS)]),
}


@pytest.mark.parametrize("fault", DAMAGED)
def test_a_file_that_cannot_be_read_whole_is_one_line_that_names_it(fault, tmp_path):
    (tmp_path / "part.jpg").write_bytes(DAMAGED[fault])
    with pytest.raises(ImageError, match=r"part\.jpg: [^\n]+\Z"):
        read_image(tmp_path / "part.jpg")


@pytest.mark.parametrize(
    "source",
    [
        np.zeros((8, 8), np.float32),
        np.zeros((3, 8, 8), np.uint8),
        np.zeros((0, 8), np.uint8),
        None,
        Image.new("I;16", (8, 8)),
    ],
)
def test_other_sources_are_refused_and_not_guessed_at(source):
    with pytest.raises(ImageError):
        read_image(source)


def test_a_fingerprint_follows_the_picture_and_not_the_file():
    grey = PIXELS[..., 0]
    assert fingerprint(read_image(encoded("PNG"))) == fingerprint(read_image(encoded("BMP")))
    assert fingerprint(grey) == fingerprint(np.dstack([grey] * 3))
    assert fingerprint(PIXELS) != fingerprint(PIXELS[::-1])

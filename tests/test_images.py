import io

import cv2
import numpy as np
import pytest
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from flawspot.decoding.depth import levels_for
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


def deep(suffix, pixels, gain=16):
    values = pixels.astype(np.uint16) * gain
    return cv2.imencode(suffix, values[..., ::-1] if values.ndim == 3 else values)[1].tobytes()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("gain", [4, 16, 256, 257])
@pytest.mark.parametrize("pixels", [PIXELS, PIXELS[..., 0]], ids=["colour", "grey"])
def test_deep_camera_data_keeps_its_contrast(suffix, gain, pixels):
    content = deep(suffix, pixels, gain)
    for source in (content, Image.open(io.BytesIO(content)), pixels.astype(np.uint16) * gain):
        np.testing.assert_array_equal(read_image(source), pixels)


def test_with_levels_a_dark_frame_stays_dark_and_another_depth_is_refused():
    np.testing.assert_array_equal(read_image(deep(".png", PIXELS // 8), (0, 4095)), PIXELS // 8)
    glint = PIXELS.astype(np.uint16) * 4
    glint[0, 0] = 4000
    assert (read_image(glint, (0, 1023))[0, 0] == 255).all()
    with pytest.raises(ImageError, match="trained on 0 to 4095"):
        read_image(deep(".png", PIXELS, 256), (0, 4095))


@given(st.integers(0, 65_535), st.integers(0, 65_535))
def test_levels_hold_the_values_and_leave_them_contrast(a, b):
    low, high = sorted((a, b))
    darkest, brightest = read_image(np.array([[low, high]], np.uint16), levels_for(low, high))[0]
    assert int(brightest) - darkest >= min(high - low, 62) // 2


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"restart_marker_rows": 1}])
def test_a_zeroed_sector_anywhere_in_a_jpeg_is_noticed(options):
    content = encoded("JPEG", Image.fromarray(noise(2, 200, 120) // 4 + 90), quality=90, **options)
    for start in range(0, len(content) - 512, 97):
        with pytest.raises(ImageError):
            read_image(content[:start] + bytes(512) + content[start + 512 :])


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_zeros_that_belong_in_a_file_are_no_damage(options, mode):
    flat, ramp = np.full((600, 800), 128, np.uint8), np.tile(np.arange(800) // 4, (600, 1))
    partly = flat.copy()
    partly[:200] = noise(3, 800, 200)[..., 0]
    for grey in (flat, ramp.astype(np.uint8), partly):
        image = Image.fromarray(grey).convert(mode)
        content = encoded("JPEG", image, comment=bytes(200), **options) + bytes(4096)
        assert read_image(content).shape[:2] == grey.shape
        assert read_image(encoded("WEBP", image)).shape[:2] == grey.shape


JPEG, PROGRESSIVE = encoded("JPEG"), encoded("JPEG", progressive=True)
STRIPS = encoded("TIFF", compression="jpeg")
WEBP = encoded("WEBP")
DEEP = deep(".tif", PIXELS)
LZW = encoded("TIFF", compression="tiff_lzw")
DAMAGED = {
    "empty": b"",
    "text": b"not a picture",
    "cut JPEG": JPEG[: len(JPEG) // 2],
    "cut and closed JPEG": JPEG[: len(JPEG) // 2] + b"\xff\xd9",
    **{f"cut {kind}": encoded(kind)[:-900] for kind in ("PNG", "BMP", "TIFF", "WEBP")},
    "zeroed TIFF": LZW[:2000] + bytes(9000) + LZW[11_000:],
    "zeroed JPEG": JPEG[:1500] + bytes(40) + JPEG[1540:],
    "JPEG closed between scans": PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xda")] + b"\xff\xd9",
    "zeroed 12-bit colour TIFF": DEEP[:2000] + bytes(9000) + DEEP[11_000:],
    "cut 12-bit PNG": deep(".png", PIXELS)[:-900],
    "zeroed TIFF of JPEG strips": STRIPS[:1500] + bytes(512) + STRIPS[2012:],
    "zeroed WebP": WEBP[:1500] + bytes(512) + WEBP[2012:],
    "float TIFF": cv2.imencode(".tif", PIXELS.astype(np.float32))[1].tobytes(),
    "two pages": encoded("TIFF", save_all=True, append_images=[Image.fromarray(PIXELS)]),
}


@pytest.mark.parametrize("mode", ["L", "RGB", "YCbCr", "CMYK"])
def test_a_whole_tiff_of_jpeg_strips_is_read(mode):
    image = Image.fromarray(noise(4, 300, 400)).convert(mode)
    assert read_image(encoded("TIFF", image, compression="jpeg")).shape[:2] == (400, 300)


def test_harmless_quirks_of_a_header_change_no_pixel():
    scan, table = JPEG.index(b"\xff\xda") + 11, JPEG.index(b"\xff\xdb")
    for quirky in (
        JPEG[:scan] + bytes(3) + JPEG[scan + 3 :],
        JPEG.replace(b"JFIF\0\1", b"JFIF\0\2"),
        JPEG[:table] + bytes(2) + JPEG[table:],
    ):
        assert quirky != JPEG
        np.testing.assert_array_equal(read_image(quirky), read_image(JPEG))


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
        Image.new("F", (8, 8)),
        Image.open(io.BytesIO(DAMAGED["cut and closed JPEG"])),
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

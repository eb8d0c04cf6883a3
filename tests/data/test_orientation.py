import io
import struct

import numpy as np
import pytest
from PIL import Image

from polytome.data.images import ImageFormat, Upload, as_images, read_image

FORM = ImageFormat(16, "stretch")
UPRIGHT = np.kron([[0, 80], [160, 240]], np.ones((8, 8))).astype(np.uint8)
ORIENTATION = (274, 3, 1, struct.pack("<H", 6))

pytestmark = pytest.mark.filterwarnings("ignore:::PIL")


def sideways(kind, *entries):
    """Each entry is a tag, a type, a count, and a value or its offset."""
    table = b"".join(struct.pack("<HHL4s", *entry) for entry in sorted(entries))
    head = b"Exif\0\0II*\0" + struct.pack("<LH", 8, len(entries))
    exif = (head + table).ljust(70, b"\0") + struct.pack("<LL", 6, 1) * 8
    content = io.BytesIO()
    Image.fromarray(np.rot90(UPRIGHT)).save(content, kind, exif=exif, quality=95)
    return Upload("photo", content.getvalue())


def is_upright(item):
    return np.abs(read_image(item, FORM)[..., 0] - UPRIGHT.astype(int)).mean() < 5


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("tag", [256, 271, 282, 296, 306, 700, 34665, 34853])
def test_a_tag_of_any_wrong_type_leaves_the_picture_upright(kind, tag):
    for data_type in range(14):
        for count in (1, 2, 5):
            for value in (b"7\0\0\0", b"@\0\0\0", b"\xff\xff\0\0"):
                other = (283 if tag == 296 else 296, 3, 1, b"\2")
                file = sideways(kind, ORIENTATION, (tag, data_type, count, value), other)
                assert is_upright(file), (data_type, count, value)


def test_a_pillow_image_with_a_mistyped_tag_is_upright():
    image = Image.open(io.BytesIO(sideways("JPEG", ORIENTATION, (296, 2, 2, b"2")).content))
    assert is_upright(as_images([image]).items[0])


@pytest.mark.parametrize(
    "written",
    [(1, 1, b"\6"), (2, 2, b"6"), (3, 2, b"\6\0\6"), (4, 1, b"\6"), (5, 1, b"@"), (7, 1, b"\6")],
)
def test_the_orientation_itself_may_have_the_wrong_type(written):
    assert is_upright(sideways("JPEG", (274, *written)))


@pytest.mark.parametrize("exif", [b"Exif\0\0", b"Exif\0\0II*\0\xff", b"Exif\0\0not a directory"])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_unreadable_exif_data_is_passed_over(kind, exif):
    content = io.BytesIO()
    Image.fromarray(UPRIGHT).save(content, kind, exif=exif, quality=95)
    assert is_upright(Upload("photo", content.getvalue()))


@pytest.mark.parametrize("kind", ["TIFF", "AVIF"])
def test_a_format_whose_decoder_turns_it_is_turned_once(kind):
    exif, content = Image.Exif(), io.BytesIO()
    exif[274] = 6
    Image.fromarray(np.rot90(UPRIGHT)).save(content, kind, exif=exif)
    assert is_upright(Upload("photo", content.getvalue()))


def test_a_phones_heic_is_read_upright(tmp_path):
    from pillow_heif import from_pillow

    exif, path = Image.Exif(), tmp_path / "photo.heic"
    exif[274] = 6
    photo = Image.fromarray(np.rot90(UPRIGHT)).convert("RGB").resize((64, 64), Image.NEAREST)
    from_pillow(photo).save(path, exif=exif.tobytes(), quality=95)
    assert is_upright(path)
    assert is_upright(Upload("photo", path.read_bytes()))
    assert "HEIF" not in Image.OPEN


@pytest.mark.parametrize("tag", [271, 282, 296, 700, 34665, 34853, 40965])
@pytest.mark.parametrize("turned", [False, True])
def test_a_tiffs_side_tags_may_have_the_wrong_type(tag, turned):
    content, stand_in = io.BytesIO(), struct.pack("<HHL4s", 65_000, 3, 1, b"\7")
    picture = Image.fromarray(np.rot90(UPRIGHT, turned))
    picture.save(content, "TIFF", tiffinfo={274: 6 if turned else 1, 65_000: 7})
    assert stand_in in content.getvalue()
    for data_type in range(14):
        for count in (1, 2, 5):
            for value in (b"7\0\0\0", b"\xff\xff\xff\xff"):
                entry = struct.pack("<HHL4s", tag, data_type, count, value)
                file = Upload("photo", content.getvalue().replace(stand_in, entry))
                assert is_upright(file), (data_type, count, value)

import numpy as np
import pytest
from PIL import Image

from polytome.data.images import ImageFormat, as_images
from polytome.data.levels import EIGHT_BITS

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
SCALES = {
    "floats to 1": (RAMP / 255).astype("f4"),
    "floats to 255": RAMP.astype("f4"),
    "32 bits to 255": RAMP.astype("i4"),
    "16 bits to 255": RAMP.astype("u2"),
    "12 bits": (RAMP * (4095 / 255)).round().astype("u2"),
    "16 bits": RAMP.astype("u2") * 257,
}
NARROW = {
    "thermal": RAMP.astype("u2") + 51_150,
    "10 bits": RAMP.astype("u2") * 4,
    "degrees": (RAMP / 4 - 20).astype("f4"),
    "floats from -1": (RAMP / 127.5 - 1).astype("f4"),
    "faint floats": (RAMP * 1e-5).astype("f4"),
    "32 bits": RAMP.astype("i4") + 2_000_000_000,
}


@pytest.fixture(params=["files", "Pillow", "list", "array"])
def given(request, tmp_path):
    def images(*frames):
        if request.param in ("list", "array"):
            return as_images(list(frames) if request.param == "list" else np.stack(frames))
        paths = [tmp_path / f"{index}.tif" for index in range(len(frames))]
        for path, frame in zip(paths, frames, strict=True):
            Image.fromarray(frame).save(path)
        return as_images(paths if request.param == "files" else [*map(Image.open, paths)])

    return images


def decoded(images, levels):
    return next(images.decoded(ImageFormat(16, "stretch", levels), len(images)))


def grey(images, levels):
    batch = decoded(images, levels)
    assert not batch.problems
    return batch.pixels[..., 0]


@pytest.mark.parametrize("name", SCALES | NARROW)
def test_frames_on_any_scale_keep_all_their_greys(name, given):
    images = given((SCALES | NARROW)[name])
    assert (grey(images, images.levels()) == RAMP).all()


@pytest.mark.parametrize("name", SCALES)
def test_a_model_of_8_bit_photos_reads_their_deep_copies(name, given):
    assert given(RAMP).levels() == EIGHT_BITS
    assert (grey(given(SCALES[name]), EIGHT_BITS) == RAMP).all()


@pytest.mark.parametrize("trained", ["floats to 1", "floats to 255", "12 bits"])
@pytest.mark.parametrize("later", ["floats to 1", "16 bits"])
def test_a_frame_on_another_usual_scale_is_not_flattened(trained, later, given):
    levels = given(SCALES[trained]).levels()
    assert (grey(given(SCALES[later]), levels) == RAMP).all()
    assert (grey(given(RAMP), levels) == RAMP).all()


@pytest.mark.parametrize("scale", [1 / 255, 1.0, 257.0])
def test_a_dim_picture_reads_as_its_8_bit_copy(scale, given):
    images = given((RAMP // 16 * scale).astype("f4"))
    assert (grey(images, images.levels()) == RAMP // 16).all()


@pytest.mark.parametrize(
    ("name", "odd"),
    [("floats to 1", odd) for odd in (np.nan, np.inf, -np.inf, 1.01, -9999, 3e38)]
    + [("floats to 255", np.nan), ("thermal", 0), ("thermal", 65_535), ("12 bits", 65_535)],
)
def test_one_odd_pixel_spoils_no_other(name, odd, given):
    frame = (SCALES | NARROW)[name].copy()
    frame[5, 5] = odd
    images = given(frame)
    assert (grey(images, images.levels()) != RAMP).sum() == 1


def test_a_hotter_frame_stays_brighter_even_if_it_is_rare():
    cool = (RAMP // 8).astype("u2") + 51_150
    images = as_images([cool] * 301 + [cool + 69] + [cool] * 300)
    assert images.levels() == (51_150, 51_250)
    assert grey(images, images.levels())[301].min() == 176


def test_a_frame_far_outside_the_range_is_named_and_flattens_no_other(given):
    images = given(*[NARROW["thermal"]] * 20, np.zeros((16, 16), "u2"))
    batch = decoded(images, images.levels())
    assert (batch.pixels[0, ..., 0] == RAMP).all()
    assert list(batch.problems) == [20]
    assert "training images, from 51150 to 51405" in batch.problems[20]


def test_a_frame_of_nothing_but_nan_is_named(given):
    images = given(SCALES["floats to 1"], np.full((16, 16), np.nan, "f4"))
    assert "finite" in decoded(images, images.levels()).problems[1]


def test_an_unsigned_32_bit_tiff_is_bright_in_its_upper_half(tmp_path):
    import cv2

    cv2.imwrite(tmp_path / "a.tif", (RAMP.astype("u4") << 24).view("i4"), [259, 1])
    signed, unsigned = (b"S\1\3\0\1\0\0\0" + kind for kind in (b"\2", b"\1"))
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes().replace(signed, unsigned))
    images = as_images([tmp_path / "a.tif"])
    assert (grey(images, images.levels()) == RAMP).all()


@pytest.mark.parametrize("dtype", ["f2", "f8", "i8", ">u2"])
def test_colour_arrays_of_any_number_type_are_read(dtype):
    rgb = np.dstack([RAMP, RAMP.T, RAMP // 2])
    images = as_images(rgb[None].astype(dtype))
    assert (decoded(images, images.levels()).pixels == rgb).all()


def test_a_model_with_no_range_keeps_the_fixed_rule(tmp_path):
    for name, expected in [
        ("16 bits", RAMP),
        ("floats to 1", RAMP),
        ("floats to 255", RAMP > 128),
        ("12 bits", (SCALES["12 bits"] / 257).round()),
    ]:
        Image.fromarray(SCALES[name]).save(tmp_path / "a.tif")
        images = as_images([tmp_path / "a.tif", Image.open(tmp_path / "a.tif")])
        assert (grey(images, None) == expected).all()
    # Such models refused these arrays, so there is no answer to keep.
    assert (grey(as_images([SCALES["floats to 255"], SCALES["16 bits"]]), None) == RAMP).all()


def test_the_rule_states_a_range_that_is_not_8_bit():
    assert "51150 becomes 0 and 51250 becomes 255" in ImageFormat(8, "crop", (51150, 51250)).rule
    assert "becomes" not in ImageFormat(8, "crop").rule

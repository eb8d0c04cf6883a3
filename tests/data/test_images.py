import numpy as np
import pytest
from helpers import draw_photos, save_photos
from PIL import Image

from polytome import InputError
from polytome.data.folders import find_images, find_labelled
from polytome.data.images import ImageFormat, Images, as_images, read_image

FORM = ImageFormat(32, "stretch")


def test_every_exif_orientation_comes_out_upright(shared):
    upright, *others = (
        read_image(p, FORM).astype(int) for p in find_images(shared / "data/formats/exif")
    )
    assert len(others) == 7
    assert max(np.abs(other - upright).mean() for other in others) < 3


def test_every_public_sample_reads_and_agrees_with_its_twin(shared):
    read = {p.stem: read_image(p, FORM).astype(int) for p in find_images(shared / "data/formats")}
    twins = [(name, name.replace("basi", "basn")) for name in read if name.startswith("basi")]
    twins += [("basn6a16", "basi6a16"), ("16bit.cropped", "16bit.MM.cropped")]
    twins += [
        (name, "tbwn3p08") for name in ("tbbn2c16", "tbgn2c16", "tbrn2c08", "tbbn3p08", "tbyn3p08")
    ]
    for one, other in twins:
        assert np.abs(read[one] - read.get(other, read[one])).mean() < 3, one
    assert len(np.unique(read["basn0g16"])) > 200
    assert read["tbwn0g16"][0, 0].tolist() == read["tbbn0g04"][0, 0].tolist() == [255] * 3
    assert np.abs(read["pil_sample_cmyk"] - read["pil_sample_rgb"]).mean() < 12


@pytest.mark.parametrize(
    ("image", "suffix", "expected"),
    [
        (Image.fromarray(np.full((8, 8), 257 * 100, np.uint16)), "png", [100] * 3),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "webp", [255] * 3),
        (Image.new("LA", (8, 8), (0, 128)), "png", [127] * 3),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "tif", [255, 0, 0]),
        (Image.new("RGB", (8, 8), (0, 0, 255)).convert("P"), "gif", [0, 0, 255]),
    ],
)
def test_modes_become_the_rgb_that_a_viewer_shows(image, suffix, expected, tmp_path):
    image.save(tmp_path / f"a.{suffix}")
    assert read_image(tmp_path / f"a.{suffix}", FORM)[4, 4].tolist() == expected


def test_a_crop_keeps_the_centre_square():
    wide = np.zeros((40, 120, 3), np.uint8)
    wide[:, 30:90] = 200
    assert (read_image(wide, ImageFormat(8, "crop")) == 200).all()


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6 9000 9000 255 ")
    with pytest.raises(InputError, match="past the limit"):
        read_image(tmp_path / "a.ppm", FORM)


def test_a_broken_image_keeps_its_place(tmp_path):
    images, labels = draw_photos(7, seed=0)
    paths = save_photos(tmp_path, images, labels)
    paths[4].write_bytes(paths[4].read_bytes()[:300])
    batches = list(Images(paths).decoded(FORM, 3))
    assert [list(batch.problems) for batch in batches] == [[], [1], []]
    assert (np.concatenate([batch.pixels for batch in batches])[5:] == images[5:]).all()


@pytest.mark.parametrize(
    "X",
    [
        np.zeros((2, 8, 8), complex),
        np.zeros((8, 8, 3), "u1"),
        np.zeros((2, 3, 8, 8), "u1"),
        "a.jpg",
    ],
)
def test_arrays_that_could_be_misread_are_refused(X):
    with pytest.raises(InputError):
        as_images(X)


def test_folders_give_classes_groups_and_splits(tmp_path):
    names = ["train/a/1.JPG", "train/a/day1/2.jpg", "train/b/3.png", "test/a/4.jpg", "val/b/5.jpg"]
    names += ["train/_unsure/6.jpg", "train/.cache/7.jpg", "train/b/._3.png", "train/c/notes.txt"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "train/a/loop").symlink_to(tmp_path / "train/a")
    found = find_labelled([tmp_path], training=True)
    assert (found.names, found.labels) == (names[:3], ["a", "a", "b"])
    assert [bool(group) for group in found.groups] == [False, True, False]
    assert "'test', 'val'" in found.notes[0]
    assert find_labelled([tmp_path], training=False).names == ["test/a/4.jpg"]
    assert find_labelled([tmp_path / "test", tmp_path / "val"], training=True).labels == ["a", "b"]

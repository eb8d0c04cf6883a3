"""With real backbones, on small frames."""

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import draw_photos, save_photos
from numpy.testing import assert_allclose
from scipy.linalg import sqrtm

import polytome
from polytome import ImageClassifier
from polytome.export import export_onnx
from polytome.families.details import DetailFamily, DetailRecipe
from polytome.families.gp import GPFamily
from polytome.inputs import photo_details, photo_extractors, photo_training
from polytome.runtime import feature_cache
from polytome.training import recipes

RESNET = {"backbone": "timm/resnet18.a1_in1k", "image_size": 32, "folds": 2, "random_state": 0}


def plates(n, seed, side=112):
    """Mottled plates. A third have a speck somewhere, and a third a short scratch."""
    random, labels = np.random.default_rng(seed), np.resize(["good", "speck", "scratch"], n)
    images = random.normal(140, 6, (n, side, side)) + random.normal(0, 15, (n, 1, 1))
    for image, label in zip(images, labels, strict=True):
        y, x = random.integers(4, side - 16, 2)
        height, width = {"good": (0, 0), "speck": (4, 4), "scratch": (1, 14)}[label]
        image[y : y + height, x : x + width] -= 70
    return images.clip(0, 255).astype(np.uint8), labels


@pytest.fixture
def backbone_runs(monkeypatch, tmp_path):
    """Counts the photos that go through a backbone, with a feature cache that starts empty."""
    (tmp_path / "features").mkdir()
    monkeypatch.setattr(feature_cache, "folder", lambda: tmp_path / "features")
    counts, original = [], photo_extractors.in_batches

    def counting(function, rows, size):
        counts.extend([len(rows)] * photo_extractors.is_pretrained(function.args[0]))
        return original(function, rows, size)

    monkeypatch.setattr(photo_extractors, "in_batches", counting)
    return counts


def test_square_roots_agree_with_scipy(random):
    X = random.normal(size=(2, 60, 8))
    matrices = X.mT @ X
    found = photo_details._square_roots(jnp.asarray(matrices, jnp.float32))
    assert_allclose(found, [sqrtm(each) for each in matrices], atol=1e-3)


def test_the_default_finds_a_few_pixels_anywhere_and_saves_and_exports(hub, tmp_path):
    model = ImageClassifier(image_size=112, folds=3, random_state=0).fit(*plates(75, 0))
    images, labels = plates(30, 1)
    assert model.score(images, labels) >= 0.96
    assert {"oddities", "turned spots"} <= set(model.fitted_.training.feature_shares)
    model.save(tmp_path / "m")
    loaded = polytome.load(tmp_path / "m")
    assert_allclose(
        loaded.predict_proba(images[:1]), model.predict_proba(images[:2])[:1], atol=1e-4
    )
    assert export_onnx(loaded, tmp_path / "m.onnx").items == 6


def test_a_class_that_a_turn_would_change_is_learned(hub):
    def arrows(n, seed):
        images, labels = plates(n, seed, 56)[0], np.resize(["up", "down"], n)
        for image, label in zip(images, labels, strict=True):
            upright = image if label == "up" else image[::-1]
            for row in range(16):
                upright[20 + row, 28 - row : 28 + row] = 30
        return images, labels

    model = ImageClassifier(image_size=56, folds=2, random_state=0).fit(*arrows(30, 0))
    assert model.score(*arrows(20, 1)) == 1


def test_no_photo_goes_through_the_backbone_twice(hub, backbone_runs, tmp_path, monkeypatch):
    images, labels = draw_photos(33, 0)
    first = ImageClassifier(**RESNET).fit(images[:30], labels[:30])
    assert sum(backbone_runs) == 30
    # By content, and not by name or form.
    paths = save_photos(tmp_path, images, labels)
    ImageClassifier(**RESNET).fit(paths, labels)
    first.score(paths, labels)
    assert sum(backbone_runs) == 33
    ImageClassifier(**RESNET | {"image_size": 36}).fit(images[:30], labels[:30])
    assert sum(backbone_runs) == 63

    for path in feature_cache.entries():
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    mended = ImageClassifier(**RESNET).fit(images[:30], labels[:30])
    assert sum(backbone_runs) == 93
    assert polytome.clear_cache() > 0
    monkeypatch.setenv("POLYTOME_FEATURE_CACHE_MB", "0")
    uncached = ImageClassifier(**RESNET).fit(images[:30], labels[:30])
    assert not feature_cache.entries()
    for other in (mended, uncached):
        assert (other.predict_proba(images) == first.predict_proba(images)).all()


def test_the_cache_keeps_to_its_size_and_to_the_start_of_a_larger_set(backbone_runs, monkeypatch):
    monkeypatch.setenv("POLYTOME_FEATURE_CACHE_MB", "1")
    entry = [np.ones(300_000, np.uint8)]
    for since, keys in ((0, "abcde"), (2**40, "xy")):
        cache = feature_cache.FeatureCache(since)
        for key in keys:
            cache.put(key, entry)
        kept = {path.stem for path in feature_cache.entries()}
        assert kept == set("abc") if not since else len(kept) == 3 and kept > set("xy")


def test_the_cache_is_private_and_the_command_clears_it(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("POLYTOME_CACHE_DIR", str(tmp_path / "cache"))
    feature_cache.FeatureCache(0).put("a", [np.ones(3_000_000, np.uint8)])
    assert (tmp_path / "cache/features").stat().st_mode & 0o077 == 0
    assert "holds 3 MB" in " ".join(cli("cache").out.split())
    assert "Deleted 3 MB" in cli("cache", "--clear").out
    (tmp_path / "cache/features").chmod(0o777)
    feature_cache.FeatureCache(0).put("a", [np.ones(3)])
    assert not list((tmp_path / "cache/features").iterdir())


def test_many_photos_are_solved_in_chunks_from_disk(hub, monkeypatch):
    family = DetailFamily(DetailRecipe(mixing_rows=20, chunk_rows=40))
    monkeypatch.setattr(recipes, "photo_families", lambda *_: [family, GPFamily()])
    monkeypatch.setattr(photo_training, "MEMORY_BYTES", 0)
    monkeypatch.setattr(photo_training, "_SCALING_MAPS", 30)
    model = ImageClassifier(**RESNET).fit(*draw_photos(150, 0))
    assert model.score(*draw_photos(30, 1)) == 1

from dataclasses import replace

import numpy as np
import pytest
from helpers import draw_photos, save_photos
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_digits

import polytome
from polytome import GPClassifier, ImageClassifier, InputError
from polytome.estimators.photo_choices import PhotoChoices
from polytome.inputs import photo_extractors
from polytome.nn.convnet import ConvRecipe
from polytome.training import recipes
from polytome.training.scenes import find_scenes


@pytest.fixture(scope="module")
def digits():
    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    return (data.images[order] * 15).astype(np.uint8), data.target[order]


@pytest.mark.parametrize(
    "settings",
    [
        {"classifier": "cnn"},
        {"features": "pixels", "classifier": GPClassifier(n_inducing=200)},
        {"features": ["autoencoder"], "classifier": "mlp", "unlabelled": np.zeros((9, 8, 8), "u1")},
    ],
    ids=["cnn", "pixels", "autoencoder"],
)
def test_each_method_reads_digits_saves_and_loads(settings, digits, tmp_path):
    X, y = digits
    model = clone(ImageClassifier(folds=2, random_state=0, **settings)).fit(X[:1200], y[:1200])
    assert model.score(X[1200:], y[1200:]) > 0.93
    model.save(tmp_path / "m.polytome")
    loaded = polytome.load(tmp_path / "m.polytome")
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()
    assert_allclose(loaded.predict_proba(X[:1]), model.predict_proba(X)[:1], atol=1e-5)
    assert loaded.unlabelled is None


@pytest.mark.parametrize(
    ("count", "side", "features"),
    [(300, 500, ("backbone", "colour")), (60_000, 28, ()), (300, 28, ("pixels", "colour"))],
)
def test_the_default_follows_size_and_number(count, side, features):
    assert PhotoChoices()._features(count, side, alone=True)[0] == features


def test_paths_and_arrays_agree_and_a_foreign_colour_is_unknown(photo_model, tmp_path):
    images, labels = draw_photos(9, seed=1)
    paths = save_photos(tmp_path, images, labels)
    assert (photo_model.predict(paths) == labels).all()
    assert (photo_model.predict_proba(paths) == photo_model.predict_proba(images)).all()
    assert photo_model.predict_proba(images[:0]).shape == (0, 3)
    assert set(photo_model.decide(draw_photos(5, 0, {"plum": (90, 30, 140)})[0])) == {"unknown"}
    with pytest.raises(InputError, match=r"nowhere\.jpg"):
        photo_model.predict([tmp_path / "nowhere.jpg"])


def test_features_are_computed_once_and_names_stay_out_of_the_file(monkeypatch, tmp_path):
    paths = save_photos(tmp_path, *(data := draw_photos(30, seed=0)))
    (tmp_path / "private-name.jpg").write_bytes(b"not an image")
    calls, extract = [], photo_extractors._see
    monkeypatch.setattr(photo_extractors, "_see", lambda *a: calls.append(1) or extract(*a))
    with pytest.warns(UserWarning, match="private-name"):
        model = ImageClassifier("colour", "gp").fit(
            [tmp_path / "private-name.jpg", *paths], ["lime", *data[1]]
        )
    assert len(calls) == 1
    assert model.out_of_fold_.rows.tolist() == list(range(1, 31))
    model.save(tmp_path / "m.polytome")
    assert b"private-name" not in (tmp_path / "m.polytome").read_bytes()


def test_look_alikes_share_a_scene_and_a_lone_scene_is_flagged(random):
    truth = np.concatenate([np.arange(80) // 10, np.full(20, 8)])
    features = random.normal(size=(9, 50))[truth] + 0.1 * random.normal(size=(100, 50))
    scenes = find_scenes(features.__getitem__, (truth == 8).astype(int))
    assert (
        len(set(zip(truth[:80], scenes.scene[:80], strict=True)))
        == len(set(scenes.scene[:80]))
        == 8
    )
    assert scenes.lone_classes == [1]


def test_photos_that_all_look_alike_are_not_one_scene(random):
    labels, belt = np.arange(200) % 2, 5 * random.normal(size=50)
    # Half were taken under another lamp, which tells more than the class does.
    lamp = (np.arange(200) // 100)[:, None] * 3 * random.normal(size=50)
    features = belt + lamp + random.normal(size=(200, 50)) + 0.3 * labels[:, None]
    scenes = find_scenes(features.__getitem__, labels)
    assert len(set(scenes.scene)) > 150
    assert scenes.lone_classes == []


def test_the_default_sorts_shop_citrus_offline_from_its_file(shared, hub, tmp_path, monkeypatch):
    train, test = (
        sorted((shared / "data/images/shop-citrus" / p).glob("*/*")) for p in ("train", "test")
    )
    ImageClassifier(random_state=0).fit(train, [p.parent.name for p in train]).save(tmp_path / "m")
    monkeypatch.setattr("polytome.inputs.pretrained._weights_file", None)
    assert polytome.load(tmp_path / "m").score(test, [p.parent.name for p in test]) >= 0.92


def test_the_convolutional_network_grows_only_for_harder_images(digits, monkeypatch):
    recipe = ConvRecipe(channels=(4, 8, 8), dense_size=16, fewest_steps=100, growths=((3, 4),))
    monkeypatch.setattr(recipes, "ConvRecipe", lambda epochs: replace(recipe, epochs=epochs))

    def fitted(X, y, **settings):
        model = ImageClassifier(classifier="cnn", folds=1, random_state=0, **settings).fit(X, y)
        (network,) = model.fitted_.predictor.ensembles[0].members()
        return network.hidden.weight.shape[1], model.fitted_.training.log_loss

    X, y = digits
    turned = np.stack([np.rot90(image, index % 4) for index, image in enumerate(X)])
    (small, worse), (large, better) = fitted(turned, y, epochs=2), fitted(turned, y)
    assert (small, large) == (16, 48)
    assert better < 0.7 * worse
    assert fitted(*draw_photos(600, 0, side=8))[0] == 16

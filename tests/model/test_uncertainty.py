import jax
import numpy as np
import pandas as pd
import pytest
from helpers import draw_photos, fruit_frame, notes_frame
from numpy.testing import assert_allclose
from scipy.special import entr

import polytome
from polytome import Classifier, GPClassifier, MLPClassifier, gp, report
from polytome.gp import sites

OVERLAP, GAP = [[0.5]], [[6.5]]


@pytest.fixture(scope="module")
def line():
    """Two classes that overlap at 0.5, and a third beyond an empty stretch."""
    random = np.random.default_rng(0)
    X = np.concatenate(
        [random.normal(0, 1, 150), random.normal(1, 1, 150), random.normal(10, 0.5, 80)]
    )
    return X[:, None], np.repeat([0, 1, 2], [150, 150, 80])


@pytest.mark.parametrize(
    "model",
    [
        GPClassifier(),
        GPClassifier(folds=1, calibration=False),
        GPClassifier("deep", folds=2),
        GPClassifier(inducing_method="greedy", n_inducing=30, folds=2),
        GPClassifier(
            inducing_method="kmeans",
            inference="lbfgs",
            n_inducing=8,
            max_steps=60,
            folds=1,
            calibration=False,
        ),
        MLPClassifier(),
        Classifier(families=["linear"]),
        Classifier(families=["network", "gp", "trees"], folds=3),
    ],
    ids=repr,
)
def test_overlap_is_aleatoric_and_an_empty_stretch_is_epistemic(model, line, tmp_path):
    model.set_params(random_state=0).fit(*line).save(tmp_path / "m")
    grid = np.vstack([OVERLAP, GAP, np.linspace(-3, 12, 30)[:, None]])
    aleatoric, epistemic = polytome.load(tmp_path / "m").uncertainty(grid)
    assert min(aleatoric.min(), epistemic.min()) >= 0
    assert_allclose(aleatoric + epistemic, entr(model.predict_proba(grid)).sum(axis=1), atol=1e-12)
    assert aleatoric[0] > 0.55 > 0.12 > epistemic[0]
    assert epistemic[1] > 0.3 * (aleatoric[1] + epistemic[1])
    assert_allclose(model.uncertainty(GAP).epistemic, epistemic[1:2], atol=1e-5)
    assert model.novelty(GAP) > 20


def test_a_network_is_not_sure_of_what_lies_far_beyond_its_data(line):
    model = MLPClassifier(random_state=0).fit(*line)
    near, far = model.predict_proba([[10], [40]])
    assert near[2] > 0.99 > 0.85 > far[2] > 0.5
    aleatoric, epistemic = model.uncertainty([[40]])
    assert epistemic > 0.5 > 0.05 > aleatoric


def test_more_rows_leave_less_to_learn(random):
    y, middle = np.arange(2000) % 2, np.linspace(-1, 2, 20)[:, None]
    X = (y + random.normal(size=2000))[:, None]
    few, many = (GPClassifier(folds=2, random_state=0).fit(X[:n], y[:n]) for n in (40, 2000))
    assert few.uncertainty(middle).epistemic.mean() > 3 * many.uncertainty(middle).epistemic.mean()


def test_variances_and_the_epistemic_part_agree_with_nuts(random):
    X = random.normal(size=(60, 2)) + np.resize([[0, 0], [2, 0], [3, 4]], (60, 2))
    y, new = np.arange(60) % 3, random.uniform(-4, 7, (150, 2))
    fast = GPClassifier(folds=1, calibration=False, random_state=0).fit(X, y)
    own, inputs = fast.model_, fast.model_inputs(new)
    with jax.enable_x64(True):
        model = gp.SVGP(gp.freeze(own.kernel), gp.Softmax(3, n_points=8), own.inducing_points)
        run = gp.fit_mcmc(model, fast.model_inputs(X), y, chains=2, warmup=150, draws=400).model
        exact = np.sqrt(run.predict_latent(inputs)[1]), run.uncertainty(inputs).epistemic
        assert_allclose(fast.predict_latent(new), own.predict_latent(inputs), atol=1e-9)
        draws = np.asarray(gp.sample_posterior(own, inputs[:9], 20_000))
    assert_allclose(draws.var(axis=0), fast.predict_latent(new[:9])[1], rtol=0.05)
    ours = np.sqrt(fast.predict_latent(new)[1]), fast.uncertainty(new).epistemic
    for found, truth in zip(ours, exact, strict=True):
        assert np.corrcoef(found.ravel(), truth.ravel())[0, 1] > 0.9
        assert found.mean() == pytest.approx(truth.mean(), rel=0.25)


def test_sites_give_a_regressions_variances_even_when_few_are_kept(random):
    points, new, kernel = (
        random.uniform(0, 5, (200, 1)),
        random.uniform(-2, 7, (50, 1)),
        gp.Matern52(9.0),
    )
    precisions = random.uniform(0.01, 0.25, (200, 2)) * (points < [[2, 5]]) + 1e-9
    with jax.enable_x64(True):
        gram, across = np.asarray(kernel(points)), np.asarray(kernel(points, new))
    solved = [np.linalg.solve(gram + np.diag(1 / own), across) for own in precisions.T]
    exact = 9 - (across * solved).sum(axis=1).T
    assert_allclose(
        sites.SiteVariances(kernel, points, precisions, 10**6)(new)[0], exact, rtol=1e-4
    )
    few = sites.SiteVariances(kernel, points, precisions, 2 * 50**2)
    assert few.cells == 2 * 50**2
    inside = (new[:, 0] > 0.3) & (new[:, 0] < 4.7)
    assert_allclose(few(new)[0][inside], exact[inside], rtol=0.25)


def test_the_kernels_variance_follows_the_noise_in_the_labels(random):
    X = random.normal(size=(600, 2))

    def variance(noise):
        y = X[:, 0] + noise * random.normal(size=600) > 0
        return float(
            GPClassifier(folds=1, calibration=False, random_state=0)
            .fit(X, y)
            .model_.kernel.variance
        )

    assert variance(0) > 3 * variance(3)


def test_the_default_gp_gives_its_latents(line):
    model = GPClassifier(random_state=0).fit(*line)
    mean, variance = model.predict_latent([[-1.5], [2.5], [10], *OVERLAP, *GAP])
    assert mean[:3].argmax(axis=1).tolist() == [0, 1, 2]
    assert variance.shape == (5, 3)
    assert (variance[4, :2] > 1.1 * variance[3, :2]).all()


def test_a_blank_is_no_lack_of_data(fruit_model):
    row = fruit_frame(1, seed=1).assign(hue=np.nan, weight_g=np.nan)
    aleatoric, epistemic = fruit_model.uncertainty(row)
    assert aleatoric > 0.7 > 0.2 > epistemic


def test_the_command_and_the_frame_have_the_same_two_columns(cli, fruit_model, fruit_file):
    (frame := fruit_frame(40, seed=3, spread=4)).to_csv("new.csv", index=False)
    expected, names = np.column_stack(fruit_model.uncertainty(frame)), ["aleatoric", "epistemic"]
    assert_allclose(
        cli("predict", fruit_file, "new.csv", "--uncertainty").frame[names], expected, atol=1e-6
    )
    assert_allclose(fruit_model.predict_frame(frame, uncertainty=True)[names], expected)
    assert "epistemic" not in cli("predict", fruit_file, "new.csv").frame


def test_like_photos_and_like_notes_embed_together(photo_model):
    notes = notes_frame(150, seed=0)
    reader = Classifier(text="note", families=["linear"], random_state=0).fit(notes, "label")
    for model, (X, y) in (
        (photo_model, draw_photos(60, seed=1)),
        (reader, (notes, notes["label"].to_numpy())),
    ):
        vectors = model.embed(X)
        centres = np.stack([vectors[y == name].mean(axis=0) for name in model.classes_])
        nearest = np.linalg.norm(vectors[:, None] - centres, axis=2).argmin(axis=1)
        assert (model.classes_[nearest] == y).mean() > 0.9
        assert model.uncertainty(X).epistemic.shape == (len(y),)


def test_a_convolutional_deep_kernel_sorts_photos_and_doubts_a_new_colour():
    model = polytome.ImageClassifier(classifier="deep_gp", folds=1, epochs=30, random_state=0)
    model.fit(*draw_photos(150, seed=0, side=16))
    images, labels = draw_photos(30, seed=1, side=16)
    others = draw_photos(10, seed=2, colours={"plum": (90, 20, 160)}, side=16)[0]
    assert model.score(images, labels) == 1
    assert np.median(model.uncertainty(others).epistemic) > 3 * np.median(
        model.uncertainty(images).epistemic
    )


def test_the_plot_holds_the_uncertainty_along_a_column(line, fruit_model, fruit):
    model = MLPClassifier(folds=2, random_state=0).fit(
        X := pd.DataFrame({"size": line[0][:, 0]}), line[1]
    )
    axes = report.plot_uncertainty(model, X, line[1]).axes[0]
    x, height = axes.collections[0].get_paths()[0].vertices.T
    assert axes.get_xlabel() == "size"
    assert height.max() == pytest.approx(model.uncertainty(x[:, None]).aleatoric.max(), rel=1e-4)
    flat = report.plot_uncertainty(fruit_model, *fruit, columns=["hue", "weight_g"])
    assert [axes.get_xlabel() for axes in flat.axes[:2]] == ["hue", "hue"]
    with pytest.raises(polytome.InputError, match="'weight_g', 'hue'"):
        report.plot_uncertainty(fruit_model, fruit[0], columns="grower")

import copy
import dataclasses
import itertools
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    FAULTS,
    draw_photos,
    fruit_frame,
    notes_frame,
    save_photos,
    sparse_rows,
    tickets_frame,
)
from numpy.testing import assert_allclose

import polytome
from polytome import Classifier, ImageClassifier, InputError, MLPClassifier, report


def assert_adds_up(model, X, explanation):
    assert_allclose(
        explanation.base + explanation.contributions.sum(axis=1),
        model.predict_proba(X).max(axis=1),
        atol=1e-5,
    )
    for item in explanation:
        for column, parts in item.parts.items():
            assert sum(size for _, size in parts) == pytest.approx(item.contributions[column])


def test_contributions_are_close_to_exact_shapley_values(random):
    X = random.normal(size=(1500, 8))
    y = np.column_stack([X[:, 0] * X[:, 1], X[:, 2] - X[:, 3], X[:, 4] * (X[:, 5] > 0)]).argmax(
        axis=1
    )
    model, background, rows = MLPClassifier(folds=1, random_state=0).fit(X, y), X[:32], X[32:42]
    masks = np.array(list(itertools.product([False, True], repeat=8)))
    weights = np.array([1 / (8 * math.comb(7, n)) for n in range(8)] + [0])
    signed = np.where(
        masks, weights[masks.sum(axis=1) - 1, None], -weights[masks.sum(axis=1), None]
    )
    exact = []
    for row, label in zip(rows, model.predict(rows), strict=True):
        chances = model.predict_proba(np.where(masks[:, None], row, background).reshape(-1, 8))
        exact.append(chances[:, label].reshape(256, 32).mean(axis=1) @ signed)
    explanation = model.explain(rows, background=background)
    assert_allclose(explanation.contributions, exact, atol=0.04)
    assert np.corrcoef(explanation.contributions.ravel(), np.ravel(exact))[0, 1] > 0.99
    assert_adds_up(model, rows, explanation)


def test_columns_keep_their_names_places_and_values(fruit):
    X = fruit[0].assign(site="north")[["site", "ripe", "hue", "grower", "weight_g"]]
    model = MLPClassifier(folds=2, random_state=0).fit(X, fruit[1])
    explanation = model.explain(X[:8], X, fruit[1])
    assert_adds_up(model, X[:8], explanation)
    assert explanation.columns == list(X)
    sizes = np.abs(explanation.contributions).mean(axis=0)
    assert sizes[0] == 0
    assert sizes[[1, 3]].max() < 0.05 < 0.15 < sizes[[2, 4]].min()
    assert_allclose(explanation.base, 1 / 3, atol=0.04)
    assert explanation[0].values["hue"] == str(X["hue"][0])
    assert explanation[5].values["weight_g"] == ""
    first, *others = explanation[1].similar
    assert (first.position, first.name, round(first.distance, 4)) == (1, 2, 0)
    assert {each.label for each in others} == {"lime"}
    assert_allclose(model.explain(X[3:4]).contributions[0], explanation.contributions[3], atol=1e-9)
    against = model.explain(X[:1], toward="lime")
    assert against.probabilities == pytest.approx(model.predict_proba(X[:1])[0, 1])
    with pytest.raises(InputError, match="'lemon', 'lime'"):
        model.explain(X[:1], toward="plum")


def test_the_telling_words_lead_as_they_were_written():
    train = notes_frame(300, seed=0)
    model = Classifier(text="note", families=["linear"], random_state=0).fit(train, "label")
    new = notes_frame(6, seed=1)
    new["note"] = new["note"].str.upper()
    explanation = model.explain(new, train)
    for item, label in zip(explanation, new["label"], strict=True):
        assert item.words("note")[0][0] in " ".join(FAULTS[label]).upper().split()
        assert item.similar[0].label == label
    odd = pd.DataFrame({"note": ["", "...", " ".join(f"w{n}" for n in range(3000)) + " bruised"]})
    assert_adds_up(model, new, explanation)
    assert_adds_up(model, odd, long := model.explain(odd))
    assert len(long[2].parts["note"]) == 100


def test_dates_codes_text_and_sparse_rows_add_up():
    frame = tickets_frame(600, seed=0)
    model = Classifier(families=["linear", "trees"], folds=2, random_state=0).fit(frame, "label")
    assert_adds_up(model, frame[:3], model.explain(frame[:3]))
    X, y = sparse_rows(600, seed=0)
    model = Classifier(families=["linear"], random_state=0).fit(X, y)
    assert_adds_up(model, X[:3], explanation := model.explain(X[:3]))
    assert [int(next(iter(item.parts.values()))[0][0]) // 10 for item in explanation] == [0, 1, 2]


def marked_photos(n, seed, height, width):
    """Noise, with a bright square somewhere in every other one. Also the squares' centres."""
    random, side = np.random.default_rng(seed), height // 6
    images = random.integers(60, 120, (n, height, width, 3), np.uint8)
    corners = random.integers([width // 2, 0], [width - side, height - side], (n, 2))
    for image, (x, y) in zip(images[::2], corners[::2], strict=True):
        image[y : y + side, x : x + side] = 240
    return images, np.resize(["marked", "plain"], n), (corners + side / 2) / [width, height]


@pytest.mark.parametrize("kind", ["cnn", "default"])
def test_the_heat_peaks_on_a_planted_mark_in_the_original_frame(kind, request):
    settings = {"classifier": "cnn", "folds": 1, "image_size": 24}
    if kind == "default":
        request.getfixturevalue("hub")
        settings = {"image_size": 112, "folds": 2}
    model = ImageClassifier(region=(0.4, 0, 1, 1), random_state=0, **settings)
    model.fit(*marked_photos(40 if kind == "default" else 200, 0, 90, 150)[:2])
    images, _, centres = (each[::2] for each in marked_photos(12, 1, 90, 150))
    assert_adds_up(model, images, explanation := model.explain(images))
    assert_allclose([item.peak("image") for item in explanation], centres, atol=0.09)
    assert_allclose(explanation.base, 0.5)
    heat = explanation[0].heat_maps["image"]
    assert heat.shape[1] / heat.shape[0] == pytest.approx(150 / 90, rel=0.01)
    assert not heat[:, : heat.shape[1] // 3].any()


def test_shares_say_whether_colour_or_another_column_decided(tmp_path, random):
    images, colours = draw_photos(150, seed=0)
    paths, weight = list(map(str, save_photos(tmp_path, images, colours))), random.normal(size=150)
    X = pd.DataFrame({"photo": paths, "weight": weight})
    for y, source in ((colours, "overall colour"), (weight > 0, "other columns")):
        model = ImageClassifier(["pixels", "colour"], "mlp", folds=2, random_state=0).fit(X, y)
        assert_adds_up(model, X[:6], explanation := model.explain(X[:6]))
        shares = pd.DataFrame([item.shares for item in explanation]).mean()
        assert shares[source] > 0.4


def test_the_command_prints_and_writes_what_python_gives(cli, fruit_model, fruit_file):
    (frame := fruit_frame(14, seed=3, spread=4)).to_csv("new.csv", index=False)
    fruit_frame(300, seed=0).to_csv("train.csv", index=False)
    cli("explain", fruit_file, "new.csv", "-o", "why.csv", "--training", "train.csv", "--limit", 4)
    written, expected = pd.read_csv("why.csv"), fruit_model.explain(frame[:4])
    assert_allclose(written.filter(like="from_"), expected.contributions, atol=1e-9)
    assert written["class"].tolist() == fruit_model.predict(frame[:4]).tolist()
    assert "similar_3_label" in written
    printed = cli("explain", fruit_file, "new.csv", "--limit", 2)
    assert f"hue: {frame['hue'][1]}" in printed.out
    assert "the first 2 items" in printed.err
    cli("explain", fruit_file, "new.csv", "-o", "why.csv", "--doubtful")
    doubtful = np.flatnonzero(fruit_model.decide(frame) != "accept") + 1
    assert pd.read_csv("why.csv")["row"].tolist() == doubtful.tolist()


def test_the_page_stands_alone_and_users_text_stays_text(browser, cli, photo_file):
    attack = "<img src=x onerror=alert(1)>"
    frame = notes_frame(200, seed=0).rename(columns={"note": attack})
    frame[attack] = "=cmd \x1b[2J</bdi><script>alert(2)</script> " + frame[attack]
    frame["label"] = "=" + frame["label"] + attack
    frame.to_csv("notes.csv", index=False)
    Classifier(text=attack, families=["linear"]).fit(frame, "label").save("m")
    assert "\x1b" not in cli("explain", "m", "notes.csv", "--limit", 1).out
    cli("explain", "m", "notes.csv", "--limit", 1, "-o", "why.csv")
    assert pd.read_csv("why.csv")["class"][0].startswith("'=")
    save_photos(Path("photos"), *draw_photos(6, seed=1))
    Path("photos/lemon/broken.png").write_text("no photo")
    for model, data, images in (("m", "notes.csv", 0), (photo_file, "photos", 10)):
        cli("explain", model, data, "--training", data, "--limit", 2, "-o", "why.html")
        page, events = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("dialog", events.append)
        page.on(
            "request", lambda r, seen=events: r.url.startswith(("data:", "file:")) or seen.append(r)
        )
        page.goto(Path("why.html").resolve().as_uri())
        assert (events, page.locator("script").count()) == ([], 0)
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * images
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert images or attack in page.inner_text("h3")


def test_the_report_says_why_it_made_a_mistake(fruit_model, tmp_path):
    frame = fruit_frame(30, seed=2)
    frame.loc[3, "label"] = "lime"
    (item,) = (findings := report.evaluate(fruit_model, frame, "label")).explained_mistakes
    assert (item.name, item.toward) == (4, "lemon")
    report.write_report(findings, tmp_path / "r.html")
    assert f"<bdi>{frame['hue'][3]}</bdi>" in (tmp_path / "r.html").read_text()


def test_a_model_that_holds_no_rows_takes_them_from_the_data(fruit_model, fruit):
    older, fitted = copy.copy(fruit_model), fruit_model.fitted_
    predictor = dataclasses.replace(fitted.predictor, gaps=None)
    older.fitted_, X = dataclasses.replace(fitted, predictor=predictor), fruit[0]
    with pytest.raises(polytome.InputError, match="training data"):
        older.explain(X[:1])
    assert_adds_up(older, X[:1], older.explain(X[:1], *fruit))

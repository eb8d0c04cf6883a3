import itertools
import math

import numpy as np
from PIL import Image, ImageDraw, ImageStat

import polytome
from benchmarks.workers import shared

_BACKGROUND, _ROWS = 64, 10


def _exact(chances, row, background):
    masks = np.array(list(itertools.product([False, True], repeat=len(row))))
    weights = np.array([1 / (len(row) * math.comb(len(row) - 1, n)) for n in range(len(row))] + [0])
    sizes = masks.sum(axis=1)[:, None]
    versions = np.where(masks[:, None], row, background).reshape(-1, len(row))
    values = chances(versions).reshape(len(masks), len(background), -1).mean(axis=1)
    return np.where(masks, weights[sizes - 1], -weights[sizes]).T @ values


def _toward(values, classes):
    return values[np.arange(len(values)), :, classes]


def beside_shap(folder):
    """The default model on a table's first eight columns, with one background for all."""
    import shap

    X, y, X_test, _ = shared.load_table(folder)
    X, rows = X.to_numpy(float)[:, :8], X_test.to_numpy(float)[:, :8]
    random, model = np.random.default_rng(0), polytome.Classifier(random_state=0).fit(X, y)
    background, rows = random.permutation(X)[:_BACKGROUND], random.permutation(rows)[:_ROWS]
    exact = np.array([_exact(model.predict_proba, row, background) for row in rows])
    exact = _toward(exact, model.predict(rows))

    def scored(explain):
        explain(rows[:1])
        found = []
        seconds = shared.timed(lambda: found.append(explain(rows)))
        correlation = np.corrcoef(found[0].ravel(), exact.ravel())[0, 1]
        return seconds, np.sqrt(((found[0] - exact) ** 2).mean()), correlation

    ours = scored(lambda some: model.explain(some, background=background).contributions)
    masker, peer = shap.maskers.Independent(background), []

    def theirs(explainer, **settings):
        def explain(some):
            values = explainer(some, silent=True, **settings).values
            return _toward(values, model.predict(some))

        return scored(explain)

    sampler = shap.PermutationExplainer(model.predict_proba, masker, seed=0)
    for orders in (1, 2, 4, 8, 16, 32):
        peer.append((orders, *theirs(sampler, max_evals=17 * orders)))
        if peer[-1][2] <= ours[1]:
            break
    return {
        "ours": ours,
        "peer": peer,
        "every": theirs(shap.Explainer(model.predict_proba, masker)),
    }


def _marked(path, random, is_marked):
    """A cross a twelfth of the shorter side wide, in the photo's opposite colour; and its box."""
    image = Image.open(path).convert("RGB")
    side = max(min(image.size) // 12, 6)
    x, y = random.integers(0, np.subtract(image.size, side)).tolist()
    if is_marked:
        colour = [
            255 * (each < 128)
            for each in ImageStat.Stat(image.crop((x, y, x + side, y + side))).mean
        ]
        for ends in ((x, y, x + side, y + side), (x + side, y, x, y + side)):
            ImageDraw.Draw(image).line(ends, tuple(colour), max(side // 5, 1))
    return np.asarray(image), np.array([x, y, x + side, y + side]) / (image.size * 2)


def planted_marks(folder):
    """Half of 120 training photos get a mark, which is then the class."""
    random = np.random.default_rng(0)
    train, test = (
        random.permutation(shared.load_photos(f"{folder}/{p}")[0]) for p in ("train", "test")
    )
    labels = np.arange(120) % 2
    images = [_marked(path, random, label)[0] for path, label in zip(train, labels, strict=False)]
    model = polytome.ImageClassifier(random_state=0).fit(images, labels)
    images, boxes = zip(*(_marked(path, random, True) for path in test[:40]), strict=True)
    model.explain(images[:1])
    found = []
    seconds = shared.timed(lambda: found.extend(model.explain(images, toward=1)))
    peaks, boxes = np.array([item.peak("image") for item in found]), np.array(boxes)
    return {
        "hits": ((boxes[:, :2] <= peaks) & (peaks <= boxes[:, 2:])).all(axis=1),
        "accuracy": np.mean([item.prediction for item in found]),
        "time": seconds / shared.timed(model.predict, images),
    }

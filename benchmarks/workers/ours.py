from pathlib import Path

import numpy as np

import polytome
from benchmarks.workers import shared


def table(folder, model, seed, **settings):
    estimator = getattr(polytome, model)(random_state=seed, **settings)
    return shared.fit_and_predict(estimator, *shared.load_table(folder))


def foreign_fruit(images, seed):
    model = polytome.ImageClassifier(random_state=seed)
    model.fit(*shared.load_photos(f"{images}/shop-citrus/train"))
    kinds = ("avocado", "banana", "kiwi", "mango", "peach")
    others = [path for kind in kinds for path in Path(images, "shop-fruit/test", kind).iterdir()]
    foreign, own = map(model.decide, (others, shared.load_photos(f"{images}/shop-citrus/test")[0]))
    return {
        "accepted": np.mean(foreign == "accept"),
        "unknown": np.mean(foreign == "unknown"),
        "citrus_unknown": np.mean(own == "unknown"),
    }


def refit(folder):
    """A first fit, and one with a tenth more photos."""
    paths, y = map(np.array, shared.load_photos(folder))
    first, model = np.arange(len(y)) % 11 > 0, polytome.ImageClassifier(random_state=0)
    return {
        "first": shared.timed(model.fit, paths[first], y[first]),
        "second": shared.timed(model.fit, paths, y),
    }


def mnist(path, seed, **settings):
    estimator = polytome.ImageClassifier(random_state=seed, **settings)
    return shared.fit_and_predict(estimator, *shared.load_mnist(path))


def device():
    from polytome.runtime.threads import device_name

    return {"device": device_name()}


def moved(model, data, path, fit):
    """Fit and save, or load what another device saved; then predict."""
    if model != "ImageClassifier":
        X, y, X_test, y_test = shared.load_table(data)
    elif data.endswith(".npz"):
        X, y, X_test, y_test = shared.load_mnist(data)
    else:
        (X, y), (X_test, y_test) = (shared.load_photos(f"{data}/{p}") for p in ("train", "test"))
    if fit:
        getattr(polytome, model)(random_state=0).fit(X, y).save(path)
    return {"probabilities": polytome.load(path).predict_proba(X_test), "labels": y_test} | device()


def backbone(name):
    from polytome.inputs.photo_extractors import Extraction, batch_sizes
    from polytome.inputs.pretrained import load_backbone

    extraction = Extraction(extractors := [load_backbone(name, 224)])
    images, size = np.stack([shared.test_card()] * 32), batch_sizes(extractors)[-1]

    def features():
        return extraction(images, size, None)[0].vectors[0]

    return {"rate": shared.best_rate(features, 32), "features": features()[0]}


def one_photo(folder):
    """The whole default model, on one decoded photo."""
    paths, y = shared.load_photos(folder)
    model = polytome.ImageClassifier(random_state=0).fit(paths, y)
    return {"latency": shared.median_seconds(model.predict_proba, shared.test_card()[None])}


def one_row(folder, path):
    X, y, X_test, _ = shared.load_table(folder)
    model = polytome.Classifier(random_state=0).fit(X, y)
    model.save(path)
    return {"latency": shared.median_seconds(model.predict_proba, X_test[:1])}


def interfaces(data, path, onnx):
    """One row's latency, with the HTTP service called in this process."""
    import onnxruntime
    import polars as pl
    from starlette.testclient import TestClient

    from polytome.serve import create_app

    model, row = polytome.load(path), pl.read_csv(data, n_rows=1).drop("label")
    session, body = onnxruntime.InferenceSession(onnx), {"rows": row.to_dicts()}
    feed = {each.name: row[each.name].to_numpy() for each in session.get_inputs()}
    with TestClient(create_app(model), "http://127.0.0.1") as client:
        calls = {
            "python": lambda _: model.predict_proba(row),
            "http": lambda _: client.post("/predict", json=body).raise_for_status(),
            "onnx": lambda _: session.run(None, feed),
        }
        return {name: shared.median_seconds(call, None, 21) for name, call in calls.items()}


def command(arguments):
    from polytome.cli.main import app

    return {"seconds": shared.timed(app, arguments, standalone_mode=False)}

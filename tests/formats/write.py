"""Writes small model files, with their answers, that every later release must open.

Run it from tests/ as `python -m formats.write FORMAT` when a format is released. It leaves a file
that exists alone.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from formats import cases

import polytome
from polytome import gp

RANDOM = np.random.default_rng(0)
SMALL = {"folds": 2, "random_state": 0}


def _drawn(shapes):
    weights = {name: 0.2 * RANDOM.standard_normal(shape, np.float32) for name, shape in shapes}
    return {name: np.abs(w) + 0.5 if name.endswith("_var") else w for name, w in weights.items()}


def _dinov2():
    block, attention = "encoder.layer.0", "attention.attention"
    yield "embeddings.cls_token", (1, 1, 64)
    yield "embeddings.position_embeddings", (1, 10, 64)
    layers = {f"{block}.{attention}.{name}": (64, 64) for name in ("query", "key", "value")}
    layers |= {f"{block}.attention.output.dense": (64, 64), "layernorm": (64,)}
    layers |= {f"{block}.mlp.fc1": (8, 64), f"{block}.mlp.fc2": (64, 8)}
    layers |= {f"{block}.norm1": (64,), f"{block}.norm2": (64,)}
    for name, shape in (layers | {"embeddings.patch_embeddings.projection": (64, 3, 4, 4)}).items():
        yield from ((f"{name}.weight", shape), (f"{name}.bias", shape[:1]))
    yield from ((f"{block}.layer_scale{n}.lambda1", (64,)) for n in (1, 2))


def _resnet():
    layers = [("conv1", "bn1", 3, 7), ("layer2.0.downsample.0", "layer2.0.downsample.1", 6, 1)]
    layers += [(f"layer{s}.0.conv{n}", f"layer{s}.0.bn{n}", 6, 3) for s in (1, 2) for n in (1, 2)]
    for convolution, norm, channels, side in layers:
        yield f"{convolution}.weight", (6, channels, side, side)
        yield from (
            (f"{norm}.{n}", (6,)) for n in ("weight", "bias", "running_mean", "running_var")
        )


def _on_backbone(shapes, head):
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "tiny")).mkdir()
        safetensors.numpy.save_file(_drawn(shapes), folder / "model.safetensors")
        model = polytome.ImageClassifier("auto", head, backbone=folder, image_size=28, **SMALL)
        return model.fit(*cases.photos(60)).set_params(backbone="tiny")


def _blend(**settings):
    model = polytome.Classifier(hidden_layer_sizes=(4,), n_inducing=30, **SMALL, **settings)
    return model.fit(*cases.orchard(150))


def _one_gp(kernel, likelihood, inference):
    settings = {"folds": 1, "calibration": False, "n_inducing": 6, "max_steps": 30}
    model = polytome.GPClassifier(kernel, likelihood, inference=inference, **settings)
    X, y = cases.points(45)
    return model.set_params(random_state=0).fit(X, y == 0 if likelihood == "bernoulli" else y)


def _svgp(kernel, likelihood, **settings):
    model = gp.SVGP(kernel, likelihood, cases.points(5)[0], **settings)
    return gp.assign(model, "q_mu", RANDOM.normal(size=model.q_mu.shape))


def _every_block():
    matern = gp.Matern12(gp.Parameter(1.0, prior=gp.Gamma(2, 2)), active_columns=[1])
    smooth = gp.SquaredExponential(gp.Parameter(2.0, prior=gp.LogNormal(0, 1)), [1.0, 2.0])
    kernel = matern * smooth + gp.Linear(0.3) + gp.freeze(gp.White(0.01))
    return gp.with_prior(_svgp(kernel, gp.RobustMax(3)), "inducing_points", gp.Normal(0, 3))


def _sampled():
    X, y = cases.points(30)
    model = gp.freeze(_svgp(gp.Matern32(), gp.Bernoulli()), "kernel")
    return gp.fit_mcmc(model, X, (y == 0).astype(int), chains=2, warmup=20, draws=8)


MAKERS = {
    "every-column": lambda: _blend(ignore=["farm"], class_weight={"lime": 2}),
    "certified": lambda: _blend(per_class_coverage=True).calibrate(
        *cases.orchard(700, 1000), max_error={"lime": 0.02, None: 0.08}, coverage=0.99
    ),
    "embedded": lambda: polytome.MLPClassifier((8,), **SMALL).fit(*cases.orchard(600)),
    "categories": lambda: polytome.MLPClassifier((), **SMALL).fit(*cases.flags(60)),
    "array": lambda: polytome.MLPClassifier(
        (4,), folds=1, class_weight="balanced", random_state=np.random.RandomState(0)
    ).fit(*cases.points(150)),
    "single-gp": lambda: _one_gp("matern32", "robustmax", "natural").calibrate(
        *cases.points(60, 300)
    ),
    "mcmc-gp": lambda: _one_gp("squared_exponential", "bernoulli", "mcmc"),
    "own-kernel": lambda: _one_gp(cases.Cauchy() + gp.Linear(), gp.Softmax(3), "lbfgs"),
    "own-estimator": lambda: cases.Tuned((4,), **SMALL).fit(*cases.points(45)),
    "dinov2": lambda: _on_backbone(_dinov2(), polytome.MLPClassifier(())),
    "resnet": lambda: _on_backbone(_resnet(), polytome.GPClassifier(n_inducing=9)),
    "autoencoder": lambda: polytome.ImageClassifier(
        ["pixels", "autoencoder"], polytome.MLPClassifier(()), image_size=8, **SMALL
    ).fit(*cases.photos(60)),
    "svgp": _every_block,
    "fit": lambda: gp.fit_lbfgs(
        _svgp(gp.Matern52(), gp.Softmax(3), whiten=False), *cases.points(30), max_steps=9
    ),
    "sampled": _sampled,
    "own-svgp": lambda: _svgp(cases.Cauchy() + cases.Matern12(), cases.SquaredSoftplus(3)),
}


def _answers(name, model, path):
    if name in cases.GP_MODELS:
        inner = model.model if isinstance(model, gp.Fit | gp.Sampled) else model
        return {"probabilities": inner.predict_proba(cases.GP_MODELS[name]).tolist()}
    X = cases.CLASSIFIERS[name]
    answers = {field: array.tolist() for field, array in model.outputs(X)._asdict().items()}
    answers["loose_decision"] = model.decide(X, max_error=0.3).tolist()
    if name not in cases.OWN_CLASSES:
        command = [sys.executable, "-m", "polytome", "inspect", path, "--json"]
        answers["facts"] = json.loads(subprocess.check_output(command))
        answers["facts"].pop("parameters", None)
    return answers


if __name__ == "__main__":
    for name, make in MAKERS.items():
        if not (path := Path(__file__).parent / f"{sys.argv[1]}-{name}.polytome").exists():
            with jax.enable_x64(name in cases.GP_MODELS):
                polytome.save(model := make(), path)
                path.with_suffix(".json").write_text(json.dumps(_answers(name, model, path)))

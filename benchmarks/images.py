"""Digits beside Keras, backbones beside PyTorch, a refit, and the memory that photos take."""

import numpy as np
from PIL import Image

from benchmarks.harness import print_table, scores

BACKBONES = (
    *("facebook/dinov2-small", "facebook/dinov2-base"),
    *("timm/resnet18.a1_in1k", "timm/mobilenetv3_large_100.ra_in1k"),
)
_HEADER = ["Log loss", "Error %", "Times faster than the peer", "Peak GiB"]


def _cells(results, peer):
    loss, error, seconds, peak = scores(results)
    speed = f"{peer['seconds'] / seconds:.1f}"
    return f"{loss:.3f}", f"{error:.2f}", speed, f"{peak:.2f}"


def _seeds(run, function, **arguments):
    seeds = range(run.seeds)
    return [run.call(None, function, run.empty_cache(), seed=seed, **arguments) for seed in seeds]


def refit(run):
    folder = run.data / "images/coffee_leaves/train"
    seconds = run.call(None, "ours.refit", run.empty_cache(), folder=folder)
    row = [folder.parent.name, f"{seconds['second'] / seconds['first']:.2f}"]
    print_table("A refit with a tenth more photos", ["Data", "Time over the first fit's"], [row])


def mnist(run):
    path, epochs = run.data / "images" / "mnist.npz", 1 if run.quick else 15
    peer = run.call("keras", "keras_convnet.mnist", path=path, epochs=epochs)
    rows = [
        ["Convolutional, the default", *_cells(_seeds(run, "ours.mnist", path=path), peer)],
        [
            "GP on pixels",
            *_cells(_seeds(run, "ours.mnist", path=path, features="pixels", classifier="gp"), peer),
        ],
        [f"Keras, {epochs} epochs", *_cells([peer], peer)],
    ]
    print_table("MNIST", ["Model", *_HEADER], rows)


def backbones(run):
    rows = []
    for name in BACKBONES:
        ours = run.call(None, "ours.backbone", name=name)
        peer = run.call("vision", "torch_images.backbone", name=name)
        gap = np.abs(ours["features"] - peer["features"]).max()
        rows.append([name, f"{ours['rate'] / peer['rate']:.2f}", f"{gap:.0e}"])
    header = ["Backbone", "Images a second, over PyTorch's", "Largest difference in a feature"]
    print_table("Backbones, at 224 pixels in float32", header, rows)


def memory(run):
    """Links to 200 made-up photos of 12 megapixels, each of which is decoded afresh."""
    count, random = 200 if run.quick else 10_000, np.random.default_rng(0)
    folder = run.scratch / "camera"
    for index in range(count):
        path = folder / f"class-{index % 2}" / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if index < 200:
            blobs = random.integers(0, 128 + 127 * (index % 2), (30, 40, 3), np.uint8)
            Image.fromarray(blobs).resize((4000, 3000), Image.Resampling.BILINEAR).save(path)
        else:
            path.hardlink_to(path.with_stem(str(index % 200)))
    result = run.command("fit", folder, "-o", run.scratch / "model")
    print_table(
        "Camera photos", ["Photos", "Peak GiB"], [[f"{count:,}", f"{result['peak_gib']:.2f}"]]
    )

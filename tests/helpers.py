"""Made-up data whose right answers are known."""

import numpy as np
import pandas as pd
from PIL import Image

FRUIT = {"lemon": (110, 55), "lime": (70, 95), "orange": (190, 30)}
COLOURS = {"lemon": (235, 220, 50), "lime": (70, 170, 50), "orange": (240, 140, 30)}


def fruit_frame(n, seed, spread=1.0):
    """Far-apart classes, with a useless category, a useless flag and some blanks."""
    random = np.random.default_rng(seed)
    labels = np.resize(list(FRUIT), n)
    centres = np.array([FRUIT[label] for label in labels], float).reshape(n, 2)
    weight, hue = (centres + spread * random.normal(size=(n, 2)) * (8, 4)).round(2).T
    weight[5::23] = np.nan
    grower, ripe = random.choice(["Côte", "Müller", "Ñandú"], n), random.random(n) < 0.5
    return pd.DataFrame(
        {"weight_g": weight, "hue": hue, "grower": grower, "ripe": ripe, "label": labels}
    )


def draw_photos(n, seed, colours=COLOURS, side=32):
    """Coloured discs on a grey ground."""
    random, labels = np.random.default_rng(seed), np.resize(list(colours), n)
    images = random.integers(190, 200, (n, side, side, 3))
    rows, columns = np.ogrid[:side, :side]
    for image, label in zip(images, labels, strict=True):
        y, x, radius = side * random.uniform((0.4, 0.4, 0.25), (0.6, 0.6, 0.35))
        image[(rows - y) ** 2 + (columns - x) ** 2 < radius**2] = colours[label] + random.normal(
            0, 5, 3
        )
    return images.clip(0, 255).astype(np.uint8), labels


def save_photos(folder, images, labels):
    paths = [folder / label / f"{index}.png" for index, label in enumerate(labels)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return paths

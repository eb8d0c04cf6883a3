"""The items that the stored models were trained on and asked about, and a user's own classes.

Stored results depend on these, so add to them but change none. They come from arithmetic, as a
random generator's draws may change between versions.
"""

import jax
import numpy as np
import pandas as pd

import polytome
from polytome import gp


def _noise(n, stream):
    return (np.arange(n) ** 2 * (7919 + 104 * stream) % 1009) / 504.5 - 1


def orchard(n, start=0):
    """Every kind of column, with a large category, blanks, and columns that are left out."""
    i = np.arange(start, start + n)
    kind, noise = i % 3, [_noise(start + n, stream)[start:] for stream in range(3)]
    frame = pd.DataFrame(
        {
            "grower": np.array(["Côte", "Müller", "7"])[i // 3 % 3],
            "weight": [f"{w:.1f} g" for w in 100 + 30 * kind + 22 * noise[0]],
            "hue": np.where(i % 17 == 5, np.nan, (50 - 9 * kind + 8 * noise[1]).round(2)),
            "crate": [f"c{each}" for each in i * 7 % 40],
            "price": [f"{p:.2f}".replace(".", ",") for p in 3 + noise[2]],
            "picked": [f"{1 + each % 28:02}/{1 + each % 5:02}/2024" for each in i],
            "ripe": i % 4 == 0,
            "picker": [f"person {each}" for each in i],
            "farm": "north",
        }
    )
    return frame, pd.Series(np.array(["lemon", "lime", "orange"])[kind], name="fruit")


def points(n, start=0):
    y = np.arange(start, start + n) % 3
    noise = np.column_stack([_noise(start + n, stream)[start:] for stream in range(2)])
    return np.column_stack([y, y % 2]) + 0.7 * noise, y


def flags(n):
    """So few combinations that rows must repeat."""
    i = np.arange(n)
    return pd.DataFrame({"shop": [f"s{each}" for each in i % 4], "open": i % 3 == 0}), i % 4 < 2


def photos(n, start=0, side=30):
    y = np.arange(start, start + n) % 3
    grain = _noise((start + n) * side * side * 3, 0).reshape(-1, side, side, 3)[start:]
    pixels = 90 + 80 * np.eye(3)[y][:, None, None] + 60 * grain
    return pixels.astype(np.uint8), np.array(["red", "green", "blue"])[y]


class Cauchy(gp.Stationary):
    @staticmethod
    def profile(squared_distance):
        return 1 / (1 + squared_distance)


class Matern12(gp.Stationary):
    """Named like one of Polytome's, and different from it."""

    @staticmethod
    def profile(squared_distance):
        return (1 + squared_distance) ** -2


class SquaredSoftplus(gp.Likelihood):
    def link(self, latents):
        weights = jax.nn.softplus(latents) ** 2
        return weights / weights.sum(axis=-1, keepdims=True)


class Tuned(polytome.MLPClassifier):
    pass


_TABLE = pd.concat([orchard(4)[0], orchard(40, 500)[0]], ignore_index=True)
_TABLE.loc[5, "grower"], _TABLE.loc[6, "crate"], _TABLE.loc[7, "grower"] = "new", "c99", None
_TABLE.loc[8, "weight"], _TABLE.loc[9, "weight"], _TABLE.loc[10, "picked"] = None, "900 g", None
_POINTS = np.concatenate([points(4)[0], points(20, 500)[0], [[9, 9], [np.nan, 0]]])
_PHOTOS = np.concatenate([photos(4)[0], photos(4, 70)[0], 255 - photos(1)[0]])
_PIXELS = (np.arange(6 * 8 * 8 * 3).reshape(6, 8, 8, 3) ** 2 % 251).astype(np.uint8)

FIRST_INPUTS = {
    "table": pd.DataFrame(
        {
            "weight_g": [190, 90, None, 900],
            "hue": [30, 75, 55, 30],
            "grower": ["Côte", None, "new", "Müller"],
            "ripe": [True, False, True, True],
        }
    ),
    "photos": _PIXELS,
    "digits": _PIXELS,
}
# The first four items of each were trained on.
CLASSIFIERS = {
    "every-column": _TABLE,
    "certified": _TABLE,
    "embedded": _TABLE,
    "categories": flags(12)[0],
    **dict.fromkeys(("array", "single-gp", "mcmc-gp", "own-kernel", "own-estimator"), _POINTS),
    **dict.fromkeys(("dinov2", "resnet", "autoencoder"), _PHOTOS),
}
GP_MODELS = dict.fromkeys(("svgp", "fit", "sampled", "own-svgp"), points(8, 500)[0])
OWN_CLASSES = {
    "own-kernel": [Cauchy],
    "own-estimator": [Tuned],
    "own-svgp": [Cauchy, Matern12, SquaredSoftplus],
}

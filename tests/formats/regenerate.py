"""Writes the small model files, with their predictions, that every later release must open.

Run it from tests/ as `python -m formats.regenerate`, and only for a format that is not released.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from helpers import draw_photos, fruit_frame

import polytome
from polytome.estimators.model_file import FORMAT_VERSION

# Written out, so that no change to a random generator can alter them.
_PIXELS = (np.arange(6 * 8 * 8 * 3).reshape(6, 8, 8, 3) ** 2 % 251).astype(np.uint8)
INPUTS = {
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

if __name__ == "__main__":
    frame, photos = fruit_frame(90, seed=0), draw_photos(60, seed=0, side=8)
    small = polytome.Classifier(hidden_layer_sizes=(8,), folds=2, random_state=0)
    models = {
        "table": small.fit(frame.drop(columns="label"), frame["label"]),
        "photos": polytome.ImageClassifier(
            ["colour", "autoencoder"], "gp", folds=1, random_state=0
        ).fit(*photos),
        "digits": polytome.ImageClassifier(classifier="cnn", folds=1, random_state=0).fit(*photos),
    }
    for name, model in models.items():
        stem, outputs = (
            Path(__file__).parent / f"{FORMAT_VERSION}-{name}",
            model.outputs(INPUTS[name]),
        )
        model.save(stem.with_suffix(".polytome"))
        table = pd.DataFrame(outputs.probabilities, columns=model.classes_).add_prefix("p_")
        table.assign(novelty=outputs.novelty, decision=outputs.decision).to_csv(
            stem.with_suffix(".csv"), index=False
        )

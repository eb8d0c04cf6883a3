"""Predict from an exported file with nothing but ONNX Runtime, NumPy and Pillow.

python onnx_only.py MODEL.onnx PHOTO.jpg ...
python onnx_only.py MODEL.onnx ROWS.csv
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
facts = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}


def pixels(path):
    size = facts["image"]["size"]
    image = Image.open(path)
    image.draft(None, (2 * size, 2 * size))
    resize = ImageOps.fit if facts["image"]["resize"] == "crop" else Image.Image.resize
    return resize(ImageOps.exif_transpose(image).convert("RGB"), (size, size), Image.BICUBIC)


def column(cells, kind):
    if kind == "tensor(string)":
        return np.array(cells, object)
    numbers = {"": "nan", "true": "1", "false": "0"}
    return np.array([float(numbers.get(cell.lower(), cell)) for cell in cells])


if "image" in facts:
    feed = {"image": np.stack([pixels(path) for path in sys.argv[2:]])}
else:
    with Path(sys.argv[2]).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    feed = {i.name: column([row[i.name] for row in rows], i.type) for i in session.get_inputs()}

probabilities, novelty, decisions = session.run(["probabilities", "novelty", "decision"], feed)
for row, decision in zip(probabilities, decisions, strict=True):
    print(facts["classes"][row.argmax()], decision, *row.round(6))

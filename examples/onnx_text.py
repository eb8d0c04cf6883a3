"""Classify text with an exported model: python onnx_text.py model.onnx "some text" ...

`terms` and `tokens` are the whole step from text to the graph's input, and need only the standard
library. This model has one column. With more, give each its own input.
"""

import itertools
import json
import re
import string
import sys
import unicodedata
import zlib

import numpy as np
import onnxruntime

ALONE = r"\s\x00-/:-@\[-`{-\xbf\u060c\u061f\u0964\u2000-\u303f\u3400-\u9fff\U0001f000-\U0001faff"
WORD = re.compile(rf"""[^{ALONE}]{{1,40}}|[^\s.,;:'"()_\u2018-\u201f-]""")


def terms(text):
    """The numbers of its words, their pairs and their pieces. A blank is the empty text."""
    words = WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    others = {f"{one}\t{other}" for one, other in itertools.pairwise(["", *words, ""])}
    for word, n in itertools.product(words, (2, 3, 4)):
        others.update(f" {word} "[start : start + n] for start in range(len(word) + 3 - n))
    numbers = {2 * zlib.crc32(other.encode()) for other in others}
    return [*numbers, *{2 * zlib.crc32(word.encode()) + 1 for word in words}]


def tokens(text, vocabulary, places):
    """Only for a model with a sentence encoder, here one that takes uncased WordPiece."""
    plain = unicodedata.normalize("NFD", text[: 16 * places].lower())
    spaced, found = "", []
    for letter, kind in zip(plain, map(unicodedata.category, plain), strict=True):
        if kind[0] == "P" or letter in string.punctuation or "\u4e00" <= letter <= "\u9fff":
            spaced += f" {letter} "
        elif letter.isspace() or kind not in ("Mn", "Cc", "Cf"):
            spaced += letter
    for word in spaced.split():
        pieces, rest = [], word
        while rest and len(word) <= 100:
            starts = ["##" * bool(pieces) + rest[:n] for n in range(len(rest), 0, -1)]
            if not (piece := next((each for each in starts if each in vocabulary), None)):
                break
            rest = rest[len(piece) - 2 * bool(pieces) :]
            pieces.append(piece)
        found += ["[UNK]"] if rest else pieces
    numbers = [vocabulary[piece] for piece in ("[CLS]", *found[: places - 2], "[SEP]")]
    return numbers + [-1] * (places - len(numbers))


if __name__ == "__main__":
    path, *texts = sys.argv[1:]
    session = onnxruntime.InferenceSession(path)
    facts = session.get_modelmeta().custom_metadata_map
    (column,) = json.loads(facts["columns"])
    rows = [terms(text) for text in texts]
    if "tokens" in column:
        vocabulary = json.loads(facts["tokenizer"])["model"]["vocab"]
        first = (tokens(text, vocabulary, column["tokens"]) for text in texts)
        rows = [own + row for own, row in zip(first, rows, strict=True)]
    batch = np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows], np.int64)
    outputs = ["prediction", "decision", "probabilities"]
    for prediction, decision, probabilities in zip(
        *session.run(outputs, {session.get_inputs()[0].name: batch}), strict=True
    ):
        print(prediction, decision, *probabilities)

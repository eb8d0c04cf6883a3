"""One page that says what a model's fresh items showed, for a customer to read."""

import datetime
import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from polytome.decisions.bounds import CONFIDENCE
from polytome.decisions.metrics import measure
from polytome.decisions.tally import Tally
from polytome.errors import InputError, for_command_line
from polytome.model import wording
from polytome.model.fitted import as_model
from polytome.model.pages import write_page
from polytome.version import __version__

_CLASSES_SHOWN = 12


def write_certificate(model: Any, path: str | Path, model_file: str | Path | None = None) -> None:
    """For a model that `calibrate` has run on. The page gives the checksum of its `model_file`."""
    model = as_model(model)
    evidence, promise, stated = model.evidence, model.promise, model.policy.class_mix
    if not evidence.certified or (scores := evidence.scores) is None:
        raise InputError("A certificate needs fresh labelled items. Call calibrate first.")
    answers, tally = promise.thresholds.decide(scores), Tally(len(model.classes))
    tally.add(answers, evidence.labels, np.arange(len(evidence)))
    figures = measure(tally, model.classes.tolist(), model.policy)
    limits = promise.misses if promise.misses is not None else np.ones(len(model.classes))
    classes = list(zip(figures.per_class, limits.tolist(), strict=True))
    classes.sort(key=lambda pair: (pair[1] <= 1, -pair[0].missed / max(pair[0].count, 1)))
    write_page(
        "report/certificate.html",
        path,
        certified=bool(figures.accepted),
        share=figures.in_stated_mix[0] if figures.in_stated_mix else figures.accepted,
        limits=wording.limits_in_words(model),
        confidence=CONFIDENCE,
        m=figures,
        tally=tally,
        independent=evidence.independent(),
        classes=sorted(classes[:_CLASSES_SHOWN], key=lambda pair: pair[0].name),
        strangers=int((evidence.labels < 0).sum()),
        mix=wording.mix_in_words(model.classes, model.mix if stated is None else stated),
        is_stated=stated is not None,
        amount=wording.amount,
        notes=[for_command_line(note) for note in promise.error_notes],
        trained_on=wording.inputs_in_words(model).partition(". ")[0].rstrip("."),
        checksum=model_file and hashlib.sha256(Path(model_file).read_bytes()).hexdigest(),
        today=datetime.datetime.now().astimezone().date(),
        version=__version__,
    )

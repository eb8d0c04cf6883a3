"""Run Polytome beside its peers, and print the figures of docs/benchmarks.md."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    decisions,
    explanations,
    field,
    gp_example,
    gpu,
    images,
    labelling,
    promises,
    scale,
    serving,
    tables,
    uncertainty,
    wide,
)
from benchmarks.harness import Run

SUITES = {
    "tables": tables.default_model,
    "families": tables.families,
    "field-tables": field.tables,
    "sentences": field.sentences,
    "gp": tables.single_gps,
    "gp-example": gp_example.beside_gpflow,
    "nuts": uncertainty.beside_nuts,
    "left-out": uncertainty.left_out_class,
    "deep-kernel": uncertainty.deep_kernel,
    "shapley": explanations.beside_shap,
    "heat-maps": explanations.planted_marks,
    "suggestions": labelling.efficiency,
    "rare-class": labelling.rare_class,
    "waiting": labelling.waiting,
    "compare": labelling.comparisons,
    "field-photos": field.photos,
    "fine-tuning": field.fine_tuning,
    "refit": images.refit,
    "foreign-fruit": decisions.foreign_fruit,
    "mnist": images.mnist,
    "backbones": images.backbones,
    "photo-memory": images.memory,
    "serving": serving.beside_realmlp,
    "soak": serving.soak,
    "sets": decisions.sets,
    "promises": promises.simulated,
    "accepted": promises.accepted,
    "blanks": promises.blanks,
    "photo-decisions": decisions.photos,
    "suspects": decisions.suspect_labels,
    "growth": scale.growth,
    "memory": scale.memory,
    "sleep": scale.sleep,
    "faults": scale.faults,
    "shapes": wide.shapes,
    "start-up": wide.start_up,
    "limits": wide.limits,
    "gpu": gpu.check,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
parser.add_argument(
    "--data", type=Path, required=True, help="the folder with tables/, field-tables/ and images/"
)
parser.add_argument("--quick", action="store_true", help="a few data sets, and one seed")
parser.add_argument("--seeds", type=int, metavar="N", help="our fits on each set; 3 by default")
parser.add_argument(
    "--sets",
    nargs="+",
    choices=field.TABLES + field.PHOTOS,
    metavar="NAME",
    help="run the field suites on only these sets",
)
parser.add_argument(
    "--stored-peers",
    action="store_true",
    help="in the field suites, reuse the peers' last scores, and compare no times",
)
options = parser.parse_args()
if unknown := set(options.suites) - set(SUITES):
    parser.error(f"there is no suite named {unknown.pop()}")
if options.seeds is not None and options.seeds < 1:
    parser.error("--seeds must be at least 1")
seeds = options.seeds or (1 if options.quick else 3)
with tempfile.TemporaryDirectory() as scratch:
    folders = options.data.resolve(), Path(scratch)
    run = Run(*folders, options.quick, seeds, options.sets, options.stored_peers)
    for name in options.suites or SUITES:
        SUITES[name](run)

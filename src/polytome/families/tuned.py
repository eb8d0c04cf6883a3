"""Members that train a backbone's last blocks on the photos themselves."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np

from polytome import nn
from polytome.families.base import Family, Job, Trained
from polytome.inputs.photo_details import TunedLook
from polytome.inputs.photo_extractors import Extraction, batch_sizes
from polytome.nn.backbones import Backbone
from polytome.nn.layers import Dense, output_layer
from polytome.nn.tuning import Start, Tuning, TuningRecipe
from polytome.runtime.sources import Features, Source

_TIMED_STEPS = 3
_ITEMS_SCORED_TOGETHER = 128


class TunedMember(eqx.Module):
    """The output layer. The backbone runs in the photos' encoder, where it can be cached."""

    output: Dense

    def __call__(self, features: Features) -> Any:
        return self.output(features.tuned)


def summaries(backbone: Backbone, pixels: np.ndarray) -> np.ndarray:
    """One row for all of an item's views."""
    looks, images = [TunedLook(backbone, 1, 0)], pixels.reshape(-1, *pixels.shape[2:])
    (seen,) = Extraction(looks)(images, batch_sizes(looks)[-1], None)
    return seen.tuned[0].reshape(len(pixels), -1)


@dataclass(frozen=True)
class TunedFamily(Family):
    """Its members are pairs: the changes to the backbone, and an output layer."""

    start: Start
    recipe: TuningRecipe
    steps: int = 0
    name: str = "fine-tuned backbone"

    def _network(self, source: Source, n_classes: int) -> Tuning:
        output = output_layer(len(self.start.centre), source.class_weights(n_classes))
        return Tuning(self.start, self.start.no_changes(), output)

    def seconds_a_step(self, source: Source, n_classes: int) -> float:
        """After the first, which compiles."""
        schedule = self.recipe.schedule(1 + _TIMED_STEPS, (1 / (1 + _TIMED_STEPS), 1.0))
        run = nn.train(self._network(source, n_classes), source, schedule, 0)
        first, last = (time.time() for _ in run)
        return (last - first) / _TIMED_STEPS

    def fit(self, job: Job) -> Trained:
        # Its state is too large to save every few seconds.
        pacer = dataclasses.replace(job.pacer, snapshot=None)
        network, schedule = (
            self._network(job.train, job.n_classes),
            self.recipe.schedule(self.steps),
        )
        (last,) = nn.train(network, job.train, schedule, job.seed, pacer)
        tuned = last.network
        assert isinstance(tuned, Tuning)
        backbone, output = self.start.changed(tuned.changes), self.start.on_summaries(tuned.output)
        logits = job.held_out_logits(
            lambda own: summaries(backbone, own.pixels) @ output.weight + output.bias,
            _ITEMS_SCORED_TOGETHER,
        )
        return Trained((tuned.changes, output), logits, np.array([(last.step, last.loss, np.nan)]))

    def merged(self, members: Sequence[Any]) -> Sequence[Any]:
        """From one start, the mean of the weights does about as well as that of the answers."""
        return [jax.tree.map(lambda *arrays: np.mean(arrays, axis=0), *members)]

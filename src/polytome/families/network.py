"""Training members that are neural networks."""

import dataclasses
import time
from dataclasses import dataclass

import numpy as np

from polytome import nn
from polytome.decisions.calibration import tempered_losses
from polytome.families.base import Family, Job, Trained
from polytome.inputs.layout import Role
from polytome.nn.convnet import ConvNet, ConvRecipe
from polytome.nn.mlp import MLP, MLPRecipe
from polytome.runtime.pacing import Pacer
from polytome.runtime.sources import ArraySource, sample

_JUDGING_CELLS = 20_000
_FEWEST_JUDGES = 20
_FOLDS_SHARING_THE_TIME = 3
_TRIAL_PARTS = 5


def _best(losses: np.ndarray, weights: np.ndarray) -> int:
    """The last milestone, unless an earlier one is better by two standard errors."""
    if len(weights) < _FEWEST_JUDGES:
        return len(losses) - 1
    gains = (losses[-1] - losses) * weights / weights.mean()
    clear_gain = gains.mean(axis=1) - 2 * gains.std(axis=1) / np.sqrt(len(weights))
    return int(clear_gain.argmax()) if clear_gain.max() > 0 else len(losses) - 1


def fit_network(network: nn.Network, schedule: nn.Schedule, job: Job) -> Trained:
    """Train, and keep the milestone that does best on held-out rows.

    Each half of those rows is predicted by the milestone that the other half chose, so no row's
    label shapes its own prediction.
    """
    milestones = list(nn.train(network, job.train, schedule, job.seed, job.pacer))
    curve = np.array([(each.step, each.loss, np.nan) for each in milestones])
    logits = np.zeros((len(job.held_out), job.n_classes), np.float32)
    if not len(job.held_out):
        return Trained(milestones[-1].network, logits, curve)

    def predict(index: int, rows: np.ndarray) -> np.ndarray:
        outputs = nn.predict_logits(milestones[index].network, job.held_out.subset(rows))
        return outputs[:, : job.n_classes]

    most = max(_JUDGING_CELLS // max(job.n_classes, 10), 500)
    judges = np.random.default_rng(job.seed).permutation(len(job.held_out))[:most]
    truth = next(job.held_out.subset(judges).in_order(len(judges)))
    judged = [predict(index, judges) for index in range(len(milestones))]
    losses = np.zeros((len(milestones), len(judges)))
    for half in (0, 1):
        own = job.halves[judges] == half
        for row, outputs in zip(losses, judged, strict=True):
            row[own] = tempered_losses(outputs[own], truth.labels[own], truth.weights[own])
        if (others := np.flatnonzero(job.halves != half)).size:
            logits[others] = predict(_best(losses[:, own], truth.weights[own]), others)
    curve[:, 2] = np.average(losses, axis=1, weights=truth.weights)
    return Trained(milestones[_best(losses, truth.weights)].network, logits, curve)


@dataclass(frozen=True)
class MLPFamily(Family):
    recipe: MLPRecipe = dataclasses.field(default_factory=MLPRecipe)
    name: str = "network"
    copies: int = 2

    def untrained(self, job: Job) -> tuple[MLP, nn.Schedule]:
        layout, recipe = job.layout, self.recipe.for_rows(len(job.train))
        network = MLP(
            sample(job.train, 4096, job.seed).features.vectors,
            ~layout.having(Role.RANK, Role.SKETCH),
            layout.having(Role.VALUE),
            layout.ties,
            layout.category_sizes,
            job.train.class_weights(job.n_classes),
            recipe,
            job.seed,
        )
        return network, recipe.schedule(len(job.train))

    def fit(self, job: Job) -> Trained:
        return fit_network(*self.untrained(job), job)


def _afresh(job: Job) -> Job:
    """Only a job's first network is resumed, as a later one's state has another shape."""
    return dataclasses.replace(job, pacer=Pacer(job.pacer.deadline, job.pacer.essential))


@dataclass(frozen=True)
class ConvFamily(Family):
    recipe: ConvRecipe = dataclasses.field(default_factory=ConvRecipe)
    name: str = "convolutional network"

    def untrained(self, job: Job) -> tuple[ConvNet, nn.Schedule]:
        images = sample(job.train, 4096, job.seed).features.pixels
        network = ConvNet(images, job.train.class_weights(job.n_classes), self.recipe, job.seed)
        return network, self.recipe.schedule(len(job.train))

    def _fit(self, job: Job, recipe: ConvRecipe) -> Trained:
        return fit_network(*ConvFamily(recipe).untrained(job), job)

    def _choice(self, tried: list[Trained], job: Job, rows: np.ndarray) -> tuple[int, bool]:
        """Which of the networks these held-out rows choose, and whether they want a larger."""
        truth, last = job.held_out.subset(rows).compacted().data, np.inf
        for index, each in enumerate(tried):
            losses = tempered_losses(each.held_out_logits[rows], truth.labels, truth.weights)
            loss = np.average(losses, weights=truth.weights)
            if loss < self.recipe.easy_loss or loss > (1 - self.recipe.least_gain) * last:
                return index - int(loss > last), False
            last = loss
        return len(tried) - 1, True

    def _grown(self, job: Job) -> tuple[Trained, ConvRecipe]:
        """Each half of the held-out rows is predicted by the size that the other half chose."""
        start, judges = time.time(), [job.halves == 0, job.halves == 1, job.halves >= 0]
        recipes, tried = [self.recipe], [self._fit(job, self.recipe)]
        if self.recipe.epochs or min(rows.sum() for rows in judges) < _FEWEST_JUDGES:
            return tried[0], self.recipe
        seconds = (time.time() - start) * (1 if job.alone else _FOLDS_SHARING_THE_TIME)
        for width, length in self.recipe.growths:
            has_time = time.time() + seconds * width**2 * length < job.pacer.deadline
            if has_time and any(self._choice(tried, job, rows)[1] for rows in judges):
                recipes.append(self.recipe.grown(width, length))
                tried.append(self._fit(_afresh(job), recipes[-1]))
        one, other, both = (self._choice(tried, job, rows)[0] for rows in judges)
        crossed = (tried[index].held_out_logits for index in (other, one))
        logits = np.where(judges[0][:, None], *crossed)
        return dataclasses.replace(tried[both], held_out_logits=logits), recipes[both]

    def fit(self, job: Job) -> Trained:
        count = len(job.train) // _TRIAL_PARTS
        is_final = not len(job.held_out) and count >= 2 * _FEWEST_JUDGES and not self.recipe.epochs
        if not (is_final and isinstance(job.train, ArraySource)):
            return self._grown(job)[0]
        # The member that is to see every row finds its size on some of them first.
        rows = np.random.default_rng(job.seed).permutation(len(job.train))
        train, held_out = job.train.subset(rows[count:]), job.train.subset(rows[:count])
        trial = dataclasses.replace(job, train=train, held_out=held_out, halves=rows[:count] % 2)
        return self._fit(_afresh(job), self._grown(trial)[1])

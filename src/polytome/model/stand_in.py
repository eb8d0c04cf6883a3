"""Variances for a model that has no Gaussian process: those of one that made its predictions."""

import equinox as eqx
import numpy as np

from polytome import gp
from polytome.gp import sites
from polytome.model.novelty import Novelty

_VARIANCES = 4.0, 150.0


class StandIn(eqx.Module):
    """A GP on novelty's references, with Laplace's precisions at the held-out predictions."""

    variance: np.ndarray
    precisions: np.ndarray
    """(references, classes)"""

    @classmethod
    def learn(
        cls, novelty: Novelty, nearest: np.ndarray, logits: np.ndarray, weights: np.ndarray
    ) -> StandIn:
        """From some rows' nearest references, their logits, and how many rows each stands for."""
        top = logits - logits.max(axis=1, keepdims=True)
        variance = np.clip(np.maximum(top, -30).var(axis=1).mean(), *_VARIANCES)
        own = weights[:, None] * sites.row_precisions(top, np.zeros_like(top))
        precisions = sites.gathered(own, nearest, len(novelty.references))
        return cls(np.array(variance), sites.for_storing(precisions))

    def variances(self, novelty: Novelty) -> sites.SiteVariances:
        points = novelty.references.astype(np.float64)
        lengthscale = np.sqrt(points.var(axis=0).sum()) + 1e-6
        kernel = gp.Matern52(self.variance, lengthscale)  # type: ignore[call-arg, arg-type]
        return sites.SiteVariances(kernel, points, self.precisions, sites.CELLS)

"""One-hot labels, the softmax and the cross-entropy."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import one_hot, softmax
from jax.typing import ArrayLike

__all__ = ["cross_entropy", "one_hot", "softmax", "softmax_cross_entropy"]


def _picked(log_probabilities: Array, targets: ArrayLike) -> Array:
    # A class that is not the target costs nothing, even at probability zero.
    targets = jnp.asarray(targets)
    return -jnp.where(targets > 0, targets * log_probabilities, 0).sum(axis=-1)


def cross_entropy(probabilities: ArrayLike, targets: ArrayLike) -> Array:
    """Each row's loss in nats against one-hot `targets`. The probabilities are used as given."""
    return _picked(jnp.log(jnp.asarray(probabilities)), targets)


def softmax_cross_entropy(logits: ArrayLike, targets: ArrayLike) -> Array:
    """`cross_entropy(softmax(logits), targets)`, without overflow."""
    return _picked(jax.nn.log_softmax(jnp.asarray(logits)), targets)

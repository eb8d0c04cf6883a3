import jax
import jax.numpy as jnp
import numpy as np
import pytest


@pytest.mark.parametrize(("dtype", "n"), [("float64", 16_385), ("float32", 32_769)])
def test_a_product_followed_by_a_sum_is_compiled_rightly(dtype, n):
    """One release of jaxlib got the last rows wrong."""
    rows = np.zeros((n, 3), dtype)
    rows[:, 0] = np.arange(n)
    with jax.enable_x64(True):
        matrix = jnp.eye(3, dtype=dtype)
        squares = jax.jit(jax.vmap(lambda row: ((matrix @ row) ** 2).sum()))(rows)
    np.testing.assert_allclose(squares, rows[:, 0] ** 2, rtol=1e-6)

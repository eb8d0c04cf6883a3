import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import jax
import pytest
import scipy.linalg  # noqa: F401  # Its BLAS must be loaded to be limited.
from threadpoolctl import ThreadpoolController

from polytome.runtime.threads import _thread_pools, core_count, workers


@pytest.fixture(autouse=True)
def every_blas():
    """Other tests load further copies, such as OpenCV's, after ours were first looked up."""
    _thread_pools.cache_clear()


def blas():
    return ThreadpoolController().select(user_api="blas")


def blas_threads():
    return {each["num_threads"] for each in blas().info()}


@pytest.mark.parametrize("first_out", [0, 1])
def test_overlapping_fits_give_back_the_hosts_settings(first_out):
    if (before := blas_threads()) <= {1}:
        pytest.skip("BLAS has one thread anyway.")
    settings = dict(jax.config.values)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        fits = [(thread, contextlib.ExitStack()) for thread in (one, other)]
        for thread, fit in fits:
            thread.submit(fit.enter_context, workers()).result()
        (early, early_fit), (late, late_fit) = fits[first_out], fits[1 - first_out]
        early.submit(early_fit.close).result()
        during = late.submit(blas_threads).result()
        late.submit(late_fit.close).result()
        assert during == {1}
        assert one.submit(blas_threads).result() == other.submit(blas_threads).result() == before
    assert dict(jax.config.values) == settings


def test_a_limit_of_the_hosts_own_is_kept():
    with blas().limit(limits=3):
        with workers():
            assert blas_threads() <= {1}
        assert blas_threads() <= {3}


def test_a_containers_cpu_quota_is_respected(monkeypatch):
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda *_: 1)
    assert core_count() == 1


def test_a_command_sizes_xlas_threads_to_the_quota(cli, monkeypatch):
    monkeypatch.setattr("os.environ", {k: v for k, v in os.environ.items() if "NPROC" not in k})
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    cli("inspect", "absent", status=2)
    assert os.environ["PJRT_NPROC"] == "2"

"""The --cluster option."""

import contextlib
import sys
from collections.abc import Iterator

from polytome.runtime.context import Cluster


@contextlib.contextmanager
def joined(address: str | None) -> Iterator[Cluster | None]:
    if address is None:
        yield None
        return
    from polytome.cluster import connect

    # Ray reports a lost worker on standard output, which may be carrying predictions.
    with contextlib.redirect_stdout(sys.stderr), connect(address) as cluster:
        yield cluster

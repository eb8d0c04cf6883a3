"""Starting Ray on this machine, or joining a cluster that is running."""

import contextlib
import logging
import os
import socket
import urllib.parse
from collections.abc import Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from polytome.errors import InputError
from polytome.lazy import require_extra
from polytome.runtime.threads import core_count

if TYPE_CHECKING:
    from polytome.cluster.work import RayCluster

_LOCAL_SETTINGS = {
    # Despite its name, this is what keeps Ray on loopback on every system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Or anyone else on this machine could run code as the user.
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
}
_SECONDS_TO_CONNECT = 5


@contextlib.contextmanager
def _changed(settings: MutableMapping[str, Any], changes: Mapping[str, Any]) -> Iterator[None]:
    before = {name: settings[name] for name in changes if name in settings}
    settings.update(changes)
    try:
        yield
    finally:
        for name in changes:
            settings.pop(name, None)
        settings.update(before)


def _check_reachable(address: str) -> None:
    """Ray would retry a wrong address for many minutes."""
    try:
        parts = urllib.parse.urlsplit(f"//{address}")
        if not parts.hostname or parts.port is None:
            raise ValueError("give `local`, `auto`, or the head node's HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), _SECONDS_TO_CONNECT).close()
    except (OSError, ValueError) as error:
        raise InputError(f"No Ray cluster answers at {address!r}: {error}.") from error


@contextlib.contextmanager
def connect(address: str = "local") -> Iterator[RayCluster]:
    """`local` starts a private Ray here. `auto` or HOST:PORT joins a cluster from one of its nodes.

    A program that has already started Ray keeps its own connection.
    """
    require_extra("cluster", "ray", "pyarrow", "pandas")
    settings: dict[str, Any] = {}
    with contextlib.ExitStack() as stack:
        if address == "local":
            stack.enter_context(_changed(os.environ, _LOCAL_SETTINGS))
            settings = {"num_cpus": max(2, core_count()), "include_dashboard": False}
        elif address != "auto":
            _check_reachable(address)
        import ray

        from polytome.cluster.work import RayCluster

        if not ray.is_initialized():
            if address == "local":
                # Ray read that setting when it was imported, which may have been earlier.
                constants = vars(ray._private.ray_constants)
                stack.enter_context(_changed(constants, {"ENABLE_RAY_CLUSTER": False}))
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **settings)
            except (ConnectionError, ray.exceptions.AuthenticationError) as error:
                raise InputError(f"Cannot join the Ray cluster at {address!r}: {error}") from error
            stack.callback(ray.shutdown)
        yield RayCluster()

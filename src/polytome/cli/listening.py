"""Putting the service or the labelling page on a port."""

import ipaddress
import os
import signal
import socket
from collections.abc import Callable
from typing import Any

import uvicorn

from polytome.cli import console
from polytome.errors import InputError

_TOKEN_VARIABLE = "POLYTOME_TOKEN"
_SHORTEST_TOKEN = 16
_SECONDS_TO_FINISH = 60


def listen(app_for: Callable[[str | None], Any], host: str, port: int, greeting: str) -> None:
    """`app_for` takes the token, and `greeting` has a place for the address."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host {host!r} is not an address: {error}") from error
    token = os.environ.get(_TOKEN_VARIABLE) or None
    if token is None and not ipaddress.ip_address(address[0]).is_loopback:
        raise InputError(
            f"Other machines can reach {host}, so it needs a token. Set {_TOKEN_VARIABLE} to a "
            f"secret of {_SHORTEST_TOKEN} or more characters."
        )
    if token is not None and not (len(token) >= _SHORTEST_TOKEN and token.isascii()):
        raise InputError(f"{_TOKEN_VARIABLE} must be {_SHORTEST_TOKEN} or more ASCII characters.")
    # The port opens only once the model is warm.
    app = app_for(token)
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    # Accepted connections inherit this. Without it, each answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = f"[{host}]" if ":" in host else host
    console.say(greeting.format(f"http://{shown}:{listener.getsockname()[1]}"))
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, timeout_graceful_shutdown=_SECONDS_TO_FINISH
    )
    # Uvicorn raises the signal again once it has finished, and supervisors expect its default.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    uvicorn.Server(config).run([listener])

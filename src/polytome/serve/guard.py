"""Who may ask, and how much may be in progress."""

import asyncio
import contextlib
import hmac
import ipaddress
import secrets
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.responses import HTMLResponse
from starlette.requests import ClientDisconnect

from polytome.limits import refuse_past

BODY_BYTES = 32 * 2**20
REQUESTS_IN_PROGRESS = 256
BYTES_IN_PROGRESS = 4 * BODY_BYTES
_SECONDS_TO_SEND = 30


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def authorise(request: Request, token: str | None) -> None:
    if token is not None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), token.encode()):
            message = "Send the token as 'Authorization: Bearer TOKEN'."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        return
    # Any web page that is open on this machine can send requests to loopback.
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if not _is_loopback(host) or origin not in (None, f"http://{host}"):
        raise HTTPException(403, "Without POLYTOME_TOKEN, only this machine's own page may ask.")


def own_page(page: str) -> HTMLResponse:
    """It may run only its own script, which says NONCE, and reach only this server."""
    nonce = secrets.token_urlsafe()
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; "
        "img-src blob: data:; connect-src 'self'; form-action 'none'; frame-ancestors 'none'"
    )
    return HTMLResponse(page.replace("NONCE", nonce), headers={"Content-Security-Policy": policy})


class Admission:
    """Overload is refused at once, and never queued without bound."""

    def __init__(self) -> None:
        self._requests = self._bytes = 0

    def _refuse_if_full(self) -> None:
        if self._requests > REQUESTS_IN_PROGRESS or self._bytes > BYTES_IN_PROGRESS:
            raise HTTPException(
                503, "The service is busy. Try again shortly.", {"Retry-After": "1"}
            )

    @contextlib.asynccontextmanager
    async def body_of(self, request: Request) -> AsyncIterator[bytes]:
        """The body, which counts against the limits until the answer is made."""
        length, body = request.headers.get("content-length", ""), bytearray()
        refuse_past(
            BODY_BYTES, int(length) if length.isdecimal() else 0, "Bytes", "Send fewer items."
        )
        self._requests += 1
        try:
            self._refuse_if_full()
            try:
                async with asyncio.timeout(_SECONDS_TO_SEND):
                    async for chunk in request.stream():
                        body += chunk
                        self._bytes += len(chunk)
                        refuse_past(BODY_BYTES, len(body), "Bytes", "Send fewer items.")
                        self._refuse_if_full()
            except TimeoutError, ClientDisconnect:
                raise HTTPException(408, "The body did not arrive in time.") from None
            yield bytes(body)
        finally:
            self._requests -= 1
            self._bytes -= len(body)

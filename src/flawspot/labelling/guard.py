"""Lets only a server's own page call it from a browser, although any site can name 127.0.0.1."""

import asyncio
import base64
import secrets
from contextlib import suppress
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECONDS_TO_DISCARD = 2
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"cache-control", b"no-store"),
]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def refusal(error: HTTPException) -> JSONResponse:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


class Guard:
    """Refuses other sites and bodies over `most_bytes`. A program that is no browser may call.

    With `token`, every caller must give it, and may call the machine by any name.
    """

    def __init__(self, app: ASGIApp, most_bytes: int, token: str | None = None) -> None:
        self._app = app
        self._most_bytes = most_bytes
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        received, more_to_come = 0, True

        async def counted() -> Message:  # a body need not state its length
            nonlocal received, more_to_come
            if length <= self._most_bytes:
                message = await receive()
                received += len(message.get("body", b""))
                more_to_come = message.get("more_body", False)
                if received <= self._most_bytes:
                    return message
            raise HTTPException(413, f"the request has more than {self._most_bytes:,} bytes")

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            elif more_to_come and has_body and not message.get("more_body"):
                # Most clients read no answer until they have sent all, and closing would lose it.
                await send({**message, "more_body": True})
                await _discard(receive)
                message = {"type": "http.response.body"}
            await send(message)

        headers = Headers(scope=scope)
        length = int(headers.get("content-length", 0))
        has_body = length or "transfer-encoding" in headers
        fault = self._fault(headers)
        await (refusal(fault) if fault else self._app)(scope, counted, answer)

    def _fault(self, headers: Headers) -> HTTPException | None:
        host = headers.get("host", "").lower()
        # A site that points its own name at 127.0.0.1 (DNS rebinding) still sends that name.
        if not (_from_own_page(headers, host) and (self._token or is_loopback(_name(host)))):
            return HTTPException(403, "only this machine's own page may call; type its address in")
        if self._token and not secrets.compare_digest(_token(headers), self._token.encode()):
            message = "give the token, as `Authorization: Bearer TOKEN` or as the password"
            return HTTPException(401, message, {"WWW-Authenticate": 'Basic realm="flawspot"'})
        return None


def _from_own_page(headers: Headers, host: str) -> bool:
    own = (None, f"http://{host}", f"https://{host}")  # the last through a proxy that encrypts
    # "same-site" would be a page on another port of this machine; "none" is a typed address.
    site = headers.get("sec-fetch-site", "none")
    return headers.get("origin") in own and site in ("same-origin", "none")


def _name(host: str) -> str:
    """Any port will do, since a tunnel may change it."""
    name, _, port = host.rpartition(":")
    return (name if port.isdecimal() else host).strip("[]")


def _token(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":  # what a browser asks its user for
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


async def _discard(receive: Receive) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS_TO_DISCARD):
            while (await receive()).get("more_body"):
                pass

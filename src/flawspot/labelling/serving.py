"""Running a web app beside the calling thread."""

import errno
import os
import socket
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from flawspot.errors import FlawspotError

LOOPBACK = "127.0.0.1"
_SECONDS_TO_FINISH = 10  # for requests that are under way at the end


def listen(port: int | None, host: str = LOOPBACK) -> socket.socket:
    """Without `port`, on a free one."""
    if not 0 <= (port or 0) <= 65535:
        raise FlawspotError(f"the port must be from 0 to 65535, not {port}")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port or 0), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        if error.errno == errno.EADDRNOTAVAIL:
            raise FlawspotError(f"{host}: is not an address of this machine") from error
        raise FlawspotError(f"port {port}: {cause}; choose another with --port") from error
    # Connections inherit it. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serving(app: ASGIApp, listener: socket.socket) -> Iterator[str]:
    """Gives the page's address. In its own thread, uvicorn leaves Ctrl-C to the caller."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        http="h11",  # it bounds the size of headers
        ws="none",
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server = uvicorn.Server(config)
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    address = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield address
    finally:
        server.should_exit = True
        thread.join()


def open_browser(url: str) -> None:
    """On a thread, since some browsers do not return until they are closed."""
    threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

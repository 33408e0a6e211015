"""An HTTP server in the background, which sleeps while nobody asks."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

from comove.errors import SettingsError
from comove.logs import log


@contextmanager
def listening(listen: str, handler: type[BaseHTTPRequestHandler], flag: str) -> Iterator[str]:
    """Gives its URL. `flag` is the way to choose another address."""
    host, _, port = listen.rpartition(":")

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, request: Any, client_address: Any) -> None:
            log.debug("a request from %s failed", client_address, exc_info=True)

    try:
        server = Server((host.strip("[]"), int(port)), handler)
    except (OSError, OverflowError) as error:
        raise SettingsError(
            f"cannot listen on {listen}: {error}; choose another address with {flag}"
        ) from None
    with server:
        Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield f"http://{host or '0.0.0.0'}:{server.server_port}"
        finally:
            server.shutdown()

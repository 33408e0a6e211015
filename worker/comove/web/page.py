"""The page's server. It has its own port, so that opening /metrics to a network does not open the data."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import msgspec

from comove.errors import ComoveError, InputError, SettingsError
from comove.logs import log, warn_rarely
from comove.settings import Settings
from comove.views.scene import NotFound
from comove.web.api import ENDPOINTS, question
from comove.web.desk import Desk
from comove.web.document import document, policy
from comove.web.listening import listening
from comove.web.options import USUAL_ADDRESS

_ANY_PORT = "127.0.0.1:0"


@contextmanager
def serving_page(settings: Settings) -> Iterator[str | None]:
    """Gives the page's URL, unless it is off."""
    listen, url = settings.page.listen, None
    with ExitStack() as stack:
        if listen != "off":
            handler = _handler(Desk(settings), settings.page.host_names | {"localhost", _host(listen or "")})
            try:
                url = stack.enter_context(listening(listen or USUAL_ADDRESS, handler, "--page-listen"))
            except SettingsError:
                if listen:
                    raise
                url = stack.enter_context(listening(_ANY_PORT, handler, "--page-listen"))
            log.info("the page is at %s", url)
        yield url


def _handler(desk: Desk, hosts: set[str]) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            if not _is_ours(_host(self.headers.get("Host", "")), hosts):
                self._refuse(HTTPStatus.FORBIDDEN, "to ask for the page by this name, add it to page.hosts")
            elif url.path == "/":
                self._reply(HTTPStatus.OK, "".join(document(live=True)).encode(), "text/html")
            elif url.path not in ENDPOINTS:
                self._refuse(HTTPStatus.NOT_FOUND, f"try /, {', '.join(ENDPOINTS)}")
            else:
                self._answer(url.path, url.query)

        def log_message(self, format: str, *args: Any) -> None:
            pass

        def _answer(self, path: str, query: str) -> None:
            try:
                body = desk.ask(question(path, query))
            except InputError as error:
                self._refuse(HTTPStatus.BAD_REQUEST, str(error))
            except NotFound as error:
                self._refuse(HTTPStatus.NOT_FOUND, str(error))
            except ComoveError as error:
                self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
            except Exception as error:
                warn_rarely("page", "the page failed to answer %r: %r", self.path, error)
                self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, "the page failed; the worker's log says why")
            else:
                self._reply(HTTPStatus.OK, body, "application/json")

        def _refuse(self, status: HTTPStatus, why: str) -> None:
            self._reply(status, msgspec.json.encode({"error": why}), "application/json")

        def _reply(self, status: HTTPStatus, body: bytes, kind: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Content-Security-Policy", f"{policy(live=True)}; frame-ancestors 'none'")
            self.send_header("Cross-Origin-Resource-Policy", "same-origin")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

    return Handler


def _host(address: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{address}").hostname or "localhost"
    return address


def _is_ours(host: str, names: set[str]) -> bool:
    """Another site can point its own name at our address, and so read us as its own; a number it cannot."""
    with suppress(ValueError):
        return bool(ip_address(host))
    return host in names

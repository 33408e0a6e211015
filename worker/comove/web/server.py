"""/metrics, /healthz and /readyz."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Protocol
from urllib.parse import urlsplit

from prometheus_client import MetricsHandler

from comove.logs import log
from comove.web.listening import listening


class Service(Protocol):
    def why_unhealthy(self) -> str | None: ...

    def why_unready(self) -> str | None: ...


@contextmanager
def serving(listen: str, service: Service) -> Iterator[None]:
    probes = {"/healthz": service.why_unhealthy, "/readyz": service.why_unready}

    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = urlsplit(self.path).path
            if path == "/metrics":
                super().do_GET()
            elif path not in probes:
                self._reply(HTTPStatus.NOT_FOUND, "try /metrics, /healthz or /readyz")
            elif problem := probes[path]():
                self._reply(HTTPStatus.SERVICE_UNAVAILABLE, problem)
            else:
                self._reply(HTTPStatus.OK, "ok")

        def _reply(self, status: HTTPStatus, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    with listening(listen, Handler, "--listen") as url:
        log.info("metrics and health at %s", url)
        yield

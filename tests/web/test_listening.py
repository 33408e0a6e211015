"""Where the page listens, and what it does without Kafka."""

import socket
from urllib.request import urlopen

import pytest

from comove.errors import SettingsError
from comove.settings import load_settings
from comove.web import page
from support.pages import ask


@pytest.fixture
def busy():
    """An address that is taken, and at which nothing answers."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        yield f"127.0.0.1:{taken.getsockname()[1]}"


def test_a_busy_usual_port_gives_way_to_another_of_loopback(busy, monkeypatch):
    assert page.USUAL_ADDRESS.startswith("127.0.0.1:")
    monkeypatch.setattr(page, "USUAL_ADDRESS", busy)
    with (
        page.serving_page(load_settings(flags={"http": {"listen": "0.0.0.0:0"}})) as url,
        urlopen(url) as got,
    ):
        assert url.startswith("http://127.0.0.1:") and url != f"http://{busy}"
        assert b"uPlot" in got.read()


def test_a_busy_port_that_was_asked_for_is_an_error(busy):
    settings = load_settings(flags={"page": {"listen": busy}})
    with pytest.raises(SettingsError, match="--page-listen"), page.serving_page(settings):
        pass


def test_the_page_can_be_off():
    with page.serving_page(load_settings(flags={"page": {"listen": "off"}})) as url:
        assert url is None


def test_while_kafka_is_silent_the_page_says_so(busy):
    settings = load_settings(flags={"page": {"listen": "127.0.0.1:0"}, "kafka": {"bootstrap.servers": busy}})
    with page.serving_page(settings) as url:
        status, answer = ask(url, "/api/groups")
    assert status == 503
    assert f"Kafka at {busy} failed" in answer["error"]

"""A fleet whose picture is known, and what a visitor can see of it."""

import json
import random
import re
import shutil
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from playwright.sync_api import sync_playwright

from support.fleets import START
from support.waiting import wait_until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NASTY = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(2)>",
    "<!--&amp; \"'#?a=b%20",
    "__proto__",
    "\u202eü/\U0001f600",
]
BIG, SMALL = [f"web-{n}" for n in range(12)], NASTY
STRAY, STRAYS_AT = "web-3", 70


def plant(ticks, group="plant"):
    """A message a tick: a large herd that one stream leaves, a small one with odd names, and loners."""
    messages = []
    for tick in ticks:
        rng = random.Random(tick)
        big, small, loose = (rng.gauss(level, 3) for level in (50, 20, 100))
        values = {name: big + rng.uniform(0, 0.4) for name in BIG}
        values |= {name: small + rng.uniform(0, 0.4) for name in SMALL}
        values |= {f"lone-{n}": loose + 10 * n + rng.uniform(0, 0.4) for n in range(6)}
        values[STRAY] += 25 * (tick >= STRAYS_AT)
        values = {name: round(value, 2) for name, value in values.items()}
        messages.append({"group": group, "ts": START + 1000 * tick, "values": values})
    return messages


def page_of(process):
    return wait_until(lambda: re.search(r"the page is at (\S+)", process.log))[1]


def ask(url, path, headers={}, **query):  # noqa: B006
    """The status, and the JSON."""
    try:
        response = urlopen(Request(f"{url}{path}?{urlencode(query)}", headers=headers), timeout=60)
    except HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


@contextmanager
def chromium():
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


def search(tab, text):
    tab.get_by_role("searchbox").fill(text)
    tab.get_by_role("searchbox").press("Enter")


def plotted(tab, panel=0):
    """What the chart library was given: the times, the band's five edges, and each line."""
    times, *series = tab.evaluate("(i) => charts.panels[i].plot.data", panel)
    return times, series[:5], series[5:-1]


def is_shaded(tab, ts):
    """Whether the first chart's canvas has the shade's warm colour at that time, above the lines."""
    red, _, blue, opacity = tab.evaluate(
        """(ts) => {
            const { plot } = charts.panels[0];
            return [...plot.ctx.getImageData(plot.valToPos(ts, "x", true) + 3, plot.bbox.top + 1, 1, 1).data];
        }""",
        ts,
    )
    return opacity > 0 and red > blue + 50

"""Time the page and its endpoints on a real broker, and the report on generated files.

python benchmarks/page.py [live] [report]
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from threading import Event, Thread

import numpy as np
import orjson

from commands import run, write_long

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.brokers import LocalKafka
from support.pages import ask, chromium, page_of
from support.waiting import wait_until
from worker import START, deployment, processor_seconds

RULES = {"alpha": 0.5, "min_streams": 3, "min_ticks": 5}
HISTORY = 110  # ticks before the page is opened


def herds(tick, streams, size):
    """Herds of this size. At each tick one stream in 2,000 strays, which makes near copies of clusters."""
    rng = np.random.default_rng(tick)
    levels = 10 * np.arange(streams // size) + rng.uniform(0, 5, streams // size)
    return np.round(levels.repeat(size) + rng.uniform(0, 0.4, streams) + 3 * (rng.random(streams) < 5e-4), 2)


def send(site, tick, groups, streams):
    values = herds(tick, groups * streams, min(100, streams // 2)).reshape(groups, streams)
    for group, row in enumerate(values.tolist()):
        readings = {f"host-{group * streams + n}": value for n, value in enumerate(row)}
        for at in range(0, streams, 5000):
            part = dict(list(readings.items())[at : at + 5000])
            message = {"group": f"g{group}", "ts": START + 1000 * tick, "values": part}
            site.producer.produce(site.input, orjson.dumps(message), partition=(group + at // 5000) % 6)
    site.producer.flush()


def timed(work):
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def opening(tab, url):
    return timed(lambda: (tab.goto(url), tab.wait_for_selector("canvas", timeout=120_000)))


def share_of_a_core(worker, seconds=15):
    before = processor_seconds(worker)
    time.sleep(seconds)
    return (processor_seconds(worker) - before) / seconds


def measure(worker, browser):
    url = page_of(worker)

    def get(path, **query):
        status, answer = ask(url, f"/api/{path}", **query)
        assert status == 200, answer
        return answer

    unwatched, memory = share_of_a_core(worker), worker.metric("process_resident_memory_bytes")
    print(f"  first /api/groups: {timed(lambda: get('groups')):.0f} ms")
    print(f"  first /api/families: {timed(lambda: get('families', group='g0')):.0f} ms")
    print(f"  {get('clusters', group='g0')['total']:,} clusters in the group")
    for path, query in {
        "groups": {},
        "search": {"q": "host-1"},
        "families": {"group": "g0"},
        "clusters": {"group": "g0"},
        "peers": {"group": "g0", "stream": "host-1"},
    }.items():
        times = [time.sleep(1) or timed(lambda p=path, q=query: get(p, **q)) for _ in range(7)]
        print(f"  /api/{path}, once a second: {median(times):.0f} ms")
    with browser.new_page() as tab:
        print(f"  to the first chart in Chromium: {opening(tab, f'{url}/#group=g0'):.0f} ms")
        print(
            f"  the worker's share of a core: {unwatched:.0%}, and {share_of_a_core(worker):.0%} with a tab"
        )
    print(f"  memory: {(worker.metric('process_resident_memory_bytes') - memory) / 2**20:+.0f} MB")


def live(browser):
    with tempfile.TemporaryDirectory() as folder, LocalKafka(Path(folder)) as kafka:
        for groups, streams, pace in (1, 30, 1), (1, 30_000, 1), (5_000, 10, 3):
            print(f"{groups:,} groups of {streams:,} streams, a tick every {pace} s:")
            with deployment(kafka.address, **RULES) as site:
                for tick in range(HISTORY):
                    send(site, tick, groups, streams)
                worker, stop = site.start(page__listen="127.0.0.1:0").ready(), Event()
                wait_until(
                    lambda w=worker, g=groups: w.metric("comove_ticks_total") >= g * (HISTORY - 5), 600
                )
                sender = Thread(target=keep_sending, args=(site, groups, streams, pace, stop))
                sender.start()
                try:
                    measure(worker, browser)
                finally:
                    stop.set()
                    sender.join()


def keep_sending(site, groups, streams, pace, stop):
    began, tick = time.monotonic(), 0
    while not stop.wait(began + pace * tick - time.monotonic()):
        send(site, HISTORY + tick, groups, streams)
        tick += 1


def report(browser):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in RULES.items()]
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "readings.csv"), Path(folder, "out.html")
        for ticks, streams in (200, 300), (200, 30_000), (2_000, 30_000), (200_000, 20):
            write_long(np.array([herds(t, streams, min(100, streams // 2)) for t in range(ticks)]), source)
            plain = run("replay", source, *flags, "--families")
            seconds, peak = run("replay", source, *flags, f"--report={out}")
            with browser.new_page() as tab:
                opens = opening(tab, out.as_uri())
            print(f"{ticks:,} x {streams:,}: {seconds:.1f} s in {peak:.0f} MB; opens in {opens:.0f} ms")
            print(f"  {out.stat().st_size / 1e6:.1f} MB; --families: {plain[0]:.1f} s in {plain[1]:.0f} MB")


if __name__ == "__main__":
    with chromium() as browser:
        for name in sys.argv[1:] or ["live", "report"]:
            {"live": live, "report": report}[name](browser)

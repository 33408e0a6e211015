"""What `comove check` says beyond ok and FIX."""

from support.fleets import START


def test_a_tick_too_short_for_the_streams_to_meet_is_remarked_on(site):
    site.send(
        {"stream": f"s{n}", "ts": START + 300_000 * turn + 7_000 * n, "value": 1}
        for turn in range(3)
        for n in range(20)
    )
    short, fitting = (site.command("check", "--tick", tick) for tick in ("1s", "5m"))
    assert (short.returncode, fitting.returncode) == (0, 0)
    assert "no tick of 1s has more than 1 of the streams of 'default'" in short.stdout
    assert "too short" not in fitting.stdout

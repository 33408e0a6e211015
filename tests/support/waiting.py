import time

PATIENCE = 180  # seconds, which only a failing test spends


def wait_until(condition, timeout=PATIENCE, every=0.05):
    """The condition's first true value."""
    until = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < until, f"waited {timeout} s for {condition.__qualname__}"
        time.sleep(every)
    return result


def wait_for(expected, look, every=0.05):
    """Until `look()` gives what is expected. A failure shows the difference."""
    until = time.monotonic() + PATIENCE
    while (found := look()) != expected and time.monotonic() < until:
        time.sleep(every)
    assert found == expected

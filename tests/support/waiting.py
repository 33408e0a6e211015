import time


def wait_until(condition, timeout=60, every=0.05):
    """The condition's first true value."""
    until = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < until, f"waited {timeout} s for {condition.__qualname__}"
        time.sleep(every)
    return result

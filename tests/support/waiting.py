import time


def wait_for(condition, what="the condition", seconds=60):
    """Return the first true result. The deadline is only there to end a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out waiting for {what() if callable(what) else what}"
        time.sleep(0.03)
    return result

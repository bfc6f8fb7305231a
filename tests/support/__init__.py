"""What tests share: real servers, databases, repositories and agent programs, and a simulated night."""

import shutil
import time

import pytest


def need(program, path=None):
    """Skips the test, and says why, unless the program is there."""
    return shutil.which(program, path=path) or pytest.skip(f"needs {program}; .ci/run installs it")


def eventually(probe, timeout=60):
    """Returns the first true value of `probe`. The timeout only turns a hang into a failure."""
    deadline, pause = time.monotonic() + timeout, 0.01
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(pause)
        pause = min(0.2, pause * 1.5)
    return value

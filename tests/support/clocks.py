"""The time zone of this process, and the time of day of others."""

import struct
import time
from contextlib import contextmanager

import pytest

_SITECUSTOMIZE = """
import mmap, struct, time

with open({path!r}, "rb") as file:
    offset = mmap.mmap(file.fileno(), 8, prot=mmap.PROT_READ)
real = time.time
time.time = lambda: real() + struct.unpack("d", offset)[0]
"""


@contextmanager
def time_zone(name):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", name)
            time.tzset()
            yield
    finally:
        time.tzset()


class JumpingClock:
    """For every Python process that has `env`. Each also runs the code `before` as it starts."""

    def __init__(self, folder, before=""):
        folder.mkdir()
        self.env, self._file, self._offset = {"PYTHONPATH": str(folder)}, folder / "offset", 0.0
        self._file.write_bytes(struct.pack("d", 0))
        (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(path=str(self._file)) + before)

    def jump(self, seconds):
        self._offset += seconds
        with self._file.open("r+b") as file:  # never truncated, since it is mapped
            file.write(struct.pack("d", self._offset))

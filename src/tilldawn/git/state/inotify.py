"""A minimal binding to Linux's inotify."""

import ctypes
import os
import struct
import time
from collections.abc import Iterator
from pathlib import Path

MODIFY, ATTRIB, MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x2, 0x4, 0x40, 0x80, 0x100, 0x200
DELETE_SELF, MOVE_SELF, OVERFLOW, IS_FOLDER = 0x400, 0x800, 0x4000, 0x4000_0000
_ONLY_FOLDER, _DONT_FOLLOW, _NOT_UNLINKED = 0x100_0000, 0x200_0000, 0x400_0000
_CHANGES = MODIFY | ATTRIB | MOVED_FROM | MOVED_TO | CREATE | DELETE | DELETE_SELF | MOVE_SELF
_EVENT = struct.Struct("iIII")
_CLOCK_REALTIME_COARSE = 5


def user_limit() -> int:
    """How many watches all of this user's programs may hold together."""
    return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text())


def file_time() -> int:
    """Now, in nanoseconds, on the clock that stamps files. It lags the usual one by up to a tick."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


class Inotify:
    """One inotify file descriptor and its watches."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self.fd = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))

    def add(self, folder: str) -> int:
        """A folder that is watched already keeps its number."""
        mask = _CHANGES | _ONLY_FOLDER | _DONT_FOLLOW | _NOT_UNLINKED
        return _checked(self._libc.inotify_add_watch(self.fd, os.fsencode(folder), mask))

    def remove(self, watch: int) -> None:
        # It fails only if the kernel has dropped the watch already.
        self._libc.inotify_rm_watch(self.fd, watch)

    def read(self) -> Iterator[tuple[int, int, str]]:
        """The watch, the mask and the name of each event that is waiting."""
        data, offset = os.read(self.fd, 1 << 18), 0
        while offset < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, offset)
            offset += _EVENT.size + length
            yield watch, mask, os.fsdecode(data[offset - length : offset].rstrip(b"\0"))

    def close(self) -> None:
        os.close(self.fd)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result

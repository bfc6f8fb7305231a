"""A run's log: lines of `CHANNEL TEXT`, in files named for the offset at which they begin.

The first file and the last two are kept. Offsets count all that was ever written, so they serve as cursors.
"""

import os
from collections.abc import Iterator

SEGMENT = 4 << 20


def log_name(folder: str, run: int) -> str:
    return f"{folder}.{run}"


def split_lines(data: bytes) -> Iterator[tuple[str, str]]:
    for line in data.decode(errors="replace").split("\n")[:-1]:
        channel, _, text = line.partition(" ")
        yield channel, text.removesuffix("\r")


class Log:
    """Appends to a job's log and reads from it, in rotated files."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = os.fspath(folder)
        self._file: int | None = None
        self._start = self._size = 0

    @property
    def size(self) -> int:
        if self._file is not None:
            return self._size
        starts = self._starts()
        return starts[-1] + os.stat(self._path(starts[-1])).st_size if starts else 0

    def append(self, lines: bytes) -> None:
        """For one writer at a time."""
        if not lines:
            return
        if self._file is None:
            os.makedirs(self._folder, exist_ok=True)
            self._open(max(self._starts(), default=0))
        if self._size - self._start >= SEGMENT:
            self._open(self._size)
            for start in self._starts()[1:-2]:
                os.unlink(self._path(start))
        assert self._file is not None
        self._size += os.write(self._file, lines)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def read(self, offset: int, limit: int = 1 << 18) -> tuple[bytes, int]:
        """Whole lines from `offset`, about `limit` bytes of them, and the offset to go on from."""
        starts = self._starts()
        following = min((start for start in starts if start > offset), default=None)
        data = b""
        if (start := max((start for start in starts if start <= offset), default=None)) is not None:
            try:
                with open(self._path(start), "rb") as file:
                    if offset - start < os.fstat(file.fileno()).st_size:  # a seek far past the end fails
                        file.seek(offset - start)
                        data = file.read(limit) + file.readline()
            except FileNotFoundError:
                return self.read(offset, limit)  # dropped since the listing
        data = data[: data.rfind(b"\n") + 1]
        if not data and following is not None:
            return f"note {following - offset:,} bytes of output were left out\n".encode(), following
        return data, offset + len(data)

    def parts(self, offset: int, end: int | None) -> Iterator[tuple[bytes, int]]:
        """What `read` gives, again and again, up to `end` or to all that there is."""
        while end is None or offset < end:
            data, after = self.read(offset)
            if after == offset:
                return
            yield data if end is None or after <= end else data[: end - offset], after
            offset = after

    def lines(self, offset: int, end: int) -> Iterator[tuple[str, str]]:
        return (line for data, _ in self.parts(offset, end) for line in split_lines(data))

    def tail(self, offset: int, end: int, limit: int = 1 << 15) -> list[tuple[str, str]]:
        """The last lines between two offsets."""
        if end - offset <= limit:
            return list(self.lines(offset, end))
        (_, cut), *rest = list(self.lines(end - limit, end)) or [("", "")]
        return rest or [("out", cut)]

    def _open(self, start: int) -> None:
        file = os.open(self._path(start), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.close()
        self._file, self._start, self._size = file, start, start + os.fstat(file).st_size

    def _starts(self) -> list[int]:
        try:
            return sorted(int(name) for name in os.listdir(self._folder) if name.isdigit())
        except FileNotFoundError:
            return []

    def _path(self, start: int) -> str:
        return f"{self._folder}/{start}"

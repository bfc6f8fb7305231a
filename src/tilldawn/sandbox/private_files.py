"""Finds the system's files that only some users may read, which a runner as root would show."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

SETTINGS = Path("/etc")
RESCAN = 60


def to_hide(granted: Iterable[Path], folder: Path = SETTINGS) -> list[Path]:
    """A grant of such a path, or of one inside it, is the user's choice."""
    kept = [path.resolve() for path in granted]
    found = _recently_found(folder, int(time.monotonic() // RESCAN))
    return [path for path in found if not any(each.is_relative_to(path) for each in kept)]


@lru_cache(maxsize=1)
def _recently_found(folder: Path, _period: int) -> list[Path]:
    return list(_private(str(folder)))


def _private(folder: str) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            with suppress(OSError):
                found, is_folder = entry.stat(), entry.is_dir()
                if found.st_mode & (stat.S_IXOTH if is_folder else stat.S_IROTH):
                    yield from _private(entry.path) if is_folder else ()
                elif (is_folder or found.st_size) and os.access(entry.path, os.R_OK):
                    yield Path(entry.path)

"""Finds and deletes what commands have written outside git's sight since a given time.

A file's change time tells, because no program can set it back.
"""

import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_CACHE = re.compile(r"__pycache__|\.\w*cache|\.vite|_logs")
_CLOCK_TICK = 20_000_000
"""In nanoseconds. Files get their times from a coarse clock, which lags."""


def stamp() -> int:
    return time.time_ns() - _CLOCK_TICK


def is_cache(name: str) -> bool:
    return bool(_CACHE.fullmatch(name))


def delete_newer(top: Path, since: int) -> bool:
    """Deletes the files that were written since. Returns whether anything but a cache had changed."""
    is_altered = not os.path.lexists(top)
    for path, status in list(_entries(top)):
        if status.st_ctime_ns < since:
            continue
        is_cached = any(map(is_cache, path.relative_to(top).parts))
        if stat.S_ISDIR(status.st_mode):
            # A folder also changes when a cache is made in it.
            is_altered |= not (is_cached or any(map(is_cache, os.listdir(path))))
        else:
            is_altered |= not is_cached
            path.parent.chmod(path.parent.stat().st_mode | stat.S_IRWXU)
            path.unlink()
    for path, status in reversed(list(_entries(top))):
        if stat.S_ISDIR(status.st_mode) and status.st_ctime_ns >= since:
            with suppress(OSError):
                path.rmdir()
    return is_altered


def forget_compiled(folder: Path, changed: Iterable[str]) -> None:
    """Python trusts a compiled file if its source has the same size and was written in the same second."""
    for source in (folder / name for name in changed if name.endswith(".py")):
        if (cache := source.parent / "__pycache__").resolve() == cache and cache.is_dir():
            for compiled in cache.iterdir():
                if compiled.name.startswith(f"{source.stem}.") and not compiled.is_dir():
                    compiled.unlink()


def _entries(top: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Each folder comes before what it holds. Links are not followed."""
    with suppress(FileNotFoundError):
        yield top, (status := top.lstat())
        for folder, folders, files in os.walk(top) if stat.S_ISDIR(status.st_mode) else ():
            yield from ((path := Path(folder, name), path.lstat()) for name in (*folders, *files))

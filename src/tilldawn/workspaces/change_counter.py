"""Counts a checkout's changes, and counts again only what may have changed."""

import asyncio
import stat
from dataclasses import dataclass
from pathlib import Path

from tilldawn.git.shortcuts.cache import LruCache
from tilldawn.git.state import numstat
from tilldawn.git.state.facts import ReadOnlyGit
from tilldawn.git.state.numstat import Numstat
from tilldawn.git.state.status import MAX_PATHS, WorktreeStatus, outside

_Stamp = tuple[int, int] | None


@dataclass
class _Count:
    start: str
    head: str
    changed: set[str]
    """The files that differed from the head."""
    found: Numstat

    @property
    def paths(self) -> set[str]:
        """With both ends of every rename, so that git pairs them as it would in a full diff."""
        return self.found.files | self.found.renamed_from | self.changed


class ChangeCounter:
    """Counts changed files and lines. `paths` are those changed since the last count, or None if unknown."""

    def __init__(self, committed: LruCache[Numstat]) -> None:
        self._committed = committed
        self._last: _Count | None = None
        self._lines: dict[str, int] = {}
        self._stamps: dict[str, _Stamp] | None = None
        """Of the changed and untracked files, if the last count was for a poll."""

    def changed_since_poll(self, top: Path, status: WorktreeStatus, polled_at: int | None) -> set[str] | None:
        """Stands in for file events. Call it before each count, with the file system's time if for a poll."""
        earlier, self._stamps, listed = self._stamps, None, status.changed | status.untracked
        if polled_at is None or len(listed) > MAX_PATHS:
            return None
        now = self._stamps = {path: _stamp(top / path, polled_at) for path in listed}
        if earlier is None:
            return None
        return {
            path for path in listed | earlier.keys() if not now.get(path) or now[path] != earlier.get(path)
        }

    async def recount(self, git: ReadOnlyGit, status: WorktreeStatus, paths: set[str]) -> set[str] | None:
        """The usual refresh: files that were changed already are edited again.

        Returns those of them that may be as in the head again, or None if this is not that case.
        """
        if self._last is None or not paths <= self._last.changed:
            return None
        found = self._last.found = await numstat.since(git, self._last.start, self._last.paths)
        # A file that differs from the start, and was the same there as in the head, differs from the head.
        return {
            path
            for path in paths
            if path not in found.files or found.old_blobs.get(path, "") != status.old_blobs.get(path)
        }

    async def tracked(
        self, git: ReadOnlyGit, status: WorktreeStatus, start: str, paths: set[str] | None
    ) -> Numstat:
        head, last, changed = status.head or start, self._last, set(status.changed)
        last = last if last and (last.start, last.head) == (start, head) else None
        if last and paths is not None and changed <= last.changed == outside(last.changed, paths):
            found = last.found
        elif not changed:
            found = await self._committed.get((start, head), lambda: numstat.between(git, start, head))
        elif last:
            found = await numstat.since(git, start, last.paths | changed)
        else:
            found = await numstat.since(git, start, changed if start == head else None)
        self._last = _Count(start, head, changed, found)
        return found

    async def untracked_lines(self, git: ReadOnlyGit, status: WorktreeStatus, paths: set[str] | None) -> int:
        kept = set() if paths is None else outside(self._lines, paths) & status.untracked
        lines, top = {path: self._lines[path] for path in kept}, git.checkout.path
        if new := status.untracked - kept:
            lines |= await asyncio.to_thread(
                lambda: {path: numstat.count_lines(f"{top}/{path}") for path in new}
            )
        self._lines = lines
        return sum(lines.values())


def _stamp(path: Path, now: int) -> _Stamp:
    """None if the next change might not show in it: for a folder, or a file written in this very tick."""
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return 0, 0
    return (
        None if stat.S_ISDIR(found.st_mode) or found.st_ctime_ns >= now else (found.st_ino, found.st_ctime_ns)
    )

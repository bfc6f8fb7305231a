"""Counts a checkout's changes, and counts again only what may have changed."""

import asyncio
from dataclasses import dataclass

from tilldawn.git.state import numstat
from tilldawn.git.state.facts import FactLookup, Memo
from tilldawn.git.state.numstat import Numstat
from tilldawn.git.state.status import WorktreeStatus, outside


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


class Tally:
    """`paths` are all that have changed since the last count, or None if that is not known."""

    def __init__(self, committed: Memo[Numstat]) -> None:
        self._committed = committed
        self._last: _Count | None = None
        self._lines: dict[str, int] = {}

    async def recount(self, look: FactLookup, status: WorktreeStatus, paths: set[str]) -> set[str] | None:
        """The usual refresh: files that were changed already are edited again.

        Returns those of them that may be as in the head again, or None if this is not that case.
        """
        if self._last is None or not paths <= self._last.changed:
            return None
        found = self._last.found = await numstat.since(look, self._last.start, self._last.paths)
        # A file that differs from the start, and was the same there as in the head, differs from the head.
        return {
            path
            for path in paths
            if path not in found.files or found.were.get(path, "") != status.were.get(path)
        }

    async def tracked(
        self, look: FactLookup, status: WorktreeStatus, start: str, paths: set[str] | None
    ) -> Numstat:
        head, last, changed = status.head or start, self._last, set(status.changed)
        last = last if last and (last.start, last.head) == (start, head) else None
        if last and paths is not None and changed <= last.changed == outside(last.changed, paths):
            found = last.found
        elif not changed:
            found = await self._committed.get((start, head), lambda: numstat.between(look, start, head))
        elif last:
            found = await numstat.since(look, start, last.paths | changed)
        else:
            found = await numstat.since(look, start, changed if start == head else None)
        self._last = _Count(start, head, changed, found)
        return found

    async def untracked_lines(self, look: FactLookup, status: WorktreeStatus, paths: set[str] | None) -> int:
        kept = set() if paths is None else outside(self._lines, paths) & status.untracked
        lines, top = {path: self._lines[path] for path in kept}, look.checkout.path
        if new := status.untracked - kept:
            lines |= await asyncio.to_thread(
                lambda: {path: numstat.count_lines(f"{top}/{path}") for path in new}
            )
        self._lines = lines
        return sum(lines.values())

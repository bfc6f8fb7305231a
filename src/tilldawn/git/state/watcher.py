"""File events for chosen folders, within a budget of watches."""

import asyncio
import errno
import math
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tilldawn.git.state import inotify

GATHER_SECONDS = 0.05
ANYTHING = ""
"""In place of a path, when it is not known what changed."""
# Several threads that list folders would spend their time handing each other the GIL.
_SCANNER = ThreadPoolExecutor(1, "scan")


class Watcher:
    """Shares one inotify instance and a budget of watches among directory trees."""

    def __init__(self, budget: int) -> None:
        self._has_inotify = sys.platform == "linux"
        # The user's editor and build tools draw on the same limit.
        self.budget = min(budget, inotify.user_limit() // 4) if self._has_inotify else 0
        self._inotify: inotify.Inotify | None = None
        self._trees: dict[int, set[Tree]] = {}
        self._resuming: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return len(self._trees)

    def room(self, share: float) -> float:
        return self.budget * share - len(self)

    def now(self) -> int:
        return inotify.file_time() if self._has_inotify else 0

    def add(self, tree: "Tree", folder: str, share: float) -> int:
        """Refuses a new watch once that share of the budget is in use."""
        if not self.budget:
            raise OSError(errno.ENOSPC, "no watches")
        if self._inotify is None:
            self._inotify = inotify.Inotify()
            self._listen(self._inotify)
        watch = self._inotify.add(folder)
        if watch not in self._trees and self.room(share) < 1:
            self._inotify.remove(watch)
            raise OSError(errno.ENOSPC, "the budget of watches is spent")
        self._trees.setdefault(watch, set()).add(tree)
        return watch

    def remove(self, tree: "Tree", watch: int) -> None:
        if self._inotify and (trees := self._trees.get(watch)):
            trees.discard(tree)
            if not trees:
                del self._trees[watch]
                self._inotify.remove(watch)

    def close(self) -> None:
        if self._resuming:
            self._resuming.cancel()
        if self._inotify:
            asyncio.get_running_loop().remove_reader(self._inotify.fd)
            self._inotify.close()
        self._inotify, self.budget = None, 0

    def _listen(self, source: inotify.Inotify) -> None:
        asyncio.get_running_loop().add_reader(source.fd, self._on_events, source)

    def _on_events(self, source: inotify.Inotify) -> None:
        # While we are not reading, the kernel folds a run of writes to one file into one event.
        loop = asyncio.get_running_loop()
        loop.remove_reader(source.fd)
        self._resuming = loop.call_later(GATHER_SECONDS, self._listen, source)
        for watch, mask, name in dict.fromkeys(source.read()):
            if mask & inotify.OVERFLOW:
                for tree in set().union(*self._trees.values()):
                    tree.invalidate()
            for tree in tuple(self._trees.get(watch, ())):
                tree.on_event(watch, mask, name)


class Tree:
    """The watches on a folder and on some of those below it. Paths are reported relative to its top."""

    def __init__(self, watcher: Watcher, top: Path, on_change: Callable[[str], None]) -> None:
        self._watcher, self._top, self._on_change = watcher, top, on_change
        self._folders: dict[int, str] = {}
        """By watch. Each ends in a slash, but the top is empty."""
        self._room_needed = -math.inf
        """Once watching has failed, it is not tried again with less room than this."""
        self.needs_rescan = False
        """Folders have come or gone since the watches were added."""

    @property
    def is_watched(self) -> bool:
        return bool(self._folders)

    async def watch(self, wanted: Callable[[str], bool], since: int | None, share: float = 1) -> None:
        """Watches every wanted folder, or none if that fails.

        What changed after `since` in a folder that had no watch yet is reported now.
        """
        if self._watcher.room(share) < self._room_needed:
            return
        self.needs_rescan, self._room_needed = False, -math.inf
        level, kept = [""], set()
        try:
            while level:
                watched = []
                for folder in level:
                    with suppress(FileNotFoundError, NotADirectoryError):
                        watch = self._watcher.add(self, f"{self._top}/{folder}".rstrip("/"), share)
                        watched.append((folder, None if self._folders.get(watch) == folder else since))
                        self._folders[watch] = folder
                        kept.add(watch)
                below, missed = await asyncio.get_running_loop().run_in_executor(
                    _SCANNER, _scan, self._top, watched
                )
                for path in missed:
                    self._on_change(path)
                level = [folder for folder in below if wanted(folder)]
        except OSError:
            self._room_needed, kept = len(kept) + 1, set()
        except asyncio.CancelledError:
            self.needs_rescan = True
            raise
        self._keep_only(kept)

    def clear(self) -> None:
        self._keep_only(set())

    def on_event(self, watch: int, mask: int, name: str) -> None:
        folder = self._folders[watch]
        if name:
            self.needs_rescan |= bool(mask & inotify.IS_FOLDER)
            self._on_change(folder + name)
        elif not folder and not mask & inotify.ATTRIB:
            self.invalidate()

    def invalidate(self) -> None:
        self.needs_rescan = True
        self._on_change(ANYTHING)

    def _keep_only(self, watches: set[int]) -> None:
        for watch in self._folders.keys() - watches:
            del self._folders[watch]
            self._watcher.remove(self, watch)


def _scan(top: Path, folders: list[tuple[str, int | None]]) -> tuple[list[str], list[str]]:
    """The folders in these, and what has changed in each since its time, if it has one."""
    below, changed = [], []
    for folder, since in folders:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(f"{top}/{folder}") as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    below.append(f"{folder}{entry.name}/")
                elif since is not None and _has_changed(entry.path, since):
                    changed.append(folder + entry.name)
        # Only a folder's own time shows that something was deleted from it.
        if since is not None and _has_changed(f"{top}/{folder}", since):
            changed.append(folder.rstrip("/"))
    return below, changed


def _has_changed(path: str, since: int) -> bool:
    try:
        return os.lstat(path).st_ctime_ns >= since
    except (FileNotFoundError, NotADirectoryError):
        return True

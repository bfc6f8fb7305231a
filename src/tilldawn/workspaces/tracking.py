"""What is kept for each repository and workspace that is followed, and what a file event means to it."""

import asyncio
import math
from collections.abc import Callable
from pathlib import Path

from tilldawn.git.checkout import OPERATIONS
from tilldawn.git.state.status import NO_FILE
from tilldawn.git.state.watcher import ANYTHING, Tree, Watcher
from tilldawn.workspaces.pace import ChangeDebounce, FetchSchedule, Polling
from tilldawn.workspaces.reader import Reader, RepositoryCaches
from tilldawn.workspaces.snapshot import Snapshot

# What is left over is for git folders, then also for the trees in which agents run or files change.
SHARE_FOR_BUSY, SHARE_FOR_VIEWED = 0.9, 0.7

_OF_WORKTREE = {ANYTHING, "HEAD", "index", "config.worktree", "info/sparse-checkout", "reftable/tables.list"}
_OF_WORKTREE |= OPERATIONS.keys()
_FILE_RULES = {ANYTHING, "config", "info", "info/exclude", "info/attributes"}
_ANY_REF = {"packed-refs", "reftable/tables.list"}
_SHARED_FOLDERS = ("info/", "reftable/", "refs/heads/", "refs/remotes/")

Note = Callable[["TrackedWorkspace", set[str] | None], None]
"""Says that these paths have changed. With None, anything may have."""


class TrackedRepository:
    """A repository, with those of its worktrees that are followed."""

    def __init__(
        self,
        common_dir: Path,
        shared: RepositoryCaches,
        fetching: FetchSchedule,
        watcher: Watcher,
        note: Note,
    ) -> None:
        self.common_dir, self.shared, self.fetching = common_dir, shared, fetching
        self.worktrees: set[TrackedWorkspace] = set()
        self.ignored: set[str] | None = None
        """The folders that git ignored in the worktree that was read last."""
        self.tree = Tree(watcher, common_dir, self._on_change)
        self._note = note
        self._watching = asyncio.Lock()

    async def watch(self) -> None:
        """Before each reading, which then sees for itself what came earlier."""
        async with self._watching:
            if self.tree.needs_rescan or not self.tree.is_watched:
                await self.tree.watch(lambda path: path == "refs/" or path.startswith(_SHARED_FOLDERS), None)

    def _on_change(self, path: str) -> None:
        if path.endswith(".lock") or not (
            path in _FILE_RULES or path in _ANY_REF or path.startswith("refs/")
        ):
            return
        for tracked in self.worktrees:
            if path in _FILE_RULES:
                self._note(tracked, None)
            elif path in _ANY_REF or tracked.reader.depends_on(path):
                self._note(tracked, {NO_FILE})


class TrackedWorkspace:
    """One workspace's file watches, pending changes and latest snapshot."""

    def __init__(
        self, key: int, origin: TrackedRepository, reader: Reader, watcher: Watcher, note: Note
    ) -> None:
        self.key, self.origin, self.reader = key, origin, reader
        self.snapshot: Snapshot | None = None
        self.changes, self.polling = ChangeDebounce(paths=None), Polling()
        self.waiters: list[asyncio.Future[None]] = []
        self.is_running = self.has_changed = False
        self.viewed_until = self.read_whole_at = -math.inf
        self.files = Tree(watcher, reader.checkout.path, self._on_file_change)
        self._git_folders: dict[Path, Tree] = {}
        self._ignored: set[str] = set()
        self._watcher, self._note = watcher, note

    def is_in_use(self, now: float) -> bool:
        return self.is_running or now < self.viewed_until

    @property
    def is_busy(self) -> bool:
        return self.is_running or self.has_changed

    @property
    def is_watched(self) -> bool:
        return self.files.is_watched and self.is_git_watched

    @property
    def is_git_watched(self) -> bool:
        return all(tree.is_watched for tree in (self.origin.tree, *self._git_folders.values()))

    def due(self, now: float) -> float:
        if self.waiters:
            return -math.inf
        if self.snapshot is None or (self.is_in_use(now) and not self.is_watched):
            return min(self.changes.due, self.polling.due)
        return self.changes.due

    async def watch_before_reading(self, now: float) -> None:
        """Watches that are added first need no search for what they missed."""
        await self.origin.watch()
        await self._watch_git_folders(None)
        if self.is_in_use(now) and not self.files.is_watched and self.origin.ignored is not None:
            await self._watch_files(self.origin.ignored, None)

    async def watch_after_reading(self, now: float, began: int) -> None:
        """Only a reading says for sure which submodules there are, and which folders git ignores."""
        await self._watch_git_folders(began)
        if self.reader.status is None or not self.is_in_use(now):
            self.files.clear()
            return
        ignored = self.origin.ignored = {path for path in self.reader.ignored() if path.endswith("/")}
        if self.files.needs_rescan or not self.files.is_watched or ignored != self._ignored:
            await self._watch_files(ignored, began)

    async def _watch_git_folders(self, since: int | None) -> None:
        wanted = {self.reader.checkout.git_dir, *self.reader.submodules.git_dirs()}
        for path in self._git_folders.keys() - wanted:
            self._git_folders.pop(path).clear()
        for path in wanted:
            if (tree := self._git_folders.get(path)) is None:
                tree = self._git_folders[path] = Tree(self._watcher, path, self._on_git_change)
            if tree.needs_rescan or not tree.is_watched:
                await tree.watch(lambda folder: folder in ("info/", "reftable/"), since)

    async def _watch_files(self, ignored: set[str], since: int | None) -> None:
        self._ignored, share = ignored, SHARE_FOR_BUSY if self.is_busy else SHARE_FOR_VIEWED
        await self.files.watch(lambda path: path not in ignored and "/.git/" not in f"/{path}", since, share)

    def unwatch(self) -> None:
        for tree in (self.files, *self._git_folders.values()):
            tree.clear()

    def _on_file_change(self, path: str) -> None:
        is_ignored = self.reader.status and path in self.reader.status.ignored
        # An ignored file may have been replaced by a folder that is not.
        if not is_ignored or self.files.needs_rescan:
            self._note(self, None if path == ANYTHING else {path})

    def _on_git_change(self, path: str) -> None:
        if path in _OF_WORKTREE:
            self._note(self, None)

"""Works out one checkout's snapshot, starting from what the last reading found."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from tilldawn.git.checkout import Checkout
from tilldawn.git.process import Git, GitError, as_text
from tilldawn.git.process_pool import Urgency
from tilldawn.git.shortcuts.cache import LruCache
from tilldawn.git.state import numstat
from tilldawn.git.state.facts import DEFAULT_BRANCHES, CommitFacts, ReadOnlyGit, short_name
from tilldawn.git.state.history import Divergence, divergence
from tilldawn.git.state.numstat import Numstat
from tilldawn.git.state.status import MAX_PATHS, NO_FILE, WorktreeStatus, read_status
from tilldawn.workspaces.change_counter import ChangeCounter
from tilldawn.workspaces.snapshot import Snapshot, Upstream
from tilldawn.workspaces.submodules import Submodules

_RULE_FILES = re.compile(r"(.*/)?\.git(ignore|attributes|modules)?", re.DOTALL)


@dataclass(frozen=True)
class SnapshotTarget:
    """The checkout to take snapshots of, and the base to compare it with."""

    path: Path
    git_dir: Path
    base: str | None = None
    """Set for a card's worktree, and for no other."""


@dataclass
class RepositoryCaches:
    """The caches that the readers of one repository's worktrees share."""

    facts: CommitFacts
    divergences: LruCache[Divergence] = field(default_factory=LruCache)
    committed: LruCache[Numstat] = field(default_factory=LruCache)


class Reader:
    """Builds one checkout's snapshots, reading only what has changed when it can."""

    def __init__(self, git: Git, shared: RepositoryCaches, checkout: Checkout, base: str | None) -> None:
        self.checkout = checkout
        self.status: WorktreeStatus | None = None
        """None until a reading has seen every path."""
        self.submodules = Submodules(git, checkout)
        self._shared, self._base = shared, base
        self._base_names = {base} if base else {short_name(ref) for ref in DEFAULT_BRANCHES}
        self._counter = ChangeCounter(shared.committed)

    def depends_on(self, ref: str) -> bool:
        """`ref` may also be a folder of refs."""
        if self.status is None:
            return True
        names = (*self._base_names, self.status.branch, self.status.upstream)
        return any(f"{name}/".startswith(short_name(f"{ref}/")) for name in names if name)

    def ignored(self) -> set[str]:
        return (self.status.ignored if self.status else set()) | self.submodules.ignored()

    async def read(
        self, at: float, paths: Collection[str] | None, urgency: Urgency, polled_at: int | None = None
    ) -> Snapshot:
        """`paths` are all that have changed since the last reading, or None if that is not known.

        `polled_at` is the file system's time, given if nothing but the working tree can have changed.
        """
        known: dict[str, object] = {}
        try:
            await self._read(known, self._widen(paths), urgency, polled_at)
        except (GitError, OSError) as error:
            self._counter = ChangeCounter(self._shared.committed)
            return Snapshot.of(at, known, as_text(str(error)[:1000]))
        return Snapshot.of(at, known, None)

    def _widen(self, paths: Collection[str] | None) -> set[str] | None:
        if paths is None or self.status is None or len(paths) > MAX_PATHS:
            return None
        if any(_RULE_FILES.fullmatch(path) for path in paths):
            return None
        return {self._outermost_repository(path) for path in paths}

    def _outermost_repository(self, path: str) -> str:
        """To git, a path in a nested repository is that repository."""
        folders = (path[: slash.start()] for slash in re.finditer("/", path))
        return next((top for top in folders if os.access(f"{self.checkout.path}/{top}/.git", os.F_OK)), path)

    async def _read(
        self, known: dict[str, object], paths: set[str] | None, urgency: Urgency, polled_at: int | None
    ) -> None:
        """Fills in `known` as it goes, so a failure leaves unknown only what comes after it."""
        earlier, self.status = self.status, None
        if not self.checkout.path.is_dir():
            raise GitError(f"The folder {self.checkout.path} is gone.")
        git = await self._shared.facts.read_only_git(self.checkout, urgency)
        try:
            status, uncounted = await self._read_status(git, earlier, paths)
        except GitError:
            await self._read_position(known, git, await read_status(git, {NO_FILE}))
            raise
        self.status, paths = status, None if uncounted is None else paths
        merge_base = await self._read_position(known, git, status)
        # In a card's worktree, a nested repository is the agent's, and is never entered.
        if self._base is None:
            await self.submodules.read(paths, urgency)
        known["dirty"] = bool(status.changed or status.untracked or self.submodules.dirty())
        if merge_base is None:
            raise GitError(f"Changes cannot be counted: {_no_merge_base(known)}.")
        if (polled := self._counter.changed_since_poll(self.checkout.path, status, polled_at)) is not None:
            paths = uncounted = self._widen(polled)
        tracked = await self._counter.tracked(git, status, merge_base, uncounted)
        known["files"] = len(tracked.files | status.untracked | self.submodules.dirty())
        known["deletions"] = tracked.deletions
        known["additions"] = tracked.additions + await self._counter.untracked_lines(git, status, paths)

    async def _read_status(
        self, git: ReadOnlyGit, earlier: WorktreeStatus | None, paths: set[str] | None
    ) -> tuple[WorktreeStatus, set[str] | None]:
        """Also returns the paths that are yet to be counted; None for all."""
        if earlier and paths is not None:
            doubtful = await self._counter.recount(git, earlier, paths)
            asked, uncounted = (paths, paths) if doubtful is None else (doubtful, set())
            status = (await read_status(git, asked)).merged_with(earlier, asked) if asked else earlier
            if status.head == earlier.head:
                return status, uncounted
        return await read_status(git, None), None

    async def _read_position(
        self, known: dict[str, object], git: ReadOnlyGit, status: WorktreeStatus
    ) -> str | None:
        """Where the checkout stands in history. Returns what its changes are counted from."""
        remote = git.config.remote_identity
        known |= {
            "remote": remote and as_text(remote),
            "linked": self.checkout.is_linked,
            "operation": await self.checkout.operation(git.run),
            "branch": status.branch and as_text(status.branch),
            "head": status.head,
            "detached": status.branch is None,
            "unborn": status.head is None,
            "upstream": _upstream(status),
        }
        base = await self._shared.facts.base(git, self._base)
        name = base.name if base else self._base or status.branch
        known["base"] = name and as_text(name)
        if base is None and self._base:
            return None
        if base:
            self._base_names.add(base.name)
        span = base.commit if base else None, status.head
        found = await self._shared.divergences.get(span, lambda: divergence(git, *span))
        known["ahead"], known["behind"] = found.ahead, found.behind
        return found.merge_base if status.head else numstat.empty_tree(git)


def _upstream(status: WorktreeStatus) -> Upstream | None:
    if status.upstream is None:
        return None
    ahead, behind = status.ahead_behind or (None, None)
    return Upstream(ref=as_text(status.upstream), ahead=ahead, behind=behind, gone=ahead is None)


def _no_merge_base(known: dict[str, object]) -> str:
    return f"the base {known['base']} " + ("shares no history with HEAD" if "ahead" in known else "is gone")

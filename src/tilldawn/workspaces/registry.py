"""The list of workspaces, kept in memory."""

import asyncio
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection, select

from tilldawn.background.loops import Loops
from tilldawn.core.errors import Conflict, Invalid
from tilldawn.core.fields import LocalPath, Model, Name
from tilldawn.core.principal import Principal
from tilldawn.db.tables.workspaces import workspaces
from tilldawn.db.transaction import read_ahead
from tilldawn.git.checkout import Checkout, repository_name
from tilldawn.git.process import Git
from tilldawn.journal import Journal, Tx
from tilldawn.journal.events import LAST_ID, last_event_id
from tilldawn.workspaces import records
from tilldawn.workspaces.engine import Engine
from tilldawn.workspaces.reader import SnapshotTarget
from tilldawn.workspaces.records import Workspace
from tilldawn.workspaces.snapshot import Snapshot
from tilldawn.workspaces.store import Store

GATHER_SECONDS = 0.5
_OF_CARDS = frozenset({"card.prepared", "card.cleaned", "run.started", "run.ended"})
_OF_WORKSPACES = frozenset({"workspace.added", "workspace.edited", "workspace.removed"})


class NewWorkspace(Model):
    """A checkout on this machine to be shown as a workspace."""

    path: LocalPath
    project: Name | None = None
    """By default, the repository's name."""


class RemoteSnapshots(Protocol):
    """Has remote runners take the snapshots of their workspaces, each with an engine of its own."""

    def follow(self, workspaces: list[Workspace]) -> None: ...
    def view(self, keys: Iterable[int]) -> None: ...
    async def refresh(self, keys: Iterable[int]) -> None: ...


class Registry:
    """Mirrors the table of workspaces, and has each one's snapshots taken on its own machine."""

    def __init__(
        self,
        journal: Journal,
        git: Git,
        loops: Loops,
        store: Store,
        remote: RemoteSnapshots,
        runner: str,
        work: Path,
    ) -> None:
        self.store, self._remote, self._wake = store, remote, loops.waker("workspaces")
        self.engine = Engine(
            git, journal.clock, journal.settings.workspaces, self._store, loops.waker("snapshots")
        )
        self._journal, self._runner, self._work = journal, runner, work
        self._all: dict[int, Workspace] = {}
        self._running: set[int] = set()
        self._cursor: int | None = None
        self._behind = {"cards", "workspaces"}
        self._catching_up = asyncio.Lock()
        self._resting_until = 0.0

    def _store(self, workspace_id: int, snapshot: Snapshot) -> None:
        """Drops a snapshot whose workspace has been removed meanwhile."""
        if workspace := self._all.get(workspace_id):
            self.store.put(workspace.id, workspace.project, workspace.card, snapshot)

    async def visible(self, principal: Principal, ids: Sequence[int] | None = None) -> list[Workspace]:
        """The workspaces with these ids, which must exist. Without ids, all that the caller may see."""
        await self._catch_up()
        if ids is None:
            return [workspace for workspace in self._all.values() if principal.sees(workspace.project)]
        for each in ids:
            if each not in self._all or not principal.sees(self._all[each].project):
                raise records.unknown_workspace(each)
        return [self._all[each] for each in dict.fromkeys(ids)]

    async def snapshots(self, principal: Principal, ids: Sequence[int] | None, fresh: bool) -> str:
        """The snapshots as JSON, wherever their workspaces are. With `fresh`, each is taken anew first."""
        ids = [workspace.id for workspace in await self.visible(principal, ids)]
        sources = (self.engine, self._remote)
        for source in sources:
            source.view(ids)
        if fresh:
            await asyncio.gather(*(source.refresh(ids) for source in sources))
        return self.store.batch(ids)

    async def add(self, principal: Principal, requests: Sequence[NewWorkspace]) -> list[Workspace]:
        principal.require_owner("register workspaces")
        wanted = await asyncio.to_thread(lambda: [self._locate(request) for request in requests])
        added = await self._journal.write(
            lambda tx: [records.register(tx, each) for each in wanted], principal
        )
        await self._catch_up()
        self.engine.view(workspace.id for workspace in added)
        return added

    async def remove(self, principal: Principal, workspace_id: int) -> Workspace:
        principal.require_owner("remove workspaces")
        removed = await self._journal.write(lambda tx: records.unregister(tx, workspace_id), principal)
        await self._catch_up()
        return removed

    def on_commit(self, kinds: frozenset[str]) -> None:
        for subject, its_kinds in (("cards", _OF_CARDS), ("workspaces", _OF_WORKSPACES)):
            if subject not in self._behind and not kinds.isdisjoint(its_kinds):
                self._behind.add(subject)
                self._wake()

    async def step(self) -> float | None:
        """Catches up with the database, at most twice a second however busy the board is."""
        now = self._journal.clock.awake()
        if self._behind and now < self._resting_until:
            return self._resting_until - now
        self._resting_until = now + GATHER_SECONDS
        await self._catch_up()
        return None

    async def _catch_up(self) -> None:
        async with self._catching_up:
            # In this order, since the first may add to the second.
            for subject, follow in (("cards", self._follow_cards), ("workspaces", self._follow_workspaces)):
                if subject in self._behind:
                    self._behind.remove(subject)
                    try:
                        await follow()
                    except BaseException:
                        self._behind.add(subject)
                        raise

    async def _follow_cards(self) -> None:
        def look(db: Connection) -> tuple[list[int], int]:
            read_ahead(db, LAST_ID)
            return records.concerned_cards(db, self._cursor), last_event_id(db)

        def mirror(tx: Tx) -> set[int]:
            records.mirror(tx, cards)
            return records.running_cards(tx.db)

        cards, cursor = await self._journal.read(look)
        if cards:
            self._running = await self._journal.write_if_needed(mirror)
            self._mark_running()
        self._cursor = cursor

    async def _follow_workspaces(self) -> None:
        query = select(workspaces).order_by(workspaces.c.id)
        found = await self._journal.read(lambda db: Workspace.fetch(db, query))
        before, self._all = self._all, {workspace.id: workspace for workspace in found}
        for old in before.values():
            if old != self._all.get(old.id):
                self.engine.forget(old.id)
                self.store.drop(old.id)
        local = [each for each in found if each.runner == self._runner]
        self.engine.follow_only(
            {each.id: SnapshotTarget(Path(each.path), Path(each.git_dir), each.base) for each in local}
        )
        self._remote.follow([each for each in found if each.runner != self._runner])
        self._mark_running()

    def _mark_running(self) -> None:
        self.engine.set_running({each.id for each in self._all.values() if each.card in self._running})

    def _locate(self, request: NewWorkspace) -> Workspace:
        path = Path(request.path)
        if not path.is_absolute():
            raise Invalid("not_a_repository", f"A workspace's path must be absolute: {path}")
        checkout = Checkout.around(path)
        if checkout.path.is_relative_to(self._work):
            raise Conflict(
                "card_workspace", f"{path} belongs to a card; its worktree is a workspace already."
            )
        return Workspace(
            project=request.project or repository_name(checkout.path, checkout.common_dir),
            runner=self._runner,
            path=str(checkout.path),
            git_dir=str(checkout.git_dir),
        )

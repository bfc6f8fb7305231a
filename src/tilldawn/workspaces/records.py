"""The workspaces in the database: those that were registered, and one for each card's worktree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection, select

from tilldawn.core.errors import Conflict, NotFound
from tilldawn.core.fields import MAX_LIST
from tilldawn.db import Record
from tilldawn.db.tables.board import cards
from tilldawn.db.tables.journal import events
from tilldawn.db.tables.workspaces import workspaces
from tilldawn.journal import Tx


@dataclass(kw_only=True)
class Workspace(Record):
    """A checkout whose state is shown live."""

    table = workspaces

    id: int = 0
    project: str
    runner: str
    """The machine that holds it."""
    path: str
    git_dir: str
    base: str | None = None
    card: int | None = None


def unknown_workspace(workspace_id: int) -> NotFound:
    return NotFound(
        "unknown_workspace", f"There is no workspace {workspace_id}. `tilldawn workspace ls` lists them."
    )


def register(tx: Tx, wanted: Workspace) -> Workspace:
    """A checkout that is registered already keeps its id."""
    here = select(workspaces).where(workspaces.c.runner == wanted.runner, workspaces.c.path == wanted.path)
    workspace = next(iter(Workspace.fetch(tx.db, here)), wanted)
    if workspace is wanted or replace(wanted, id=workspace.id) != workspace:
        workspace.project, workspace.git_dir = wanted.project, wanted.git_dir
        workspace.base, workspace.card = wanted.base, wanted.card
        workspace.save(tx.db)
        kind = "workspace.added" if workspace is wanted else "workspace.edited"
        tx.emit(kind, workspace.project, workspace=workspace.id, path=workspace.path)
    return workspace


def unregister(tx: Tx, workspace_id: int) -> Workspace:
    if (workspace := Workspace.get(tx.db, workspace_id)) is None:
        raise unknown_workspace(workspace_id)
    if workspace.card:
        raise Conflict(
            "card_workspace",
            f"Workspace {workspace.id} is the worktree of card {workspace.card}. "
            "`tilldawn clean` removes it once the card is closed.",
        )
    _remove(tx, workspace)
    return workspace


def _remove(tx: Tx, workspace: Workspace) -> None:
    workspace.delete(tx.db)
    tx.emit("workspace.removed", workspace.project, workspace=workspace.id, path=workspace.path)


def concerned_cards(db: Connection, after: int | None) -> list[int]:
    """The cards with a repository that have had an event after that one; without it, all with a worktree."""
    if after is None:
        query = select(cards.c.id).where(cards.c.git_dir.is_not(None), cards.c.worktree.is_not(None))
        return list(db.scalars(query.union(select(workspaces.c.card).where(workspaces.c.card.is_not(None)))))
    recent = select(events.c.card).where(events.c.id > after)
    return list(db.scalars(select(cards.c.id).where(cards.c.id.in_(recent), cards.c.repo.is_not(None))))


def mirror(tx: Tx, card_ids: Sequence[int]) -> None:
    """Makes the cards' workspaces agree with the cards."""
    columns = (cards.c.project, cards.c.runner, cards.c.worktree.label("path"), cards.c.git_dir, cards.c.base)
    placed = select(cards.c.id.label("card"), *columns).where(cards.c.worktree != "", cards.c.git_dir != "")
    for first in range(0, len(card_ids), MAX_LIST):
        ids = card_ids[first : first + MAX_LIST]
        rows = tx.db.execute(placed.where(cards.c.id.in_(ids)).order_by(cards.c.id))
        wanted = {row.card: Workspace(**row._mapping) for row in rows}
        for workspace in Workspace.fetch(tx.db, select(workspaces).where(workspaces.c.card.in_(ids))):
            new = wanted.get(workspace.card)
            if new is None or (new.runner, new.path) != (workspace.runner, workspace.path):
                _remove(tx, workspace)
            elif replace(new, id=workspace.id) == workspace:
                del wanted[workspace.card]
        for new in wanted.values():
            register(tx, new)


def running_cards(db: Connection) -> set[int]:
    return set(db.scalars(select(cards.c.id).where(cards.c.state.in_(("starting", "running")))))

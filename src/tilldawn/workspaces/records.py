"""The workspaces in the database: those that were registered, and one for each card's worktree."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection, select

from tilldawn.core.errors import Conflict, NotFound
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


def mirror(tx: Tx, card_id: int) -> None:
    """Makes the card's workspace agree with the card."""
    columns = (cards.c.project, cards.c.runner, cards.c.worktree.label("path"), cards.c.git_dir, cards.c.base)
    card = tx.db.execute(select(*columns).where(cards.c.id == card_id)).one_or_none()
    place = (card.runner, card.path) if card and card.path and card.git_dir else None
    for workspace in Workspace.fetch(tx.db, select(workspaces).where(workspaces.c.card == card_id)):
        if (workspace.runner, workspace.path) != place:
            _remove(tx, workspace)
    if card and place:
        register(tx, Workspace(card=card_id, **card._mapping))


def running_cards(db: Connection) -> set[int]:
    return set(db.scalars(select(cards.c.id).where(cards.c.state.in_(("starting", "running")))))

"""Takes a runner off the board, without ever letting a card run there and elsewhere at once."""

from tilldawn.board.cards import commands
from tilldawn.board.records import REMOTE, Card, KnownRunner, Run
from tilldawn.board.review.records import Review
from tilldawn.board.runners import presence
from tilldawn.board.runs import reports
from tilldawn.board.states import CLOSED, State
from tilldawn.config import Settings
from tilldawn.db.tables.board import brief_cards, cards
from tilldawn.db.time import database_time
from tilldawn.journal import Tx
from tilldawn.protocol.jobs import JobKind


def recall(tx: Tx, name: str) -> list[int]:
    """Drains a remote runner that is online, and asks it to stop its runs. Returns their cards."""
    tx.principal.require_owner("revoke runners")
    runner = KnownRunner.get(tx.db, name)
    if not (runner and runner.kind == REMOTE and runner.presence == "online"):
        return []
    presence.set_draining(tx, name, True)
    return commands.stop_all(tx, "person", name)


def forget(tx: Tx, name: str, settings: Settings) -> None:
    """Removes a runner: its runs end, and its cards can start elsewhere."""
    if (runner := KnownRunner.get(tx.db, name)) is None:
        return
    lease_left = (runner.lease_until or 0) - database_time(tx.db, tx.now)
    for run in commands.open_jobs(tx.db, name):
        _lose(tx, run, lease_left, settings)
    for card in Card.fetch(tx.db, brief_cards.where(cards.c.runner == name)):
        if card.worktree:
            tx.emit("card.released", card.project, card.id, runner=name, worktree=card.worktree)
            if card.repo:  # no clean-up of its folder will do this
                review = Review.of(tx.db, card)
                review.refs_expire_at = tx.now + settings.review.keep_refs
                review.save(tx.db)
        card.runner = card.worktree = card.git_dir = None
        card.has_work &= bool(card.repo) or card.state in CLOSED
        card.save(tx.db)
    runner.delete(tx.db)


def _lose(tx: Tx, run: Run, lease_left: float, settings: Settings) -> None:
    """Ends a run as lost. It may still be running, so its card waits until the lease expires."""
    if run.stop == "person":
        run.stop = None
        run.save(tx.db)
    reports.abandon(tx, run, f"its runner {run.runner} was revoked", settings)
    card = Card.find(tx.db, tx.principal, run.card)
    if lease_left > 0 and card.state not in CLOSED and run.kind == JobKind.RUN:
        card.not_before = max(card.not_before or 0, tx.now + lease_left)
        if card.state == State.READY:
            card.why = f"the revoked runner {run.runner} may be at work on it until its lease ends"
        card.save(tx.db)

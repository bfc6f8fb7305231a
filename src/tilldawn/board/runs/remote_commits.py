"""Records the commits that remote runs start from and hand in."""

from tilldawn.board.records import Card, Run
from tilldawn.journal import Tx


def start_from(tx: Tx, card_id: int, commit: str) -> None:
    card = Card.find(tx.db, tx.principal, card_id)
    card.base_commit = commit
    card.save(tx.db)


def record(tx: Tx, run_id: int, head: str, ref: str, displaced: str | None) -> None:
    run = Run.get(tx.db, run_id)
    assert run
    if displaced:
        tx.emit("branch.displaced", run.project, run.card, run=run.id, saved_as=displaced)
    if run.head == head:
        return
    if run.ended_at is None:
        run.head = head
        run.save(tx.db)
    else:
        tx.emit("run.salvaged", run.project, run.card, run=run.id, head=head, saved_as=ref)

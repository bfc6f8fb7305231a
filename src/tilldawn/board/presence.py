"""Keeps the runners' rows as the relays see them, and as the owner wants them."""

from sqlalchemy import select

from tilldawn.board import reports
from tilldawn.board.records import Card, KnownRunner
from tilldawn.board.states import CLOSED
from tilldawn.config import Settings
from tilldawn.db.tables.board import cards
from tilldawn.errors import NotFound
from tilldawn.journal import Tx


def set_presence(tx: Tx, name: str, presence: str) -> None:
    runner = KnownRunner.get(tx.db, name) or KnownRunner(name=name)
    if runner.presence != presence:
        tx.emit("runner.presence", runner=name, presence=presence, was=runner.presence)
    runner.presence = presence
    runner.save(tx.db)


def set_offer(tx: Tx, name: str, labels: list[str], slots: int) -> None:
    runner = KnownRunner.get(tx.db, name) or KnownRunner(name=name)
    if (runner.labels, runner.slots) != (labels, slots):
        tx.emit("runner.changed", runner=name, labels=labels, slots=slots)
    runner.labels, runner.slots = labels, slots
    runner.save(tx.db)


def set_draining(tx: Tx, name: str, draining: bool) -> KnownRunner:
    if (runner := KnownRunner.get(tx.db, name)) is None:
        raise NotFound(
            "no_such_runner", f"No runner named {name} has joined. `tilldawn runner ls` lists them."
        )
    if runner.draining != draining:
        tx.emit("runner.draining" if draining else "runner.resumed", runner=name)
    runner.draining = draining
    runner.save(tx.db)
    return runner


def forget(tx: Tx, name: str, settings: Settings) -> None:
    """Its runs end, and its cards are free to start elsewhere."""
    for run in reports.open_runs(tx, name):
        reports.abandon(tx, run, f"its runner {name} was revoked", settings)
    for card in Card.fetch(tx.db, select(cards).where(cards.c.runner == name)):
        if card.worktree:
            tx.emit("card.released", card.project, card.id, runner=name, worktree=card.worktree)
        card.runner = card.worktree = card.git_dir = None
        card.has_work &= bool(card.repo) or card.state in CLOSED
        card.save(tx.db)
    if runner := KnownRunner.get(tx.db, name):
        runner.delete(tx.db)

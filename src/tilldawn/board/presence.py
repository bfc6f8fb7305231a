"""Keeps the runners' rows as the relays see them."""

from tilldawn.board.records import KnownRunner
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


def forget(tx: Tx, name: str) -> None:
    if runner := KnownRunner.get(tx.db, name):
        runner.delete(tx.db)

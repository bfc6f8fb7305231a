"""Keeps the runners' rows as they were last heard of, and as the owner wants them."""

from tilldawn.board.records import KnownRunner
from tilldawn.errors import NotFound
from tilldawn.journal import Tx
from tilldawn.messages import Hello


def arrive(tx: Tx, name: str, hello: Hello) -> None:
    """What a runner offers is taken from its own word alone, never from a relay's."""
    runner = KnownRunner.get(tx.db, name) or KnownRunner(name=name, presence="online")
    runner.slots, runner.labels, runner.agents = hello.slots, hello.labels, hello.agents
    runner.save(tx.db)
    tx.emit("runner.connected", runner=name, slots=hello.slots)
    set_presence(tx, runner, "online")


def set_presence(tx: Tx, runner: KnownRunner, presence: str) -> None:
    if runner.presence != presence:
        tx.emit("runner.presence", runner=runner.name, presence=presence, was=runner.presence)
        runner.presence = presence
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

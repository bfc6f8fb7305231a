"""Records each runner's presence, capacity and draining."""

from tilldawn.board.records import KnownRunner
from tilldawn.core.errors import NotFound
from tilldawn.journal import Tx
from tilldawn.journal.alerts import Alert, raise_alert, resolve_alert
from tilldawn.protocol.jobs import VERSION, StepSpec
from tilldawn.protocol.messages import Capacity

OUTDATED = "runner_outdated"
"""The kind of alert."""


def arrive(tx: Tx, name: str, capacity: Capacity) -> None:
    tx.emit("runner.connected", runner=name, slots=capacity.slots)
    resolve_alert(tx, OUTDATED, name)
    set_presence(tx, _record_capacity(tx, name, capacity), "online")


def change_capacity(tx: Tx, name: str, capacity: Capacity) -> None:
    _record_capacity(tx, name, capacity)
    tx.emit("runner.changed", runner=name, slots=capacity.slots, agents=capacity.agents)


def arrive_outdated(tx: Tx, name: str, version: int) -> None:
    """Records a runner with another protocol version. Its open runs wait for the upgrade."""
    runner = KnownRunner.get(tx.db, name) or KnownRunner(name=name)
    runner.version = version
    runner.save(tx.db)
    set_presence(tx, runner, "online")
    where = "on its machine" if version < VERSION else "on the server"
    problem = f"The runner {name} gets no cards: it speaks protocol {version}, and the server {VERSION}."
    raise_alert(tx, Alert(OUTDATED, name, f"{problem}\nUpgrade tilldawn {where}, and restart it."))


def report_disk(tx: Tx, name: str, shortage: str | None) -> None:
    """Of a remote runner, which offers no slots while its disk is nearly full."""
    subject = f"runner {name}"
    if shortage and KnownRunner.get(tx.db, name):
        raise_alert(tx, Alert("low_disk", subject, f"On the runner {name}: {shortage}"))
    else:
        resolve_alert(tx, "low_disk", subject)


def _record_capacity(tx: Tx, name: str, capacity: Capacity) -> KnownRunner:
    """Capacity is taken only from the runner itself, never from a relay."""
    runner = KnownRunner.get(tx.db, name) or KnownRunner(name=name, presence="online")
    knows_all_steps = StepSpec.kinds.keys() <= set(capacity.steps)
    vars(runner).update(
        capacity.model_dump(exclude={"kind", "steps"}), version=VERSION if knows_all_steps else 0
    )
    runner.save(tx.db)
    return runner


def set_presence(tx: Tx, runner: KnownRunner, presence: str) -> None:
    if runner.presence != presence:
        tx.emit("runner.presence", runner=runner.name, presence=presence, was=runner.presence)
        runner.presence = presence
        runner.save(tx.db)


def set_draining(tx: Tx, name: str, draining: bool) -> KnownRunner:
    tx.principal.require_owner("drain runners" if draining else "resume runners")
    if (runner := KnownRunner.get(tx.db, name)) is None:
        raise NotFound(
            "no_such_runner", f"No runner named {name} has joined. `tilldawn runner ls` lists them."
        )
    if runner.draining != draining:
        tx.emit("runner.draining" if draining else "runner.resumed", runner=name)
    runner.draining = draining
    runner.save(tx.db)
    return runner

"""Holds on an agent, and halts on the whole board. Neither counts against any card."""

from sqlalchemy import Connection, select

from tilldawn.board.records import Halt, Hold, Run
from tilldawn.core.clock import DAY, HOUR, MINUTE, backoff
from tilldawn.core.errors import Conflict
from tilldawn.db.tables.board import holds
from tilldawn.journal import Tx
from tilldawn.protocol.messages import Ended, Outcome
from tilldawn.runner.steps.agent import AgentResult

MAX_LIMIT = 32 * DAY
"""A reset time further off than any plan's period was misread."""

ALL_HOLDS = select(holds)


def all_holds(db: Connection) -> list[Hold]:
    return Hold.fetch_remembered(db, ALL_HOLDS)


def hold(tx: Tx, run: Run, report: Ended) -> None:
    """For a run that ended `denied` or `limit`. Each runner has its own login, and so its own holds."""
    assert run.outcome
    agent = report.last(AgentResult)
    model, resets_at = (agent.held_model or "").lower(), agent.resets_at
    held = Hold.get(tx.db, run.agent, run.runner, model) or Hold(
        agent=run.agent, runner=run.runner, model=model, kind=run.outcome, since=tx.now
    )
    if not held.covers(run.agent, run.runner, run.model):
        held.aliases = [*held.aliases, run.model]
    held.kind, held.is_unexplained = run.outcome, agent.is_unknown_api_error
    known = resets_at if resets_at and tx.now < resets_at < tx.now + MAX_LIMIT else None
    if run.started_at >= held.renewed_at:
        held.strikes, held.renewed_at = held.strikes + 1, tx.now
        first, longest = (5 * MINUTE, 30 * MINUTE) if run.outcome == Outcome.DENIED else (15 * MINUTE, HOUR)
        held.until = known or tx.now + backoff(held.strikes, first, longest)
    elif known and known != held.until:
        held.until = known
    else:
        held.save(tx.db)
        return
    held.reason = run.error or run.outcome
    held.save(tx.db)
    tx.emit("agent.held", **_named(held), reason=held.reason, until=held.until)


def _named(held: Hold) -> dict[str, str]:
    return {"agent": held.agent, "runner": held.runner, "model": held.model, "kind": held.kind}


def lift(tx: Tx, run: Run) -> None:
    """For a run that shows that its agent works."""
    for held in all_holds(tx.db):
        if held.covers(run.agent, run.runner, run.model) and run.started_at >= held.renewed_at:
            held.delete(tx.db)
            tx.emit("agent.released", **_named(held))


def retry_now(tx: Tx, agent: str) -> list[Hold]:
    """Lets one card try at once; the hold ends if that works."""
    tx.principal.require_owner("resume an agent")
    found = [held for held in all_holds(tx.db) if held.agent == agent]
    if not found:
        raise Conflict("not_held", f"The agent {agent!r} is not held.")
    for held in found:
        held.until = min(held.until, tx.now)
        held.save(tx.db)
    tx.emit("agent.resumed", agent=agent)
    return found


def set_halt(tx: Tx, name: str, reason: str | None) -> None:
    """While any halt has a reason, no card starts. Every token may read that reason."""
    halt = Halt.get(tx.db, name)
    if reason and not halt:
        Halt(name=name, reason=reason).save(tx.db)
        tx.emit("board.halted", name=name, reason=reason)
    elif halt and not reason:
        halt.delete(tx.db)
        tx.emit("board.unhalted", name=name)

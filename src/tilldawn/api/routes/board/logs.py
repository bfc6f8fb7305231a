import asyncio

from fastapi import APIRouter
from sqlalchemy import Connection

from tilldawn.agents import entries
from tilldawn.agents.adapter import Entry
from tilldawn.api.common import After, Caller, Core, PathId
from tilldawn.board.records import Card, Run
from tilldawn.board.runs import log_copies
from tilldawn.core.errors import NotFound
from tilldawn.core.fields import Model
from tilldawn.runner.log import Log, log_name, split_lines


class LogPart(Model):
    """A run's log entries from a given offset."""

    entries: list[Entry]
    offset: int
    """Pass it as `after` for what follows."""
    complete: bool
    """The run has ended, and nothing follows."""


def routes(core: Core, own_runner: str) -> APIRouter:
    router = APIRouter(prefix="/api/runs", tags=["runs"])

    async def read_log(card: Card, run: Run, offset: int) -> tuple[bytes, int]:
        """This server's runner keeps its logs in files. Other runners copy theirs to the database."""
        if run.runner == own_runner:
            return await asyncio.to_thread(Log(core.home.logs / log_name(card.folder, run.id)).read, offset)
        return await core.journal.read(lambda db: log_copies.read(db, run.id, offset))

    @router.get("/{run_id}/log")
    async def get_log(principal: Caller, run_id: PathId, after: After = 0) -> LogPart:
        def find(db: Connection) -> tuple[Card, Run]:
            run = Run.get(db, run_id)
            if run is None or not principal.sees(run.project):
                raise NotFound("unknown_run", f"There is no run {run_id}.")
            return Card.find(db, principal, run.card), run

        card, run = await core.journal.read(find)
        data, offset = await read_log(card, run, after)
        found = [entry for line in split_lines(data) for entry in entries(*line)]
        return LogPart(entries=found, offset=offset, complete=run.ended_at is not None and offset == after)

    return router

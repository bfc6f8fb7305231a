import asyncio
from collections.abc import Awaitable, Callable

from fastapi import APIRouter
from sqlalchemy import Connection

from tilldawn.agents import entries
from tilldawn.agents.program import Entry
from tilldawn.api.common import After, Asker, Core, PathId
from tilldawn.board import log_copies
from tilldawn.board.records import Card, Run
from tilldawn.errors import NotFound
from tilldawn.fields import Model
from tilldawn.home import Home
from tilldawn.runner.log import Log, log_name, split_lines

ReadLog = Callable[[Card, Run, int], Awaitable[tuple[bytes, int]]]
"""`Log.read`, wherever that run's log is."""


class LogPart(Model):
    entries: list[Entry]
    offset: int
    """Pass it as `after` for what follows."""
    complete: bool
    """The run has ended, and nothing follows."""


def local_logs(home: Home) -> ReadLog:
    async def read(card: Card, run: Run, offset: int) -> tuple[bytes, int]:
        return await asyncio.to_thread(Log(home.logs / log_name(card.folder, run.id)).read, offset)

    return read


def logs_anywhere(core: Core, runner: str) -> ReadLog:
    """Those of this server's own runner are files; all others have been copied to the database."""
    here = local_logs(core.home)

    async def read(card: Card, run: Run, offset: int) -> tuple[bytes, int]:
        if run.runner == runner:
            return await here(card, run, offset)
        return await core.journal.read(lambda db: log_copies.read(db, run.id, offset))

    return read


def routes(core: Core, read_log: ReadLog) -> APIRouter:
    router = APIRouter(prefix="/api/runs", tags=["runs"])

    @router.get("/{run_id}/log")
    async def get_log(asker: Asker, run_id: PathId, after: After = 0) -> LogPart:
        def find(db: Connection) -> tuple[Card, Run]:
            run = Run.get(db, run_id)
            if run is None or not asker.sees(run.project):
                raise NotFound("unknown_run", f"There is no run {run_id}.")
            return Card.find(db, asker, run.card), run

        card, run = await core.journal.read(find)
        data, offset = await read_log(card, run, after)
        found = [entry for line in split_lines(data) for entry in entries(*line)]
        return LogPart(entries=found, offset=offset, complete=run.ended_at is not None and offset == after)

    return router

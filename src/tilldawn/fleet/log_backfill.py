"""Lets other servers show the logs that a server wrote before it shared its board."""

import asyncio
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from tilldawn.board.records import Card
from tilldawn.board.runs import log_copies
from tilldawn.core.principal import SYSTEM
from tilldawn.journal import Journal, Tx
from tilldawn.runner.log import Log, log_name

BATCH = 100


class LogBackfill:
    """Copies the local runner's old log files to the database, in batches."""

    def __init__(self, journal: Journal, logs: Path, runner: str) -> None:
        self._journal, self._logs, self._runner = journal, logs, runner
        self._after = 0

    async def step(self) -> float | None:
        found = await self._journal.read(self._next)
        for run, folder in found:
            if parts := await asyncio.to_thread(_parts, Log(self._logs / log_name(folder, run))):
                await self._journal.write(partial(_store, run, parts))
            self._after = run
        return 0.1 if len(found) == BATCH else None

    def _next(self, db: Connection) -> list[tuple[int, str]]:
        runs = log_copies.not_copied(db, self._runner, self._after, BATCH)
        return [(run.id, Card.find(db, SYSTEM, run.card).folder) for run in runs]


def _parts(log: Log) -> list[tuple[int, int, bytes]]:
    parts, since = [], 0
    while (part := log.read(since))[0]:
        parts.append((since, part[1], part[0]))
        since = part[1]
    return parts


def _store(run: int, parts: list[tuple[int, int, bytes]], tx: Tx) -> None:
    for part in parts:
        log_copies.append(tx, run, *part)

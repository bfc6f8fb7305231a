"""What the parts of one server are built from, and add to."""

import asyncio
import os
import secrets
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastapi import APIRouter

from tilldawn.api.common import Core
from tilldawn.api.tokens import Authenticator, new_secret
from tilldawn.background.loops import Loop, Loops
from tilldawn.background.worker import Worker
from tilldawn.board.cards.validation import CardValidator
from tilldawn.board.runners import servers
from tilldawn.board.runs import log_copies
from tilldawn.board.scheduling.dispatcher import Dispatcher
from tilldawn.config import Settings
from tilldawn.config.reload import Reloader
from tilldawn.core.clock import MINUTE, Clock
from tilldawn.core.home import Home, read_or_create
from tilldawn.db import Database
from tilldawn.db.dialects import dialect_for
from tilldawn.db.location import require_intact, require_same_board
from tilldawn.fleet.fleet import Fleet
from tilldawn.forge.forges import Forges
from tilldawn.git.process import Git
from tilldawn.journal import Journal
from tilldawn.journal.feed import Feed
from tilldawn.journal.journal import Listener
from tilldawn.runner.machine import Machine
from tilldawn.runner.runner import Runner
from tilldawn.runner.transport import Transport
from tilldawn.server.reload import Reload
from tilldawn.workspaces.store import Store


@dataclass
class Assembly:
    """The parts of one server, which each module in `wiring/` adds to."""

    core: Core
    git: Git
    dispatcher: Dispatcher
    runner: Runner
    token: str
    stack: AsyncExitStack
    """Closed, newest first, when the server ends."""
    name: str
    """Among the servers of one database; the same at every start."""
    fleet: Fleet
    reload: Reload
    snapshots: Store
    forges: Forges
    runner_name: str = servers.FIRST
    url: str = ""
    routers: list[APIRouter] = field(default_factory=list)
    announcements: list[Callable[[], str]] = field(default_factory=list)
    """Lines to print once the server answers."""
    stopping: asyncio.Event = field(default_factory=asyncio.Event)

    def on_commit(self, listener: Listener) -> None:
        self.stack.enter_context(self.core.journal.listening(listener))

    def wake_on(self, loop: Loop, *kinds: str) -> None:
        self.on_commit(lambda committed: None if committed.isdisjoint(kinds) else loop.wake())

    def add_worker(self, name: str, worker: Worker[Any], *kinds: str) -> None:
        """Its loop also wakes at events of these kinds."""
        self.wake_on(self.core.loops.add(name, worker.step, every=MINUTE), *kinds)
        self.stack.push_async_callback(worker.tasks.close)


def foundation(stack: AsyncExitStack, home: Home, settings: Settings, clock: Clock) -> Assembly:
    stack.enter_context(home.locked())
    url = settings.db or f"sqlite:///{home.database}"
    require_same_board(home, dialect_for(url))
    require_intact(home, dialect_for(url))
    database = Database(url)
    stack.callback(database.close)
    token = read_or_create(home.state / "token", new_secret)
    journal, git = Journal(database, clock, settings), Git()
    loops = Loops(clock)

    async def store_log(run: int, since: int, until: int, data: bytes) -> int:
        return await journal.write(lambda tx: log_copies.append(tx, run, since, until, data))

    # Only PostgreSQL has other servers, which cannot read this machine's files.
    transport = Transport(None if database.dialect.file else store_log)
    credentials, hidden = _secrets_of(database)
    runner = Runner(
        Machine(home, settings, git, [token, *credentials], hidden), clock, transport, loops.waker("runner")
    )
    name = read_or_create(home.state / "server-id", lambda: secrets.token_hex(8))
    reloader = Reloader(home, settings)
    reload = Reload(reloader, journal, runner, name)
    validator = CardValidator(journal, git, settings, lambda: runner.machine.agents, reload.now)
    core = Core(
        home,
        settings,
        clock,
        journal,
        Feed(journal),
        loops,
        validator,
        Authenticator(journal, token),
        reloader,
    )
    dispatcher = Dispatcher(journal, settings, name, loops.waker("dispatch"))
    snapshots = Store(core.feed.publish)
    fleet = Fleet(home, settings, journal, stack, name, git, dispatcher, loops, snapshots, lambda: server.url)
    forges = Forges(settings, runner.machine.env, clock)
    server: Assembly = Assembly(
        core, git, dispatcher, runner, token, stack, name, fleet, reload, snapshots, forges
    )
    return server


def _secrets_of(database: Database) -> tuple[list[str], list[Path]]:
    """The values and the files that would give a run the database."""
    url = database.dialect.writer.url
    if url.get_backend_name() == "sqlite":
        return [], [Path(f"{url.database}{suffix}").resolve() for suffix in ("", "-wal", "-shm")]
    passwords = (url.password, url.query.get("password"), os.environ.get("PGPASSWORD"))
    password_file = Path(os.environ.get("PGPASSFILE", "~/.pgpass")).expanduser()
    return [password for password in passwords if isinstance(password, str) and password], [password_file]

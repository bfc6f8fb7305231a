"""Builds a server, serves until it is told to stop, and shuts it down."""

import asyncio
import gc
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

import uvicorn

from tilldawn.api.app import create_app
from tilldawn.api.sizes import HeaderLimitProtocol
from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.errors import Conflict
from tilldawn.core.home import Home, write_json
from tilldawn.core.sockets import listening_socket
from tilldawn.db.location import remember
from tilldawn.runner.versions import require_git
from tilldawn.server.assembly import Assembly, foundation
from tilldawn.server.signals import on_stop_signal
from tilldawn.server.wiring import (
    board,
    cluster,
    fleet,
    issues,
    oversight,
    page,
    review,
    schedules,
    watches,
    webhooks,
    workspaces,
)

log = logging.getLogger(__name__)

# The first gives the local runner its name.
PARTS = (cluster, fleet, board, oversight, workspaces, review, watches, schedules, webhooks, issues, page)


@asynccontextmanager
async def assemble(home: Home, settings: Settings, clock: Clock) -> AsyncIterator[Assembly]:
    """All parts, with no loop running and no port open."""
    async with AsyncExitStack() as stack:
        server = foundation(stack, home, settings, clock)
        await require_git(home.root)
        for part in PARTS:
            await part.install(server)
        remember(home, server.core.journal.database.dialect)
        yield server


async def serve(home: Home, settings: Settings, clock: Clock) -> None:
    async with assemble(home, settings, clock) as server:
        on_stop_signal(server.stopping.set)
        await run(server)


async def run(server: Assembly) -> None:
    core = server.core
    listener = _listen(core.settings.host, core.settings.port)
    server.url = _url(listener)
    config = uvicorn.Config(
        create_app(core, server.routers),
        http=HeaderLimitProtocol,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=2,
        ws_per_message_deflate=False,
    )
    loops = asyncio.create_task(core.loops.run())
    try:
        await _HttpServer(config, server).serve([listener])
    finally:
        core.home.address.unlink(missing_ok=True)
        loops.cancel()
        await asyncio.gather(loops, return_exceptions=True)


class _HttpServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, server: Assembly) -> None:
        super().__init__(config)
        self._assembly = server

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        """Replaces uvicorn's main loop, which polls ten times a second."""
        server = self._assembly
        # What exists by now lives as long as the server; full collections need not look at it again.
        gc.freeze()
        # Concurrent requests hold far more than the default 700 young objects, causing useless scans.
        gc.set_threshold(20_000)
        write_json(server.core.home.address, {"url": server.url, "token": server.token})
        print(
            f"tilldawn is up at {server.url}",
            *(line() for line in server.announcements),
            f"Its settings are in {server.core.home.config}",
            sep="\n",
            flush=True,
        )
        await server.stopping.wait()
        log.info("The server is stopping")
        server.core.feed.close()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return listening_socket(host, port, backlog=4096)
    except OSError as error:
        problem = f"Cannot listen on {host}:{port}: {error.strerror}."
        raise Conflict(
            "cannot_listen", f"{problem} Choose another with --port; 0 picks a free one."
        ) from None


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

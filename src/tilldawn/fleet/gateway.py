"""The server's side of each path: leases, reports, logs and tool calls."""

from collections.abc import Callable

import aiohttp

from tilldawn.board.runners import leases
from tilldawn.board.runs import log_copies
from tilldawn.board.scheduling.dispatcher import Dispatcher
from tilldawn.config import Settings
from tilldawn.core.errors import Forbidden, Unavailable
from tilldawn.core.principal import run_of
from tilldawn.fleet.members import Member
from tilldawn.fleet.report_validation import RemoteReportValidator, own_run
from tilldawn.journal import Journal, Tx
from tilldawn.protocol.jobs import VERSION
from tilldawn.protocol.messages import ToRunner
from tilldawn.relay.channel.channel import Channel
from tilldawn.relay.channel.stream import Stream
from tilldawn.runner.remote import wire

MAX_PART = 32 << 20


class Gateway:
    def __init__(
        self,
        server: str,
        journal: Journal,
        dispatcher: Dispatcher,
        settings: Settings,
        api: Callable[[], str],
    ) -> None:
        """`api` gives this server's own URL."""
        self._journal, self._dispatcher = journal, dispatcher
        self._settings, self._api, self._server = settings, api, server
        self._linked: dict[str, Channel] = {}
        self._outdated: set[Channel] = set()
        self.on_seen: Callable[[str, wire.SnapshotUpdate], None] = lambda runner, seen: None

    def receive(self, path: Channel, data: bytes) -> None:
        envelope = wire.Envelope.model_validate_json(data)
        if envelope.kind == "hello" and envelope.version != VERSION and self._linked.get(path.peer) is path:
            self._outdated.add(path)
            self._dispatcher.mark_outdated(path.peer, envelope.version)
        if path in self._outdated:
            return
        message = wire.FOR_SERVER.validate_json(data)
        if isinstance(message, wire.SnapshotUpdate):
            self.on_seen(path.peer, message)
        elif self._linked.get(path.peer) is path:
            self._dispatcher.receive(path.peer, message)

    def lose(self, path: Channel) -> None:
        self._outdated.discard(path)
        if self._linked.get(path.peer) is path:
            del self._linked[path.peer]
            self._dispatcher.unlink(path.peer)

    async def lease(self, path: Channel, stream: Stream) -> None:
        name, is_new = path.peer, stream.argument == "take"

        def grant(tx: Tx) -> None:
            # Another server may have revoked it a moment ago.
            if (member := Member.get(tx.db, name)) is None or member.key is None:
                raise Forbidden("revoked", f"{name} has been revoked.")
            (leases.take if is_new else leases.renew)(tx, name, self._server, self._settings)

        await self._journal.write(grant)
        await stream.write(str(self._settings.fleet.lease).encode())
        if is_new:
            self._link(path)

    async def log(self, path: Channel, stream: Stream) -> None:
        """Also of a run that is closed: what a stale run did is worth reading."""
        part = wire.LogChunk.model_validate_json(stream.argument)
        data = await wire.read_all(stream, MAX_PART)

        def append(tx: Tx) -> int:
            own_run(tx.db, path.peer, part.run)
            return log_copies.append(tx, part.run, part.since, part.until, data)

        await stream.write(b"%d" % await self._journal.write(append))

    async def tool(self, path: Channel, stream: Stream) -> None:
        """Through the API, so that a remote agent's call meets the same checks as any other."""
        call = wire.ToolCall.model_validate_json(stream.argument)
        if (run := run_of(call.token)) is None:
            raise Forbidden("not_a_run_token", "A runner passes on only the tool calls of its own runs.")
        await self._journal.read(lambda db: own_run(db, path.peer, run))
        body = await wire.read_all(stream, MAX_PART)
        headers = {"Authorization": f"Bearer {call.token}", "Content-Type": "application/json"}
        url = f"{self._api()}/api/run/{call.tool}"
        try:
            async with aiohttp.request(
                "POST", url, data=body, headers=headers, timeout=aiohttp.ClientTimeout()
            ) as answer:
                await stream.write(b"%d %s" % (answer.status, await answer.read()))
        except aiohttp.ClientConnectionError:
            raise Unavailable("path_lost", "The server is shutting down.") from None

    def _link(self, path: Channel) -> None:
        def send(message: ToRunner | wire.Greet) -> None:
            path.send(message.model_dump_json().encode())

        self._linked[path.peer] = path
        self._dispatcher.link(
            path.peer, send, lambda: send(wire.Greet()), RemoteReportValidator(path.peer, self._server)
        )

"""The server's side of each channel: leases, reports, logs and tool calls."""

from collections.abc import Callable
from functools import partial

from tilldawn.board.runners import leases, presence
from tilldawn.board.runs import log_copies
from tilldawn.board.scheduling.dispatcher import Dispatcher
from tilldawn.core.errors import Forbidden, Unavailable
from tilldawn.core.principal import run_of
from tilldawn.fleet import leftovers, pools
from tilldawn.fleet.git_transfer import GitTransfer
from tilldawn.fleet.members import Member
from tilldawn.fleet.remote_workspaces import RemoteWorkspaces
from tilldawn.fleet.report_validation import RemoteReportValidator, require_own_run
from tilldawn.journal import Journal, Tx
from tilldawn.protocol.jobs import VERSION
from tilldawn.relay.channel.channel import Channel, ChannelHandlers
from tilldawn.relay.channel.stream import Stream
from tilldawn.runner.remote import wire

MAX_PART = 32 << 20


class Gateway:
    """Connects runners' channels to the dispatcher, and serves the streams that they open."""

    def __init__(
        self,
        server: str,
        journal: Journal,
        dispatcher: Dispatcher,
        git_transfer: GitTransfer,
        workspaces: RemoteWorkspaces,
        api_url: Callable[[], str],
    ) -> None:
        self._journal, self._dispatcher, self._workspaces = journal, dispatcher, workspaces
        self._settings, self._api_url, self._server = journal.settings, api_url, server
        self._linked: dict[str, Channel] = {}
        """The runners that have taken a lease from this server."""
        self._outdated: set[Channel] = set()
        services = {
            "lease": self.lease,
            "leave": self.leave,
            "disk": self.disk,
            "leftovers": self.leftovers,
            "log": self.log,
            "tool": self.tool,
            "manifest": git_transfer.manifest,
            "bundle": git_transfer.bundle,
            "lfs": git_transfer.lfs_objects,
            "commits": git_transfer.commits,
        }
        self.handlers = ChannelHandlers(workspaces.on_open, self.on_lost, self.receive, services)

    def receive(self, channel: Channel, data: bytes) -> None:
        envelope = wire.Envelope.model_validate_json(data)
        if (
            envelope.kind == "hello"
            and envelope.version != VERSION
            and self._linked.get(channel.peer) is channel
        ):
            self._outdated.add(channel)
            self._dispatcher.mark_outdated(channel.peer, envelope.version)
        if channel in self._outdated:
            return
        message = wire.FOR_SERVER.validate_json(data)
        if isinstance(message, wire.SnapshotUpdate):
            self._workspaces.accept(channel.peer, message)
        elif self._linked.get(channel.peer) is channel:
            self._dispatcher.receive(channel.peer, message)

    def on_lost(self, channel: Channel) -> None:
        self._workspaces.on_lost(channel)
        self._outdated.discard(channel)
        if self._linked.get(channel.peer) is channel:
            del self._linked[channel.peer]
            self._dispatcher.unlink(channel.peer)

    async def lease(self, channel: Channel, stream: Stream) -> None:
        name, is_new = channel.peer, stream.argument == "take"

        def grant(tx: Tx) -> None:
            # Another server may have revoked it a moment ago.
            if (member := Member.get(tx.db, name)) is None or member.key is None:
                raise Forbidden("revoked", f"{name} has been revoked.")
            (leases.take if is_new else leases.renew)(tx, name, self._server, self._settings)

        await self._journal.write(grant)
        await stream.write(str(self._settings.fleet.lease).encode())
        if is_new:
            self._link(channel)

    async def leave(self, channel: Channel, stream: Stream) -> None:
        held = await self._journal.write(lambda tx: pools.leave(tx, channel.peer, self._settings))
        await stream.write(held.model_dump_json().encode())

    async def disk(self, channel: Channel, stream: Stream) -> None:
        shortage = wire.DiskReport.model_validate_json(stream.argument).shortage
        await self._journal.write(lambda tx: presence.report_disk(tx, channel.peer, shortage))

    async def leftovers(self, channel: Channel, stream: Stream) -> None:
        folders, now = (
            wire.FolderNames.model_validate_json(stream.argument).folders,
            self._journal.clock.now(),
        )
        found = await self._journal.read(
            lambda db: leftovers.removable(db, channel.peer, folders, now, self._settings.review)
        )
        await stream.write(wire.Leftovers(folders=found).model_dump_json().encode())

    async def log(self, channel: Channel, stream: Stream) -> None:
        """Stores part of a log, also of a run that has ended: a stale run's log is worth reading."""
        part = wire.LogChunk.model_validate_json(stream.argument)
        data = await wire.read_all(stream, MAX_PART)

        def append(tx: Tx) -> int:
            require_own_run(tx.db, channel.peer, part.run)
            return log_copies.append(tx, part.run, part.since, part.until, data)

        await stream.write(b"%d" % await self._journal.write(append))

    async def tool(self, channel: Channel, stream: Stream) -> None:
        """Forwards a tool call to the API, so that it meets the same checks as a local agent's."""
        import aiohttp  # slow to load, and most servers have no remote runner

        call = wire.ToolCall.model_validate_json(stream.argument)
        if (run := run_of(call.token)) is None:
            raise Forbidden("not_a_run_token", "A runner passes on only the tool calls of its own runs.")
        await self._journal.read(lambda db: require_own_run(db, channel.peer, run))
        body = await wire.read_all(stream, MAX_PART)
        headers = {"Authorization": f"Bearer {call.token}", "Content-Type": "application/json"}
        url = f"{self._api_url()}/api/run/{call.tool}"
        try:
            async with aiohttp.request(
                "POST", url, data=body, headers=headers, timeout=aiohttp.ClientTimeout()
            ) as answer:
                await stream.write(b"%d %s" % (answer.status, await answer.read()))
        except aiohttp.ClientConnectionError:
            raise Unavailable("path_lost", "The server is shutting down.") from None

    def _link(self, channel: Channel) -> None:
        send = partial(wire.send, channel)

        self._linked[channel.peer] = channel
        self._dispatcher.link(
            channel.peer, send, lambda: send(wire.Greet()), RemoteReportValidator(channel.peer, self._server)
        )

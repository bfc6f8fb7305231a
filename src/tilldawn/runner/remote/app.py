"""The process of `tilldawn runner up`."""

import asyncio
import json
import logging
from contextlib import AsyncExitStack, suppress

from pydantic import ValidationError

from tilldawn.background.loops import Loops
from tilldawn.config import Settings
from tilldawn.config.reload import CHECK_EVERY, Reloader
from tilldawn.core.clock import HOUR, Clock
from tilldawn.core.errors import Forbidden, UserError
from tilldawn.core.home import Home
from tilldawn.git.process import Git
from tilldawn.protocol.jobs import Job
from tilldawn.protocol.messages import Ack, Capacity
from tilldawn.relay.channel.channel import Channel, ChannelHandlers
from tilldawn.relay.channel.stream import Stream
from tilldawn.relay.client.runner_endpoint import RunnerEndpoint
from tilldawn.relay.frames import HostEntry
from tilldawn.runner.disk import DiskSpace
from tilldawn.runner.machine import Machine
from tilldawn.runner.remote import ports, wire
from tilldawn.runner.remote.bundles import Bundles
from tilldawn.runner.remote.cleanup import CleanupService
from tilldawn.runner.remote.departure import Departure
from tilldawn.runner.remote.lease import Lease
from tilldawn.runner.remote.membership import Membership
from tilldawn.runner.remote.mirror import Mirrors
from tilldawn.runner.remote.remote_job import RemoteTransport
from tilldawn.runner.remote.server_connection import ServerConnection
from tilldawn.runner.remote.snapshots import SnapshotService
from tilldawn.runner.remote.tools import serve_tools
from tilldawn.runner.runner import Runner
from tilldawn.runner.versions import require_git

log = logging.getLogger(__name__)

POLL_EVERY = 3.0
"""How often open ports and active folders are checked."""
SAVE_TIMEOUT = 60.0
MAX_PORTS = 1000
DISK_EVERY = 10.0


class RemoteRunner(Runner):
    """A runner that offers no slots while its disk is nearly full."""

    is_short_of_disk = False

    def _capacity(self) -> Capacity:
        capacity = super()._capacity()
        return capacity.model_copy(update={"slots": 0}) if self.is_short_of_disk else capacity


class RunnerApp:
    """Builds the parts of a remote runner, and routes the servers' messages to them."""

    def __init__(self, home: Home, settings: Settings, clock: Clock, membership: Membership) -> None:
        git, invite, bundles = Git(), membership.invite, Bundles(home)
        self._home, self._loops = home, Loops(clock)
        self._reloader = Reloader(home, settings)
        self._lease = Lease(home)
        self._connection = ServerConnection(self._lease, self._on_server_lost)
        self._mirrors = Mirrors(home, git, self._connection, bundles)
        self._snapshots = SnapshotService(git, clock, settings.workspaces, self._loops.waker("snapshots"))
        # The invite may have come through the environment, and no run must inherit it.
        machine = Machine(home, settings, git, [invite.secret, invite.text()])
        transport = RemoteTransport(self._connection, self._mirrors, self._lease)
        invite_labels = [label for label in invite.labels if label not in settings.labels]
        self._runner = RemoteRunner(machine, clock, transport, self._loops.waker("runner"), invite_labels)
        self._disk = DiskSpace(home.work, settings.oversight.min_free_mb)
        self._is_disk_known_good = False
        """The server has been told that there is room."""

        cleanup = CleanupService(self._runner, self._mirrors, bundles, self._connection)
        services = {
            "refresh": self._snapshots.refresh,
            "ports": self._serve_ports,
            "save": cleanup.save,
            "erase": cleanup.erase,
            "lfs": self._mirrors.serve_lfs,
        }
        handlers = ChannelHandlers(
            self._connection.on_open, self._connection.on_lost, self._receive, services
        )
        entry = HostEntry(labels=list(dict.fromkeys(invite.labels + settings.labels)), slots=settings.slots)
        self._endpoint = RunnerEndpoint(
            invite.model_copy(update={"name": membership.name}),
            membership.key,
            entry,
            handlers,
            membership,
            settings.fleet.failover,
            clock,
        )
        self.departure = Departure(self._runner, self._connection, clock, membership.say)

        self._loops.add("runner", self._runner.report, every=15)
        self._loops.add("snapshots", self._snapshots.engine.step, every=60)
        self._loops.add("look", self._poll, every=POLL_EVERY)
        self._loops.add("logs", cleanup.drop_old_logs, every=HOUR)
        self._loops.add("merge_folders", cleanup.drop_merge_folders, every=HOUR, timeout=HOUR)
        self._loops.add("leftovers", cleanup.drop_leftovers, every=HOUR, timeout=HOUR)
        self._loops.add("mirrors", cleanup.drop_mirrors, every=HOUR, timeout=HOUR)
        self._loops.add("disk", self._check_disk, every=DISK_EVERY)
        self._loops.add("settings", self._reload, every=CHECK_EVERY)

    async def run(self, max_idle: float | None = None) -> None:
        """Runs until it has left its pool. If it is dismissed, it stops its jobs and raises `Forbidden`."""
        await require_git(self._home.root)
        async with AsyncExitStack() as stack:
            stack.enter_context(self._lease.with_watchdog())
            await stack.enter_async_context(serve_tools(self._home, self._connection))
            stack.push_async_callback(self._snapshots.engine.close)
            self._runner.open()
            stack.push_async_callback(self._runner.close)
            error: Exception | None = None
            try:
                async with asyncio.TaskGroup() as tasks:
                    work = (self._loops.run(), self._connection.run(), self._endpoint.run())
                    started = [tasks.create_task(each) for each in work]
                    await self.departure.wait(max_idle)
                    for task in started:
                        task.cancel()
            except* UserError as raised:
                error = raised.exceptions[0]
            # Raised inside `except*`, early Python 3.11 would wrap it again.
            if isinstance(error, Forbidden):
                await self._stop_runs()
            if error:
                raise error

    async def _stop_runs(self) -> None:
        """Stops all jobs. No server will take their results, but their work stays in their folders."""
        self._connection.close()
        held = list(self._runner.held.values())
        for run in list(self._runner.held):
            self._runner.receive(Ack(run=run))
        if held:
            await asyncio.wait([each.task for each in held], timeout=SAVE_TIMEOUT)

    def _on_server_lost(self) -> None:
        self._runner.disconnect()

    def _receive(self, channel: Channel, data: bytes) -> None:
        try:
            message = wire.FOR_RUNNER.validate_json(data)
        except ValidationError:
            # Reconnecting would only bring the same message again.
            log.warning("Ignored a message that this release cannot read. Upgrade tilldawn on this machine.")
            return
        match message:
            case wire.Follow():
                self._snapshots.follow(channel, message.workspaces)
            case wire.View():
                self._snapshots.engine.view(message.workspaces)
            case _ if channel is not self._connection.channel:
                pass  # from a server that no longer holds the lease
            case wire.Greet():
                self._runner.connect(lambda report: wire.send(channel, report))
            case Job():
                self.departure.note_job()
                self._runner.receive(self._mirrors.localize_job(message))
            case _:
                self._runner.receive(message)

    async def _reload(self) -> None:
        self._reloader.check()
        self._runner.refresh()

    async def _check_disk(self) -> None:
        self._disk.check()
        shortage = self._disk.shortage
        self._runner.is_short_of_disk = shortage is not None
        self._runner.refresh()
        if shortage or not self._is_disk_known_good:
            self._is_disk_known_good = False
            with suppress(TimeoutError, UserError):  # the next pass tries again
                async with asyncio.timeout(DISK_EVERY):
                    await self._connection.ask("disk", wire.DiskReport(shortage=shortage))
                self._is_disk_known_good = not shortage

    async def _poll(self) -> None:
        live = [held.executor.job.workspace.folder for held in self._runner.held.values() if not held.ended]
        self._snapshots.set_running({str(self._home.work / folder) for folder in live})
        if live or self._endpoint.entry.ports:
            await self._publish_ports()

    async def _serve_ports(self, channel: Channel, stream: Stream) -> None:
        """Answers with the ports that are open in one folder."""
        await stream.write(
            json.dumps(sorted((await self._publish_ports()).get(stream.argument, ()))).encode()
        )

    async def _publish_ports(self) -> dict[str, set[int]]:
        found = await asyncio.to_thread(ports.listening, self._home.work)
        every = sorted({port for each in found.values() for port in each})
        self._endpoint.announce(self._endpoint.entry.model_copy(update={"ports": every[:MAX_PORTS]}))
        return found

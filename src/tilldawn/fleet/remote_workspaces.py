"""The cards' folders on remote runners: their snapshots, their ports and their removal."""

import asyncio
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from pydantic import TypeAdapter, ValidationError

from tilldawn.board.records import REMOTE, Card, KnownRunner
from tilldawn.core.errors import Conflict, Unavailable, UserError
from tilldawn.core.fields import Model
from tilldawn.core.principal import Principal
from tilldawn.fleet.git_transfer import GitTransfer
from tilldawn.git.removal import Unsavable
from tilldawn.journal import Journal
from tilldawn.relay.channel.channel import Channel
from tilldawn.relay.channel.stream import Stream
from tilldawn.runner.remote import wire
from tilldawn.runner.workspace.cleanup import FinishedFolder, FolderRemover
from tilldawn.workspaces.records import Workspace
from tilldawn.workspaces.store import Store

TIMEOUT = 60.0
MAX_SNAPSHOT = 1 << 16
_COMMIT: TypeAdapter[str] = TypeAdapter(wire.Commit)
_PORTS = TypeAdapter(list[int])


class Ports(Model):
    """The ports on which processes in a card's folder listen."""

    runner: str
    ports: list[int]


class RemoteWorkspaces:
    """Reaches the folders on remote runners through their channels."""

    def __init__(self, journal: Journal, git_transfer: GitTransfer, snapshots: Store) -> None:
        self._journal, self._git_transfer, self._snapshots = journal, git_transfer, snapshots
        self._channels: dict[str, Channel] = {}
        self._followed: dict[str, dict[int, Workspace]] = {}
        """By runner and id."""

    def on_open(self, channel: Channel) -> None:
        self._channels[channel.peer] = channel
        self._send_follow(channel)

    def on_lost(self, channel: Channel) -> None:
        del self._channels[channel.peer]

    def follow(self, workspaces: Iterable[Workspace]) -> None:
        """Replaces the set of remote workspaces."""
        before, self._followed = self._followed, {}
        for workspace in workspaces:
            self._followed.setdefault(workspace.runner, {})[workspace.id] = workspace
        for runner, channel in self._channels.items():
            if before.get(runner) != self._followed.get(runner):
                self._send_follow(channel)

    def accept(self, runner: str, update: wire.SnapshotUpdate) -> None:
        """Stores a snapshot, if it is plausible and of one of that runner's own workspaces."""
        workspace, snapshot = self._followed.get(runner, {}).get(update.workspace), update.snapshot
        if workspace and 0 < snapshot.at < 1e11 and len(snapshot.model_dump_json()) <= MAX_SNAPSHOT:
            # The runner's mirror has a different name for the base.
            snapshot = snapshot.model_copy(update={"base": workspace.base})
            self._snapshots.put(workspace.id, workspace.project, workspace.card, snapshot)

    def view(self, keys: Iterable[int]) -> None:
        for channel, ids in self._by_channel(keys):
            wire.send(channel, wire.View(workspaces=ids))

    async def refresh(self, keys: Iterable[int]) -> None:
        """If a runner does not answer, its snapshots stay as they are; each carries its time."""

        async def ask(channel: Channel, ids: list[int]) -> None:
            with suppress(UserError, TimeoutError), channel.open("refresh") as stream:
                async with asyncio.timeout(TIMEOUT):
                    await stream.write(json.dumps(ids).encode())
                    stream.end()
                    await stream.read()

        await asyncio.gather(*(ask(channel, ids) for channel, ids in self._by_channel(keys)))

    def remover(self, card: Card) -> FolderRemover:
        return _RemoteRemover(self, self._git_transfer, card)

    async def ports(self, principal: Principal, card_id: int) -> Ports:
        card = await self._find_remote_card(principal, card_id)
        return Ports(runner=str(card.runner), ports=await self._listening(card))

    async def open_port(self, principal: Principal, card_id: int, port: int) -> Stream:
        """Connects to a port, but only to one on which a process in that card's folder listens."""
        card = await self._find_remote_card(principal, card_id)
        if port not in (ports := await self._listening(card)):
            others = f" It listens on: {', '.join(map(str, ports))}." if ports else ""
            message = f"No process in the folder of card {card.id} listens on port {port}.{others}"
            raise Conflict("port_not_published", f"{message} A sandboxed card needs --network for that.")
        return self.open(card, "port", str(port))

    def open(self, card: Card, service: str, argument: str) -> Stream:
        """Opens a stream to a service of the card's runner."""
        if (channel := self._channels.get(card.runner or "")) is None:
            raise Unavailable("runner_unreachable", f"The runner {card.runner} cannot be reached just now.")
        return channel.open(service, argument)

    async def _find_remote_card(self, principal: Principal, card_id: int) -> Card:
        principal.require_owner("reach a runner's ports")
        card = await self._journal.read(lambda db: Card.find(db, principal, card_id))
        runner = await self._journal.read(lambda db: KnownRunner.get(db, card.runner or ""))
        if runner is None or card.worktree is None:
            raise Conflict("no_folder", f"Card {card.id} has no folder on any runner. Has it started?")
        if runner.kind != REMOTE:
            message = f"Card {card.id} is on {runner.name}, a server's own machine."
            raise Conflict("not_remote", f"{message} Open its port there directly.")
        return card

    async def _listening(self, card: Card) -> list[int]:
        with self.open(card, "ports", card.folder) as stream:
            return _PORTS.validate_json(await wire.read_all(stream, 1 << 16))

    def _send_follow(self, channel: Channel) -> None:
        workspaces = self._followed.get(channel.peer, {}).values()
        followed = {each.id: wire.Followed(path=each.path, git_dir=each.git_dir) for each in workspaces}
        wire.send(channel, wire.Follow(workspaces=followed))

    def _by_channel(self, keys: Iterable[int]) -> Iterator[tuple[Channel, list[int]]]:
        wanted = set(keys)
        for runner, followed in self._followed.items():
            if (channel := self._channels.get(runner)) and (ids := sorted(wanted & followed.keys())):
                yield channel, ids


class _RemoteRemover:
    """Brings a folder's saved work to the card's repository before the runner erases anything."""

    def __init__(self, workspaces: RemoteWorkspaces, git_transfer: GitTransfer, card: Card) -> None:
        self._workspaces, self._git_transfer, self._card = workspaces, git_transfer, card

    async def save(self, finished: FinishedFolder) -> str | None:
        card = self._card
        had = [commit for commit in (card.head, card.base_commit) if commit]
        with self._open("save", wire.SaveRequest(spent=finished, had=had)) as stream:
            if not (head := await asyncio.wait_for(stream.read(), 10 * TIMEOUT)):
                return finished.saved_as
            commit = _COMMIT.validate_python(head)
            await self._git_transfer.receive(
                card, stream, commit, finished.ref, partial(self._workspaces.open, card)
            )
            await self._git_transfer.drop_run_refs(card, finished.ref)
        return finished.ref

    async def erase(self, finished: FinishedFolder) -> None:
        with self._open("erase", finished) as stream:
            await asyncio.wait_for(stream.read(), 10 * TIMEOUT)

    @contextmanager
    def _open(self, service: str, argument: Model) -> Iterator[Stream]:
        """Any failure means that the folder is kept."""
        try:
            with self._workspaces.open(self._card, service, argument.model_dump_json()) as stream:
                yield stream
        except UserError as error:
            raise Unsavable(error.detail) from None
        except (TimeoutError, ValidationError):
            raise Unsavable("its runner gave no valid answer") from None

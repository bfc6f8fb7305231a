"""The folders on remote runners, for the parts of the server that show or remove folders."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from pydantic import TypeAdapter, ValidationError

from tilldawn.board.records import Card
from tilldawn.core.errors import Conflict, Unavailable, UserError
from tilldawn.fleet.git_transfer import GitTransfer
from tilldawn.git.removal import Unsavable
from tilldawn.relay.channel.channel import Channel
from tilldawn.relay.channel.stream import Stream
from tilldawn.runner.remote import wire
from tilldawn.runner.workspace.cleanup import FinishedFolder, FolderRemover
from tilldawn.workspaces.records import Workspace
from tilldawn.workspaces.snapshot import Snapshot

TIMEOUT = 60.0
MAX_SNAPSHOT = 1 << 16
_COMMIT: TypeAdapter[str] = TypeAdapter(wire.Commit)
_PORTS = TypeAdapter(list[int])


class RemoteWorkspaces:
    def __init__(
        self, paths: dict[str, Channel], git_transfer: GitTransfer, deliver: Callable[[int, Snapshot], None]
    ) -> None:
        self._paths, self._git_transfer, self._deliver = paths, git_transfer, deliver
        self._followed: dict[str, dict[int, wire.Followed]] = {}
        self._bases: dict[int, str | None] = {}

    def follow(self, workspaces: Iterable[Workspace]) -> None:
        """Takes all that there are."""
        before, found = self._followed, defaultdict[str, dict[int, wire.Followed]](dict)
        self._bases = {}
        for each in workspaces:
            found[each.runner][each.id] = wire.Followed(path=each.path, git_dir=each.git_dir)
            self._bases[each.id] = each.base
        self._followed = dict(found)
        for runner, path in self._paths.items():
            if before.get(runner) != self._followed.get(runner):
                self.brief(path)

    def brief(self, path: Channel) -> None:
        path.send(wire.Follow(workspaces=self._followed.get(path.peer, {})).model_dump_json().encode())

    def accept(self, runner: str, seen: wire.SnapshotUpdate) -> None:
        is_its_own = seen.workspace in self._followed.get(runner, {})
        if (
            is_its_own
            and 0 < seen.snapshot.at < 1e11
            and len(seen.snapshot.model_dump_json()) <= MAX_SNAPSHOT
        ):
            # The runner knows the base by a name of its own.
            self._deliver(
                seen.workspace, seen.snapshot.model_copy(update={"base": self._bases[seen.workspace]})
            )

    def view(self, keys: Iterable[int]) -> None:
        for path, its_own in self._by_path(keys):
            path.send(wire.View(workspaces=its_own).model_dump_json().encode())

    async def refresh(self, keys: Iterable[int]) -> None:
        """A runner that does not answer leaves its snapshots as they were; each says how old it is."""

        async def ask(path: Channel, its_own: list[int]) -> None:
            with suppress(UserError, TimeoutError), path.open("refresh") as stream:
                async with asyncio.timeout(TIMEOUT):
                    await stream.write(json.dumps(its_own).encode())
                    stream.end()
                    await stream.read()

        await asyncio.gather(*(ask(path, its_own) for path, its_own in self._by_path(keys)))

    def remover(self, card: Card) -> FolderRemover:
        return _Disposer(self, self._git_transfer, card)

    async def open_port(self, card: Card, port: int) -> Stream:
        """Only one on which a process in that card's folder listens."""
        if port not in (ports := await self.ports(card)):
            others = f" It listens on: {', '.join(map(str, ports))}." if ports else ""
            said = f"No process in the folder of card {card.id} listens on port {port}.{others}"
            raise Conflict("port_not_published", f"{said} A confined card needs --network for that.")
        return self.open(card, "port", str(port))

    async def ports(self, card: Card) -> list[int]:
        with self.open(card, "ports", card.folder) as stream:
            return _PORTS.validate_json(await wire.read_all(stream, 1 << 16))

    def open(self, card: Card, service: str, argument: str) -> Stream:
        if (path := self._paths.get(card.runner or "")) is None:
            raise Unavailable("runner_unreachable", f"The runner {card.runner} cannot be reached just now.")
        return path.open(service, argument)

    def _by_path(self, keys: Iterable[int]) -> Iterator[tuple[Channel, list[int]]]:
        wanted = set(keys)
        for runner, followed in self._followed.items():
            if (path := self._paths.get(runner)) and (its_own := sorted(wanted & followed.keys())):
                yield path, its_own


class _Disposer:
    """The saved work comes to the card's repository before the runner erases anything."""

    def __init__(self, remote_workspaces: RemoteWorkspaces, git_transfer: GitTransfer, card: Card) -> None:
        self._remote_workspaces, self._git_transfer, self._card = remote_workspaces, git_transfer, card

    async def save(self, spent: FinishedFolder) -> str | None:
        card = self._card
        asked = wire.SaveRequest(
            spent=spent, had=[commit for commit in (card.head, card.base_commit) if commit]
        )
        with _as_doubts(), self._remote_workspaces.open(card, "save", asked.model_dump_json()) as stream:
            if not (head := await asyncio.wait_for(stream.read(), 10 * TIMEOUT)):
                return spent.saved_as
            await self._git_transfer.receive(card, stream, _COMMIT.validate_python(head), spent.ref)
            await self._git_transfer.drop_run_refs(card, spent.ref)
        return spent.ref

    async def erase(self, spent: FinishedFolder) -> None:
        with (
            _as_doubts(),
            self._remote_workspaces.open(self._card, "erase", spent.model_dump_json()) as stream,
        ):
            await asyncio.wait_for(stream.read(), 10 * TIMEOUT)


@contextmanager
def _as_doubts() -> Iterator[None]:
    try:
        yield
    except UserError as refusal:
        raise Unsavable(refusal.detail) from None
    except (TimeoutError, ValidationError):
        raise Unsavable("its runner gave no proper answer") from None

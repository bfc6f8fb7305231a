"""The folders on remote runners, for the parts of the server that show or remove folders."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from pydantic import TypeAdapter, ValidationError

from tilldawn.board.records import Card
from tilldawn.errors import Conflict, Refusal, Unavailable
from tilldawn.fleet.depot import Depot
from tilldawn.git.removal import Unsavable
from tilldawn.relay.path import Path
from tilldawn.relay.stream import Stream
from tilldawn.runner.disposal import Disposer, Spent
from tilldawn.runner.remote import wire
from tilldawn.workspaces.records import Workspace
from tilldawn.workspaces.snapshot import Snapshot

PATIENCE = 60.0
LARGEST_SNAPSHOT = 1 << 16
_COMMIT: TypeAdapter[str] = TypeAdapter(wire.Commit)
_PORTS = TypeAdapter(list[int])


class Afar:
    def __init__(
        self, paths: dict[str, Path], depot: Depot, deliver: Callable[[int, Snapshot], None]
    ) -> None:
        self._paths, self._depot, self._deliver = paths, depot, deliver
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

    def brief(self, path: Path) -> None:
        path.send(wire.Follow(workspaces=self._followed.get(path.peer, {})).model_dump_json().encode())

    def accept(self, runner: str, seen: wire.Seen) -> None:
        is_its_own = seen.workspace in self._followed.get(runner, {})
        if (
            is_its_own
            and 0 < seen.snapshot.at < 1e11
            and len(seen.snapshot.model_dump_json()) <= LARGEST_SNAPSHOT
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

        async def ask(path: Path, its_own: list[int]) -> None:
            with suppress(Refusal, TimeoutError), path.open("refresh") as stream:
                async with asyncio.timeout(PATIENCE):
                    await stream.write(json.dumps(its_own).encode())
                    stream.end()
                    await stream.read()

        await asyncio.gather(*(ask(path, its_own) for path, its_own in self._by_path(keys)))

    def disposer(self, card: Card) -> Disposer:
        return _Disposer(self, self._depot, card)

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

    def _by_path(self, keys: Iterable[int]) -> Iterator[tuple[Path, list[int]]]:
        wanted = set(keys)
        for runner, followed in self._followed.items():
            if (path := self._paths.get(runner)) and (its_own := sorted(wanted & followed.keys())):
                yield path, its_own


class _Disposer:
    """The saved work comes to the card's repository before the runner erases anything."""

    def __init__(self, afar: Afar, depot: Depot, card: Card) -> None:
        self._afar, self._depot, self._card = afar, depot, card

    async def save(self, spent: Spent) -> str | None:
        card = self._card
        asked = wire.Saving(spent=spent, had=[commit for commit in (card.head, card.base_commit) if commit])
        with _as_doubts(), self._afar.open(card, "save", asked.model_dump_json()) as stream:
            if not (head := await asyncio.wait_for(stream.read(), 10 * PATIENCE)):
                return spent.saved_as
            await self._depot.receive(card, stream, _COMMIT.validate_python(head), spent.ref)
            await self._depot.drop_run_refs(card, spent.ref)
        return spent.ref

    async def erase(self, spent: Spent) -> None:
        with _as_doubts(), self._afar.open(self._card, "erase", spent.model_dump_json()) as stream:
            await asyncio.wait_for(stream.read(), 10 * PATIENCE)


@contextmanager
def _as_doubts() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Unsavable(refusal.detail) from None
    except (TimeoutError, ValidationError):
        raise Unsavable("its runner gave no proper answer") from None

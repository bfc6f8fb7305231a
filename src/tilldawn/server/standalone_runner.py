"""`tilldawn runner up`: a runner on a machine of its own."""

from collections.abc import Callable

from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.errors import Invalid
from tilldawn.core.home import Home, read_or_create, write_json
from tilldawn.relay.address import Address, Invite
from tilldawn.relay.client.dial import Lost
from tilldawn.relay.client.runner_end import RunnerEnd
from tilldawn.relay.frames import HostEntry
from tilldawn.relay.identity import Key, new_seed
from tilldawn.runner.remote.app import RunnerApp


async def serve(
    home: Home, settings: Settings, clock: Clock, given: str | None, say: Callable[[str], None]
) -> None:
    with home.occupied():
        await RunnerApp(home, settings, clock, join(home, settings, clock, given, say)).run()


def join(
    home: Home, settings: Settings, clock: Clock, given: str | None, say: Callable[[str], None]
) -> RunnerEnd:
    """The invite is kept once it has worked, so a wrong one does not cost a runner its membership."""
    kept = home.membership
    invite = _choose(Invite.model_validate_json(kept.read_bytes()) if kept.exists() else None, given)
    key = Key(read_or_create(home.state / "machine-key", new_seed))
    entry = HostEntry(labels=list(dict.fromkeys(invite.labels + settings.labels)), slots=settings.slots)
    end = RunnerEnd(invite, key, entry, settings.fleet.failover, clock)
    last_trouble = None

    def keep(relays: list[Address]) -> None:
        nonlocal invite
        invite = invite.model_copy(update={"relays": relays})
        write_json(kept, invite.model_dump(mode="json"))

    def connected(url: str) -> None:
        nonlocal last_trouble
        last_trouble = None
        keep(invite.relays)
        say(f"The runner {invite.name} is online through {url}.")

    def troubled(why: Lost) -> None:
        nonlocal last_trouble
        if why.code != last_trouble:
            say(f"{why.detail} Trying again.")
        last_trouble = why.code

    end.on_relays, end.on_connected, end.on_trouble = keep, connected, troubled
    return end


def _choose(kept: Invite | None, given: str | None) -> Invite:
    if given is not None:
        invite = Invite.parse(given)
        # The same invite again, as from a service file: what was kept knows the newer relays.
        return kept if kept and kept.secret == invite.secret else invite
    if kept is None:
        said = (
            "This machine has not joined yet. Pass --invite with what `tilldawn runner invite NAME` prints."
        )
        raise Invalid("invite_needed", said)
    return kept

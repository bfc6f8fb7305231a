"""A runner's identity in its network: its invite, its key and the relays that it knows."""

from collections.abc import Callable

from tilldawn.core.errors import Invalid
from tilldawn.core.home import Home, read_or_create, write_json
from tilldawn.relay.address import Address, Invite
from tilldawn.relay.errors import ConnectionLost
from tilldawn.relay.identity import Key, new_seed, pool_runner_name


class Membership:
    """Stores the invite and the relays' addresses, and tells the user about the connection."""

    def __init__(self, home: Home, invite: str | None, say: Callable[[str], None]) -> None:
        self._file, self.say = home.membership, say
        self.invite = self._choose_invite(invite)
        self.key = Key(read_or_create(home.state / "machine-key", new_seed))
        self._last_error: str | None = None

    @property
    def name(self) -> str:
        return (
            pool_runner_name(self.invite.name, self.key.public) if self.invite.is_pool else self.invite.name
        )

    def on_connected(self, url: str) -> None:
        self._last_error = None
        # The invite is stored only once it has worked, so a wrong one cannot replace a good one.
        self.on_relays(self.invite.relays)
        self.say(f"The runner {self.name} is online through {url}.")

    def on_error(self, error: ConnectionLost) -> None:
        if error.code != self._last_error:
            self.say(f"{error.detail} Trying again.")
        self._last_error = error.code

    def on_relays(self, relays: list[Address]) -> None:
        self.invite = self.invite.model_copy(update={"relays": relays})
        self.store()

    def store(self) -> None:
        write_json(self._file, self.invite.model_dump(mode="json"))

    def _choose_invite(self, text: str | None) -> Invite:
        stored = Invite.model_validate_json(self._file.read_bytes()) if self._file.exists() else None
        if text is not None:
            invite = Invite.parse(text)
            # A service file passes the same invite at every start, but the stored copy has newer relays.
            return stored if stored and stored.secret == invite.secret else invite
        if stored is None:
            hint = "Pass --invite with what `tilldawn runner invite NAME` prints."
            raise Invalid("invite_needed", f"This machine has not joined yet. {hint}")
        return stored

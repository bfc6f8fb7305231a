"""Who belongs to the network. The database is the authority; relays hold a copy."""

import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from tilldawn.board.records import KnownRunner
from tilldawn.board.runners import presence, revocation, servers
from tilldawn.config import Settings
from tilldawn.core.clock import DAY
from tilldawn.core.errors import Conflict, NotFound
from tilldawn.db import Record
from tilldawn.db.tables import fleet as tables
from tilldawn.journal import Tx
from tilldawn.journal.alerts import resolve_alert

GONE = "runner_gone"
"""The alert kind for a runner that is offline."""
RELAY_MEMORY = DAY
"""How long the relays of a server that has gone are still dialled."""


@dataclass
class Member(Record):
    """A remote runner that has been invited or has joined."""

    table = tables.members

    name: str
    labels: list[str]
    invite_key: str
    """The invite's public key. The private key exists only in the invite."""
    expires_at: float
    key: str | None = None
    """The machine's public key, once it has joined."""


@dataclass
class ServerRelays(Record):
    """The relays that one server uses, for the other servers to connect to."""

    table = tables.relays

    server: str
    addresses: list[dict[str, Any]]
    seen_at: float


def current(db: Connection, now: float) -> list[Member]:
    """The runners that have joined, and those whose invite is still valid."""
    columns = tables.members.c
    query = select(tables.members).where(columns.key.is_not(None) | (columns.expires_at > now))
    return Member.fetch(db, query)


def network_seed(tx: Tx) -> str:
    """The seed of the key that all servers of this database share. It is created on first use."""
    if (seed := tx.db.scalar(select(tables.network.c.seed))) is None:
        seed = secrets.token_urlsafe(32)
        tx.db.execute(tables.network.insert(), {"id": 1, "seed": seed})
    return str(seed)


def invite(tx: Tx, name: str, labels: list[str], invite_key: str, lifetime: float) -> Member:
    """Replaces an unused invite of the same name."""
    tx.principal.require_owner("invite runners")
    if servers.RUNNER_NAMES.fullmatch(name):
        raise Conflict("name_taken", f"`{name}` is a name for a server's own runner. Choose another.")
    columns = tables.members.c
    tx.db.execute(tables.members.delete().where(columns.key.is_(None), columns.expires_at <= tx.now))
    if earlier := Member.get(tx.db, name):
        if earlier.key:
            raise Conflict("name_taken", f"{name} has joined already. To replace it, revoke it first.")
        earlier.delete(tx.db)
    member = Member(name, labels, invite_key, tx.now + lifetime)
    member.save(tx.db)
    tx.emit("runner.invited", runner=name, labels=labels)
    return member


def enrol(tx: Tx, name: str, invite_key: str, key: str) -> None:
    """Records the machine's key and uses up the invite, if that is still valid."""
    member = Member.get(tx.db, name)
    if member and not member.key and member.invite_key == invite_key and tx.now < member.expires_at:
        member.key = key
        member.save(tx.db)
        tx.emit("runner.joined", runner=name)


def revoke(tx: Tx, name: str, settings: Settings) -> None:
    tx.principal.require_owner("revoke runners")
    if member := Member.get(tx.db, name):
        member.delete(tx.db)
    else:
        _require_gone_server(tx, name)
    revocation.forget(tx, name, settings)
    resolve_alert(tx, servers.GONE, name)
    resolve_alert(tx, GONE, name)
    resolve_alert(tx, presence.OUTDATED, name)
    tx.emit("runner.revoked", runner=name)


def _require_gone_server(tx: Tx, name: str) -> None:
    if (runner := KnownRunner.get(tx.db, name)) is None:
        raise NotFound("no_such_runner", f"No runner named {name} has been invited.")
    if runner.presence != "offline":
        message = f"{name} is the runner of a server that is up."
        raise Conflict("server_is_up", f"{message} To give it no more cards: `tilldawn runner drain {name}`.")


def register_relays(tx: Tx, server: str, addresses: list[dict[str, Any]]) -> None:
    tx.db.execute(tables.relays.delete().where(tables.relays.c.seen_at < tx.now - RELAY_MEMORY))
    row = ServerRelays.get(tx.db, server) or ServerRelays(server, [], tx.now)
    if row.addresses != addresses:
        tx.emit("relay.registered", urls=[url for address in addresses for url in address["urls"]])
    row.addresses, row.seen_at = addresses, tx.now
    row.save(tx.db)


def all_relays(db: Connection) -> list[ServerRelays]:
    return ServerRelays.fetch(db, select(tables.relays).order_by(tables.relays.c.server))

"""Who belongs to the network. The database is the authority; relays hold a copy."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, select

from tilldawn.board.records import KnownRunner
from tilldawn.board.runners import presence, revocation, servers
from tilldawn.config import Settings
from tilldawn.core.clock import DAY
from tilldawn.core.errors import Conflict, NotFound
from tilldawn.db import Record
from tilldawn.db.tables import fleet as tables
from tilldawn.db.tables.board import holds
from tilldawn.journal import Tx
from tilldawn.journal.alerts import resolve_alert

GONE = "runner_gone"
"""The alert kind for a runner that is offline."""
RELAY_MEMORY = DAY
"""How long the relays of a server that has gone are still dialled."""
MAX_REVOKED = 1000
ALL_POOLS = select(tables.pools).order_by(tables.pools.c.name)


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
    pool: str | None = None


@dataclass
class Pool(Record):
    """A reusable invite. Its runners come and go."""

    table = tables.pools

    name: str
    labels: list[str]
    """Its name is the first."""
    invite_key: str
    revoked: list[str] = field(default_factory=list)
    """Its latest runners to be revoked, which would otherwise join again at once."""
    agents: list[str] = field(default_factory=list)
    """Those of the last runner that left, so that cards can name them while the pool is empty."""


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


def all_pools(db: Connection) -> list[Pool]:
    return Pool.fetch(db, ALL_POOLS)


def network_seed(tx: Tx) -> str:
    """The seed of the key that all servers of this database share. It is created on first use."""
    if (seed := tx.db.scalar(select(tables.network.c.seed))) is None:
        seed = secrets.token_urlsafe(32)
        tx.db.execute(tables.network.insert(), {"id": 1, "seed": seed})
    return str(seed)


def invite(tx: Tx, name: str, labels: list[str], invite_key: str, lifetime: float) -> Member:
    """Replaces an unused invite of the same name."""
    if Pool.get(tx.db, name):
        raise Conflict(
            "name_taken", f"{name} is a pool. Add --pool to replace its invite, or choose another name."
        )
    take_name(tx, name)
    member = Member(name, labels, invite_key, tx.now + lifetime)
    member.save(tx.db)
    tx.emit("runner.invited", runner=name, labels=labels)
    return member


def take_name(tx: Tx, name: str) -> None:
    """Makes a name free for a new invite, unless a runner has it."""
    tx.principal.require_owner("invite runners")
    if servers.RUNNER_NAMES.fullmatch(name):
        raise Conflict("name_taken", f"`{name}` is a name for a server's own runner. Choose another.")
    columns = tables.members.c
    tx.db.execute(tables.members.delete().where(columns.key.is_(None), columns.expires_at <= tx.now))
    if earlier := Member.get(tx.db, name):
        if earlier.key:
            raise Conflict("name_taken", f"{name} has joined already. To replace it, revoke it first.")
        earlier.delete(tx.db)


def enrol(tx: Tx, name: str, invite_key: str, key: str) -> None:
    """Records the machine's key and uses up the invite, if that is still valid."""
    member = Member.get(tx.db, name)
    if member and not member.key and member.invite_key == invite_key and tx.now < member.expires_at:
        member.key = key
        member.save(tx.db)
        tx.emit("runner.joined", runner=name)


def revoke(tx: Tx, name: str, settings: Settings) -> None:
    tx.principal.require_owner("revoke runners")
    if (member := Member.get(tx.db, name)) is None:
        _require_gone_server(tx, name)
    elif member.pool and (pool := Pool.get(tx.db, member.pool)):
        pool.revoked = [*pool.revoked, name][-MAX_REVOKED:]
        pool.save(tx.db)
    remove(tx, name, settings)
    tx.emit("runner.revoked", runner=name)


def remove(tx: Tx, name: str, settings: Settings) -> None:
    tx.db.execute(tables.members.delete().where(tables.members.c.name == name))
    tx.db.execute(holds.delete().where(holds.c.runner == name))
    revocation.forget(tx, name, settings)
    presence.report_disk(tx, name, None)
    for kind in (servers.GONE, GONE, presence.OUTDATED):
        resolve_alert(tx, kind, name)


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

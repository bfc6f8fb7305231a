"""Lists, invites, drains and revokes runners."""

from collections import Counter
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field
from sqlalchemy import Connection, select

from tilldawn.api.common import DEFAULT_LIMIT, Caller, Core, Empty, Limit
from tilldawn.board.records import KnownRunner
from tilldawn.board.runners.presence import set_draining
from tilldawn.core.fields import Model, Name, Time
from tilldawn.fleet import members
from tilldawn.fleet.demand import waiting_by_label
from tilldawn.fleet.fleet import Fleet
from tilldawn.relay.frames import HostName


class RunnerView(Model):
    """A runner that is known or invited."""

    name: str
    labels: list[str]
    slots: int = 0
    presence: Literal["online", "offline", "unknown"] = "offline"
    agents: list[str] = []
    kind: str | None = None
    """`built-in` for a server's own runner, else `remote`. Null until it has worked for a server."""
    draining: bool = False
    needs_upgrade: bool = False
    """It speaks another version of the protocol, and gets no cards."""
    ports: list[int] = []
    invited_until: Time | None = None
    """Set until it has joined."""
    pool: str | None = None


class PoolView(Model):
    """A reusable invite, and how many machines it has and could use."""

    name: str
    labels: list[str]
    runners: int
    waiting: int
    """The cards with its name as a label that wait only for a runner."""


class PoolList(Model):
    """All pools, in the form of one page."""

    items: list[PoolView]
    next: None = None


class RunnerPage(Model):
    """One page of runners."""

    items: list[RunnerView]
    next: str | None


class NewInvite(Model):
    """The name and labels of a runner to invite."""

    name: HostName
    labels: list[Name] = Field(default=[], max_length=50)
    pool: bool = False
    """Makes it reusable until it is revoked. `name` is then the pool's."""


class CreatedInvite(Model):
    """An invite, and the relay URLs that the invited machine must reach."""

    name: str
    invite: str
    expires_at: Time | None
    """Null for a pool."""
    relays: list[str]


class Revoked(Model):
    """The runner or pool that was revoked."""

    name: str
    pool: bool


def routes(core: Core, fleet: Fleet) -> APIRouter:
    router = APIRouter(prefix="/api/runners", tags=["runners"])

    def read(db: Connection) -> dict[str, RunnerView]:
        views = {
            m.name: RunnerView(
                name=m.name, labels=m.labels, pool=m.pool, invited_until=None if m.key else m.expires_at
            )
            for m in members.current(db, core.clock.now())
        }
        for row in KnownRunner.fetch(db, select(KnownRunner.table)):
            pool = views[row.name].pool if row.name in views else None
            views[row.name] = RunnerView.model_validate(row, from_attributes=True).model_copy(
                update={"pool": pool}
            )
        return views

    @router.get("")
    async def list_runners(
        principal: Caller, limit: Limit = DEFAULT_LIMIT, after: Annotated[str, Query(max_length=200)] = ""
    ) -> RunnerPage:
        views = await core.journal.read(read)
        names = sorted(name for name in views if name > after)
        ports = fleet.published_ports(principal)
        items = [views[name].model_copy(update={"ports": ports.get(name, [])}) for name in names[:limit]]
        return RunnerPage(items=items, next=names[limit - 1] if len(names) > limit else None)

    @router.get("/pools")
    async def list_pools(principal: Caller) -> PoolList:
        def read_pools(db: Connection) -> list[PoolView]:
            now, found = core.clock.now(), members.all_pools(db)
            sizes = Counter(member.pool for member in members.current(db, now))
            waiting = waiting_by_label(db, principal, now, core.settings) if found else {}
            return [
                PoolView(
                    name=each.name,
                    labels=each.labels,
                    runners=sizes[each.name],
                    waiting=waiting.get(each.name, 0),
                )
                for each in found
            ]

        return PoolList(items=await core.journal.read(read_pools))

    @router.post("/invites")
    async def invite_runner(principal: Caller, body: NewInvite) -> CreatedInvite:
        invite, expires_at = await fleet.invite(principal, body.name, body.labels, body.pool)
        urls = [url for relay in invite.relays for url in relay.urls]
        return CreatedInvite(name=body.name, invite=invite.text(), expires_at=expires_at, relays=urls)

    @router.post("/{name}/drain")
    async def drain_runner(principal: Caller, name: HostName, body: Empty | None = None) -> RunnerView:
        """Gives the runner no more cards. Its runs go on."""
        runner = await core.journal.write(lambda tx: set_draining(tx, name, True), principal)
        return RunnerView.model_validate(runner, from_attributes=True)

    @router.post("/{name}/resume")
    async def resume_runner(principal: Caller, name: HostName, body: Empty | None = None) -> RunnerView:
        runner = await core.journal.write(lambda tx: set_draining(tx, name, False), principal)
        return RunnerView.model_validate(runner, from_attributes=True)

    @router.post("/{name}/revoke")
    async def revoke_runner(principal: Caller, name: HostName, body: Empty | None = None) -> Revoked:
        return Revoked(name=name, pool=await fleet.revoke(principal, name))

    return router

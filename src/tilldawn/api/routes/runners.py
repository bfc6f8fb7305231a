from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field
from sqlalchemy import Connection, select

from tilldawn.api.common import DEFAULT_LIMIT, Asker, Core, Empty, Limit
from tilldawn.board.commands import live_cards
from tilldawn.board.presence import set_draining
from tilldawn.board.records import KnownRunner
from tilldawn.board.revocation import recall
from tilldawn.fields import Model, Name, Time
from tilldawn.fleet import members
from tilldawn.fleet.fleet import Fleet
from tilldawn.relay.frames import HostName

RECALL_PATIENCE = 15.0
"""For the runs of a runner that is being revoked to stop and hand in their work."""


class RunnerView(Model):
    name: str
    labels: list[str]
    slots: int = 0
    presence: Literal["online", "offline", "unknown"] = "offline"
    agents: list[str] = []
    draining: bool = False
    needs_upgrade: bool = False
    """It speaks another version of the protocol, and gets no cards."""
    ports: list[int] = []
    invited_until: Time | None = None
    """Set until it has joined."""


class RunnerPage(Model):
    items: list[RunnerView]
    next: str | None


class NewInvite(Model):
    name: HostName
    labels: list[Name] = Field(default=[], max_length=50)


class CreatedInvite(Model):
    name: str
    invite: str
    expires_at: Time
    relays: list[str]


class Revoked(Model):
    name: str


def routes(core: Core, fleet: Fleet) -> APIRouter:
    router = APIRouter(prefix="/api/runners", tags=["runners"])

    def read(db: Connection) -> dict[str, RunnerView]:
        views = {
            m.name: RunnerView(name=m.name, labels=m.labels, invited_until=None if m.key else m.expires_at)
            for m in members.everyone(db, core.clock.now())
        }
        known = KnownRunner.fetch(db, select(KnownRunner.table))
        return views | {row.name: RunnerView.model_validate(row, from_attributes=True) for row in known}

    @router.get("")
    async def list_runners(
        asker: Asker, limit: Limit = DEFAULT_LIMIT, after: Annotated[str, Query(max_length=200)] = ""
    ) -> RunnerPage:
        views = await core.journal.read(read)
        names = sorted(name for name in views if name > after)
        # Ports tell of the work of every project.
        online = fleet.network.online if fleet.network and asker.sees(None) else {}
        items = [
            views[name].model_copy(update={"ports": online[name].ports if name in online else []})
            for name in names[:limit]
        ]
        return RunnerPage(items=items, next=names[limit - 1] if len(names) > limit else None)

    @router.post("/invites")
    async def invite_runner(asker: Asker, body: NewInvite) -> CreatedInvite:
        asker.require_owner("invite runners")
        invite, expires_at = await (await fleet.started()).invite(asker, body.name, body.labels)
        urls = [url for relay in invite.relays for url in relay.urls]
        return CreatedInvite(name=body.name, invite=invite.text(), expires_at=expires_at, relays=urls)

    @router.post("/{name}/drain")
    async def drain_runner(asker: Asker, name: HostName, body: Empty | None = None) -> RunnerView:
        """Its runs go on, and it gets no more."""
        asker.require_owner("drain runners")
        runner = await core.journal.write(lambda tx: set_draining(tx, name, True), asker)
        return RunnerView.model_validate(runner, from_attributes=True)

    @router.post("/{name}/resume")
    async def resume_runner(asker: Asker, name: HostName, body: Empty | None = None) -> RunnerView:
        asker.require_owner("resume runners")
        runner = await core.journal.write(lambda tx: set_draining(tx, name, False), asker)
        return RunnerView.model_validate(runner, from_attributes=True)

    @router.post("/{name}/revoke")
    async def revoke_runner(asker: Asker, name: HostName, body: Empty | None = None) -> Revoked:
        asker.require_owner("revoke runners")
        if await core.journal.write(lambda tx: recall(tx, name), asker):
            await core.journal.until(lambda db: not live_cards(db, name), RECALL_PATIENCE)
        await core.journal.write(lambda tx: members.revoke(tx, name, core.settings), asker)
        if fleet.network:
            await fleet.network.refresh()
        return Revoked(name=name)

    return router

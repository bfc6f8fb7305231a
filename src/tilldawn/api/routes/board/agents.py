from fastapi import APIRouter
from sqlalchemy import Connection

from tilldawn.api.common import Caller, Core, Empty, Page
from tilldawn.board.scheduling import holds
from tilldawn.board.scheduling.placement import Placement
from tilldawn.core.fields import Model, Name, Time


class HoldView(Model):
    """Why an agent gets no new runs on a runner, and when it is retried."""

    agent: str
    runner: str
    model: str
    """The model or family that is held; empty for all."""
    kind: str
    reason: str
    since: Time
    until: Time


class AgentView(Model):
    """An agent, the runners that have it, and its holds."""

    name: str
    runners: list[str]
    holds: list[HoldView]


def routes(core: Core) -> APIRouter:
    router = APIRouter(prefix="/api/agents", tags=["agents"])

    @router.get("")
    async def list_agents() -> Page[AgentView]:
        def read(db: Connection) -> list[AgentView]:
            placement = Placement(db, core.clock.now(), core.settings)
            held = [HoldView.model_validate(hold, from_attributes=True) for hold in placement.holds]
            runners: dict[str, list[str]] = {hold.agent: [] for hold in held}
            for runner in placement.runners.values():
                for agent in runner.agents:
                    runners.setdefault(agent, []).append(runner.name)
            return [
                AgentView(
                    name=name, runners=runners[name], holds=[hold for hold in held if hold.agent == name]
                )
                for name in sorted(runners)
            ]

        return Page(items=await core.journal.read(read), next=None)

    @router.post("/{name}/resume")
    async def resume_agent(principal: Caller, name: Name, body: Empty | None = None) -> list[HoldView]:
        found = await core.journal.write(lambda tx: holds.retry_now(tx, name), principal)
        return [HoldView.model_validate(hold, from_attributes=True) for hold in found]

    return router

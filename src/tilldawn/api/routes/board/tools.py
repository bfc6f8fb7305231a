"""The routes behind an agent's tools. A run's token can call only these."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import AfterValidator, StringConstraints

from tilldawn.api.common import Caller, Core, Empty
from tilldawn.api.middleware import RUN_ROUTES
from tilldawn.board.cards import agent_tools
from tilldawn.board.review.findings import Verdict
from tilldawn.board.scheduling.dispatcher import Dispatcher
from tilldawn.core.errors import Conflict
from tilldawn.core.fields import Model, Name, storable
from tilldawn.options.models import Prompt
from tilldawn.review.requests import CommitMessage


class ToolText(Model):
    """The text of a question or a note."""

    text: Annotated[str, StringConstraints(min_length=1, max_length=10_000), AfterValidator(storable)]


class FinishRequest(ToolText):
    """The agent's summary of its finished work."""

    no_change: bool = False
    """The task needs no change to the repository."""
    commit_message: CommitMessage | None = None


class ChildCard(Model):
    """A card that an agent adds, to start after its own."""

    prompt: Prompt
    title: Name | None = None


class Reply(Model):
    """The result of a tool call, for the agent to read."""

    text: str


def routes(core: Core, dispatcher: Dispatcher) -> APIRouter:
    router = APIRouter(prefix=RUN_ROUTES.rstrip("/"), tags=["tools"])
    write = core.journal.write

    @router.post("/finish")
    async def finish_run(principal: Caller, body: FinishRequest) -> Reply:
        await write(
            lambda tx: agent_tools.finish(tx, body.text, body.no_change, body.commit_message), principal
        )
        return Reply(text="Recorded. End your turn now; the check, if there is one, runs after that.")

    @router.post("/verdict")
    async def give_verdict(principal: Caller, body: Verdict) -> Reply:
        await write(lambda tx: agent_tools.give_verdict(tx, body), principal)
        return Reply(text="Recorded. End your turn now.")

    @router.post("/ask")
    async def ask_person(principal: Caller, body: ToolText) -> Reply:
        card = await write(lambda tx: agent_tools.ask(tx, body.text), principal)
        then = (
            "Continue with your best guess meanwhile."
            if card.options.keep_going
            else "End your turn now, and wait for it."
        )
        return Reply(text=f"Asked. The answer will come as a follow-up. {then}")

    @router.post("/note")
    async def leave_note(principal: Caller, body: ToolText) -> Reply:
        await write(lambda tx: agent_tools.note(tx, body.text), principal)
        return Reply(text="Noted.")

    @router.post("/add_card")
    async def add_following_card(principal: Caller, body: ChildCard) -> Reply:
        card = await write(lambda tx: agent_tools.add_card(tx, body.prompt, body.title), principal)
        return Reply(text=f"Added card {card.id}. It starts when yours is finished, on top of your work.")

    @router.post("/score")
    async def score_folder(principal: Caller, body: Empty | None = None) -> Reply:
        card, run = await write(agent_tools.caller, principal)
        if not card.options.score:
            raise Conflict("no_score", "This card has no score command.")
        return Reply(text=await dispatcher.measure(run.runner, run.id))

    return router

"""The tools of a run's agent."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from tilldawn.client import Client, NoServer
from tilldawn.core.clock import DAY, MINUTE

RESTART_TIMEOUT = 5 * MINUTE


class PlannedCard(BaseModel):
    """One card of a plan."""

    title: str
    prompt: str
    check: str | None = None
    after: list[int] = []


class Comment(BaseModel):
    """A remark on one line of the work."""

    file: str
    line: int | None = None
    text: str


def tools(client: Client) -> list[Callable[..., str]]:
    def call(tool: str, **body: object) -> str:
        """Runs outlive the server, so a call waits for it to come back."""
        began = time.monotonic()
        while True:
            try:
                return str(client.request("POST", f"/api/run/{tool}", body, timeout=DAY)["text"])
            except NoServer:
                if time.monotonic() - began > RESTART_TIMEOUT:
                    raise
                time.sleep(1)

    def finish(summary: str, commit_message: str | None = None, no_change: bool = False) -> str:
        """Say that the task is done, with a short summary for the person who reviews it. Then stop.

        `commit_message` describes all of your work, in the style of the repository's history.
        Set `no_change` if the task needs no change to the repository. If you could not do it, use `ask`.
        """
        _note_question(has_asked=False)
        return call("finish", text=summary, no_change=no_change, commit_message=commit_message or None)

    def ask(question: str) -> str:
        """Ask the person who gave you the task. The answer may take hours, so ask only if you must."""
        answer = call("ask", text=question)
        _note_question(has_asked=True)
        return answer

    def verdict(approve: bool, summary: str, comments: list[Comment] | None = None) -> str:
        """Approve the work, or object to it. Its author gets an objection with its comments."""
        return call(
            "verdict",
            approve=approve,
            summary=summary,
            comments=[each.model_dump() for each in comments or ()],
        )

    def note(text: str) -> str:
        """Leave a note in the card's history, such as a decision or something that you noticed."""
        return call("note", text=text)

    def add_card(prompt: str, title: str | None = None) -> str:
        """Queue a separate task. An agent takes it up after yours, on top of your work."""
        return call("add_card", prompt=prompt, title=title)

    def propose_plan(cards: list[PlannedCard]) -> str:
        """Only if you were asked for a plan: propose all of its cards, in order, for a person to start.

        `check` is a shell command that passes once the card is done. `after` holds the positions in
        this list, counted from 1, of the earlier cards that it builds on.
        """
        return call("propose_plan", cards=[card.model_dump() for card in cards])

    def score() -> str:
        """Run this card's score command on your folder as it is now. It waits until the machine is free."""
        return call("score")

    return (
        [verdict] if "TILLDAWN_REVIEWER" in os.environ else [finish, ask, note, add_card, propose_plan, score]
    )


def _note_question(has_asked: bool) -> None:
    """Tells the runner, which starts no reviewer for work that waits for an answer."""
    if marker := os.environ.get("TILLDAWN_ASKED"):
        Path(marker).touch() if has_asked else Path(marker).unlink(missing_ok=True)

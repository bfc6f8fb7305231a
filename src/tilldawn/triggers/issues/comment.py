"""The text of the one comment that gives a card's state on its issue.

Anyone may read it, so it holds no error, log or path. Only the agent's question is quoted.
"""

from sqlalchemy import Connection

from tilldawn.board.records import Card, Run
from tilldawn.board.review.pull_requests import PullRequest
from tilldawn.board.states import State
from tilldawn.forge.markdown import code_block

MAX_QUESTION = 10_000
_STATES = {
    State.DRAFT: "is a draft, which a maintainer has yet to start",
    State.READY: "is queued",
    State.STARTING: "is being worked on",
    State.RUNNING: "is being worked on",
    State.REVIEW: "is waiting for review",
    State.ASKING: "needs an answer from a maintainer",
    State.TRIPPED: "keeps failing, and is stopped until a maintainer has looked at it",
    State.PAUSED: "is paused",
    State.DONE: "is done",
    State.CANCELLED: "is cancelled",
}


def state_comment(db: Connection, card: Card) -> str:
    parts = [f"tilldawn's card {card.id} for this issue {_STATES[State(card.state)]}."]
    if card.state == State.ASKING:
        if (run := Run.latest(db, card)) and run.question:
            parts.append(code_block(run.question[:MAX_QUESTION]))
        parts.append(
            f"With write access, answer in a new comment here, or with `tilldawn say {card.id} TEXT`."
        )
    elif card.state == State.CANCELLED:
        parts.append("To start a new card, set the label anew.")
    elif card.state == State.DONE and not card.has_work:
        parts.append("It changed nothing.")
    if (request := PullRequest.get(db, card.id)) and request.url:
        parts.append(f"Pull request: {request.url}")
    return "\n\n".join(parts)

"""The text of the one comment that gives a card's state on its issue.

Anyone may read it, so it holds no error, log or path. Only the agent's question is quoted.
"""

from sqlalchemy import Connection

from tilldawn.board.records import Card, Run
from tilldawn.board.review.pull_requests import PullRequest
from tilldawn.board.states import State
from tilldawn.forge.markdown import code_block
from tilldawn.runner.steps.scan_secrets import masked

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


def state_comment(db: Connection, card: Card, secrets: list[str]) -> str:
    request = PullRequest.get(db, card.id)
    parts = [f"tilldawn's card {card.id} for this issue {_STATES[State(card.state)]}."]
    if card.state == State.ASKING:
        if (run := Run.latest(db, card)) and run.question:
            parts.append(code_block(masked(run.question, secrets)[:MAX_QUESTION]))
        elif (
            request and request.sent_last_follow_up(card) and card.follow_ups_sent > card.follow_ups_answered
        ):
            parts.append("Its pull request needs more work, and its automatic rounds are used up.")
        parts.append(
            f"With write access, answer in a new comment here, or with `tilldawn say {card.id} TEXT`."
        )
    elif card.state == State.CANCELLED:
        parts.append("To start a new card, set the label anew.")
    elif card.state == State.DONE and not card.has_work:
        parts.append("It changed nothing.")
    if request and request.url:
        parts.append(f"Pull request: {request.url}")
    return "\n\n".join(parts)

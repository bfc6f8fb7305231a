"""A person takes over a card's session in a terminal, and gives it back."""

from collections.abc import Callable
from pathlib import PurePosixPath

from sqlalchemy import select

from tilldawn.board.cards.commands import request_stop
from tilldawn.board.records import REMOTE, Card, KnownRunner, Run, Session
from tilldawn.board.runs.jobs import folder_job
from tilldawn.board.scheduling import fallback
from tilldawn.board.states import CLOSED, State, move
from tilldawn.core.errors import Conflict
from tilldawn.db.tables.board import brief_cards, cards, runs
from tilldawn.db.tables.journal import events
from tilldawn.journal import Tx
from tilldawn.journal.alerts import Alert, reconcile_alerts
from tilldawn.protocol.jobs import Job, JobKind
from tilldawn.runner.steps.agent import RunAgent

LOCK_TAKEN_WITHIN = 10.0
_ATTACHED = "attached in a terminal"
_FROM_REVIEW = f"{_ATTACHED}, from review"
_ENDED = "; that ended without giving the card back"
_WHYS = [why + end for why in (_ATTACHED, _FROM_REVIEW) for end in ("", _ENDED)]
_TAKEN_OVER = brief_cards.where(cards.c.state == State.PAUSED, cards.c.why.in_(_WHYS))
_AT_REST = (State.PAUSED, State.ASKING, State.REVIEW)
_GO_ON = "A person has worked on this task with you in a terminal. Go on from the folder as it is now."


def attach(tx: Tx, card_id: int, work_folder: str) -> Job | None:
    """Pauses the card. Returns the job that opens its session, or None while its run is still open."""
    card = Card.find(tx.db, tx.principal, card_id)
    tx.principal.require_owner("attach to a card")
    _require_attachable(tx, card, work_folder)
    if card.why in _WHYS:
        card.why = card.why.removesuffix(_ENDED)
        card.save(tx.db)
    was, why = card.state, card.why
    if card.state != State.TRIPPED and card.why not in (_ATTACHED, _FROM_REVIEW):
        request_stop(tx, card, "person")
        move(tx, card, State.PAUSED, _FROM_REVIEW if card.state == State.REVIEW else _ATTACHED)
        card.save(tx.db)
    if card.run:
        return None
    tx.emit("card.attached", card.project, card.id, was=was, why=why)
    session, last = Session.get(tx.db, card.id), Run.latest(tx.db, card, runs.c.working)
    seen = fallback.as_run_by(card, (session.agent if session else last and last.agent) or card.agent)
    step = RunAgent(
        agent=seen.agent,
        model=seen.options.model,
        dir=card.subfolder_of("run"),
        prompt="",
        session=session and session.session,
    )
    return folder_job(tx.db, seen, JobKind.ATTACH, step, tx.settings)


def _require_attachable(tx: Tx, card: Card, work_folder: str) -> None:
    instead = f"`tilldawn say {card.id} TEXT --now`"
    if card.state in CLOSED:
        raise Conflict("wrong_state", f"Card {card.id} is {card.state}, so its session cannot be opened.")
    kind = getattr(tx.settings.agents.get(card.agent), "kind", None)
    if kind == "acp":
        raise Conflict("no_terminal", f"tilldawn knows no terminal program of {card.agent}. Use {instead}.")
    if not card.options.agent or kind == "command":
        raise Conflict("no_session", f"Card {card.id} runs a plain command, which has no session to open.")
    if not (card.worktree and card.runner):
        raise Conflict("no_session", f"Card {card.id} has not started yet, so it has no session to open.")
    runner = KnownRunner.get(tx.db, card.runner)
    if (runner and runner.kind == REMOTE) or PurePosixPath(card.worktree).parent != PurePosixPath(
        work_folder
    ):
        raise Conflict(
            "remote_card",
            f"The session of card {card.id} is on the runner {card.runner}, and cannot be opened from here. "
            f"Steer it with {instead}. Or run `tilldawn pause {card.id}`, work in {card.worktree} on that "
            f"machine, and run `tilldawn resume {card.id}`.",
        )


def detach(tx: Tx, card_id: int, was_opened: bool) -> Card:
    """Its next run commits and checks the work. A card that was tripped or moved meanwhile stays as it is."""
    card = Card.find(tx.db, tx.principal, card_id)
    tx.principal.require_owner("attach to a card")
    if card.state != State.PAUSED or card.why not in _WHYS:
        return card
    card.why = card.why.removesuffix(_ENDED)
    if was_opened:
        card.check_only = card.why == _FROM_REVIEW
        unheard = (card.feedback or "").removesuffix(_GO_ON).strip()
        card.feedback = None if card.check_only else f"{unheard}\n\n{_GO_ON}".strip()
        card.revivals, card.idle_revivals, card.not_before = 0, 0, None
        move(tx, card, State.READY, f"{tx.principal.actor} has worked on it in a terminal")
    else:
        _put_back(tx, card)
    card.save(tx.db)
    return card


def report_lost_terminals(tx: Tx, runner: str, is_open: Callable[[int], bool]) -> None:
    """Alerts if `attach` was killed, or reached no server at its end.

    The card stays paused, since the agent's program may have outlived it and still be changing the folder.
    """
    alerts = []
    for card in Card.fetch(tx.db, _TAKEN_OVER):
        # `attach` takes its lock just after it has paused the card.
        if card.runner == runner and tx.now - card.moved_at >= LOCK_TAKEN_WITHIN and not is_open(card.id):
            move(tx, card, State.PAUSED, str(card.why).removesuffix(_ENDED) + _ENDED)
            card.save(tx.db)
            message = (
                f"Card {card.id} is still paused, though `tilldawn attach` has ended.\nLet its agent go on "
                f"with `tilldawn resume {card.id}`, or open it again with `tilldawn attach {card.id}`."
            )
            alerts.append(Alert("terminal_lost", f"{runner} {card.id}", message, card.project, [card.id]))
    reconcile_alerts(tx, "terminal_lost", alerts, f"{runner} ")


def _put_back(tx: Tx, card: Card) -> None:
    """A session that could not be opened must not answer a question, end a pause or repeat a review."""
    attached = select(events.c.data).where(events.c.card == card.id, events.c.kind == "card.attached")
    before = None if card.run else tx.db.scalar(attached.order_by(events.c.id.desc()).limit(1))
    if before and before["why"] not in (_ATTACHED, _FROM_REVIEW) and before["was"] in _AT_REST:
        move(tx, card, State(before["was"]), before["why"])
    else:
        card.check_only |= card.why == _FROM_REVIEW
        move(tx, card, State.READY)

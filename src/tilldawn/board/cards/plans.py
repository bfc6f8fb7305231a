"""Plans: an agent proposes draft cards for a goal, and a person edits and starts them.

A plan is its planner's card, and has that card's id. The planner's options are those of its drafts.
"""

import shlex
from collections.abc import Iterable, Sequence

from pydantic import Field
from sqlalchemy import Connection, func, select

from tilldawn.board.cards import agent_tools, commands, dependencies, editing
from tilldawn.board.cards.validation import ValidatedCard
from tilldawn.board.records import Card
from tilldawn.board.shifts import spending
from tilldawn.board.states import CLOSED, State
from tilldawn.core.errors import Conflict, Invalid, NotFound
from tilldawn.core.fields import Command, Integer, Model, Name
from tilldawn.core.principal import Principal, digest
from tilldawn.core.text import counted, named
from tilldawn.db.tables.board import cards
from tilldawn.journal import Tx
from tilldawn.options.models import Prompt, RunOptions

MAX_CARDS = 30
MAX_PROPOSED = 200
"""Over all versions of one plan."""


class ProposedCard(Model):
    """A card as a planner proposes it."""

    title: Name
    prompt: Prompt
    check: Command | None = None
    after: list[Integer] = Field(default=[], max_length=MAX_CARDS)
    """Positions of earlier cards in the list, from 1."""


def add(tx: Tx, validated: ValidatedCard) -> Card:
    if not validated.card.repo:
        raise Invalid("needs_repository", "A plan needs a repository for its agent to read.")
    if validated.card.options.run or validated.card.options.keep_going:
        raise Invalid("bad_plan", "A plan is made by an agent, once. Leave out --run and --keep-going.")
    card = editing.add(tx, validated)
    if card is validated.card:
        card.plan = card.id
        card.save(tx.db)
    elif not card.is_planner:
        raise Conflict("key_taken", f"Card {card.id}, which is no plan, has that key. Choose another.")
    return card


def find(db: Connection, principal: Principal, plan_id: int) -> Card:
    card = Card.get(db, plan_id)
    if card is None or not card.is_planner or not principal.sees(card.project):
        raise NotFound("unknown_plan", f"There is no plan {plan_id}. `tilldawn plan ls` lists the plans.")
    return card


def cards_of(db: Connection, plan_ids: Iterable[int]) -> list[Card]:
    query = select(cards).where(cards.c.plan.in_(plan_ids), cards.c.plan != cards.c.id)
    return Card.fetch(db, query.order_by(cards.c.id))


def propose(tx: Tx, proposals: Sequence[ProposedCard]) -> str:
    """Makes these the plan's cards, and returns the reply for the agent.

    A card that is proposed again word for word keeps what a person has done to it.
    """
    planner, run = agent_tools.caller(tx)
    if not planner.is_planner or planner.state in CLOSED:
        raise Conflict("not_planning", "Only an agent that was asked for a plan can propose one.")
    _check_order(proposals)
    earlier = cards_of(tx.db, [planner.id])
    for card in earlier:
        if card.state == State.DRAFT:
            dependencies.relink(tx, card, [])  # the new order may be the reverse of the old
            card.save(tx.db)
    roots = [parent.id for parent in dependencies.parents_of(tx.db, planner)]
    drafts: list[Card] = []
    for position, proposal in enumerate(proposals, 1):
        card = editing.add(tx, ValidatedCard(_draft(planner, proposal), after=[], draft=True))
        if card.id in (each.id for each in drafts):
            raise Invalid("bad_plan", f"Card {position} is the same as an earlier one. Leave it out.")
        if card.state == State.DRAFT:
            dependencies.relink(tx, card, [drafts[number - 1].id for number in proposal.after] or roots)
            card.save(tx.db)
        drafts.append(card)
    if (tx.db.scalar(select(func.count()).where(cards.c.added_by_card == planner.id)) or 0) > MAX_PROPOSED:
        raise Conflict("too_many_cards", f"A plan's versions can have at most {MAX_PROPOSED} cards in all.")
    for card in earlier:
        if card.state == State.DRAFT and card.id not in (each.id for each in drafts):
            _drop(tx, card)
    tx.emit("plan.proposed", planner.project, planner.id, run=run.id, cards=[card.id for card in drafts])
    cancelled = [card.id for card in drafts if card.state == State.CANCELLED]
    note = f" A person has cancelled {named(cancelled)}, which stays so." if cancelled else ""
    return (
        f"Recorded as {named([card.id for card in drafts])}.{note} Call `finish` with a summary of the plan."
    )


def start(tx: Tx, plan_id: int) -> Card:
    """Makes the drafts ready. One that waits for a cancelled card waits for that card's parents instead."""
    planner = find(tx.db, tx.principal, plan_id)
    if planner.run or planner.state == State.READY:
        hint = f"`tilldawn wait {plan_id}` waits for it."
        raise Conflict("still_planning", f"The agent has not finished plan {plan_id}. {hint}")
    members = cards_of(tx.db, [plan_id])
    if all(card.state == State.CANCELLED for card in members):
        raise Conflict("empty_plan", f"Plan {plan_id} has no cards to start.")
    drafts = [card for card in members if card.state == State.DRAFT]
    for card in drafts:
        dependencies.relink(tx, card, _open_parents(tx.db, card))
        spending.release_if_shift_is_over(tx, card)
        card.save(tx.db)
        commands.resume(tx, card.id)
    if planner.state in CLOSED:
        return planner
    return commands.done(tx, plan_id, f"started by {tx.principal.actor}, with {counted(len(drafts), 'card')}")


def _check_order(proposals: Sequence[ProposedCard]) -> None:
    for position, proposal in enumerate(proposals, 1):
        if wrong := [number for number in proposal.after if not 1 <= number < position]:
            hint = "`after` holds positions of earlier cards in the list, counted from 1."
            raise Invalid("bad_plan", f"Card {position} cannot wait for {wrong[0]}: {hint}")


def _draft(planner: Card, proposal: ProposedCard) -> Card:
    text = "\0".join((proposal.title, proposal.prompt, proposal.check or ""))
    card = agent_tools.child_of(
        planner, f"plan {planner.id} {digest(text)[:16]}", proposal.title, proposal.prompt
    )
    card.plan, card.stored_options = planner.id, planner.stored_options
    if (proposed := (proposal.check or "").strip()) and proposed != planner.options.check:
        check = _both(planner.options.check, proposed) if planner.options.check else proposed
        card.stored_options = planner.stored_options | {"check": check}
        RunOptions.from_input(card.stored_options)
        card.untrusted_commands = [*planner.untrusted_commands, check]
    return card


def _both(own: str, proposed: str) -> str:
    """An agent may add to the user's check, and never replace it: `|| true` must not reach it."""

    def grouped(command: str) -> str:
        if not set(command) & set(";&|#\n()"):
            return command
        return f"sh -c {shlex.quote(command)}"

    return f"{grouped(own)} && {grouped(proposed)}"


def _drop(tx: Tx, card: Card) -> None:
    """Without its key, the same card can be proposed again later."""
    card.plan = card.key = None
    card.save(tx.db)
    commands.cancel(tx, card.id)


def _open_parents(db: Connection, card: Card) -> set[int]:
    found, seen, waiting = set(), set(), dependencies.parents_of(db, card)
    while waiting:
        if (parent := waiting.pop()).id in seen:
            continue
        seen.add(parent.id)
        if parent.state == State.CANCELLED and parent.added_by_card == card.plan:
            waiting += dependencies.parents_of(db, parent)
        else:
            found.add(parent.id)
    return found

"""Adding and editing cards."""

from collections.abc import Iterable, Mapping

from sqlalchemy import select

from tilldawn.board.cards import dependencies, earlier_prompts
from tilldawn.board.cards.validation import ValidatedCard, ValidatedEdit, title_of
from tilldawn.board.records import Card, Run, Session
from tilldawn.board.review import hand_in, merges, pull_requests
from tilldawn.board.shifts import spending
from tilldawn.board.states import State, move, require
from tilldawn.core.errors import Conflict
from tilldawn.db.tables.board import attachments, cards
from tilldawn.db.transaction import Mode
from tilldawn.journal import Tx
from tilldawn.options.declaration import OPTIONS

_EDITABLE_WHILE_LIVE = {"title", "priority"}
"""A live run does not depend on these fields."""


def mode_for(new: Iterable[ValidatedCard]) -> Mode:
    """Cards without keys and parents depend on no other card, so they need not wait for other writes."""
    return Mode.WRITE if any(each.card.key or each.after for each in new) else Mode.APPEND


def add(tx: Tx, prepared: ValidatedCard) -> Card:
    """A key that the project has seen before returns that first card."""
    card = prepared.card
    if card.key:
        same_key = select(cards).where(cards.c.project == card.project, cards.c.key == card.key)
        for first in Card.fetch(tx.db, same_key):
            return first
    dependencies.require_known(tx, prepared.after)
    card.state = State.DRAFT if prepared.draft else State.READY
    card.created_at, card.created_by, card.moved_at = tx.now, tx.principal.actor, tx.now
    if not card.added_by_card:  # one that an agent adds shares its author's budget
        spending.release_if_shift_is_over(tx, card)
    card.has_parents, card.has_attachments = bool(prepared.after), bool(prepared.attachments)
    card.save(tx.db)
    if card.repo:
        card.name_branch()
        card.save(tx.db)
    dependencies.link(tx, card, prepared.after)
    attach(tx, card, prepared.attachments)
    tx.emit("card.added", card.project, card.id, title=card.title, state=card.state)
    return card


def attach(tx: Tx, card: Card, files: Mapping[str, str]) -> None:
    """Gives the card's runs files to read, under names that are new to it. The caller saves the card."""
    if files:
        tx.db.execute(
            attachments.insert(), [{"card": card.id, "name": n, "text": t} for n, t in files.items()]
        )
        card.has_attachments = True


def edit(tx: Tx, validated: ValidatedEdit) -> Card:
    seen, edit, options = validated.seen, validated.asked, validated.options
    card = Card.find(tx.db, tx.principal, seen.id)
    require(card, "edit")
    if card.stored_options != seen.stored_options or (validated.moved and card.starts != seen.starts):
        raise Conflict("edited_meanwhile", f"Card {card.id} was edited meanwhile. Try again.")
    stored = options.model_dump(exclude_defaults=True)
    to_run = {
        name
        for name in stored.keys() | card.stored_options.keys()
        if stored.get(name) != card.stored_options.get(name)
    }
    plain = edit.model_dump(include={"prompt", *_EDITABLE_WHILE_LIVE}, exclude_unset=True)
    changed = to_run | {name for name, value in plain.items() if value != getattr(card, name)}
    changed |= edit.model_fields_set & {"after", "repo", "base"}
    if card.run and changed - _EDITABLE_WHILE_LIVE:
        raise Conflict("card_is_live", f"Card {card.id} has a live run. Pause it, edit it, then resume it.")

    if validated.moved:
        validated.moved.apply(tx, card)
        card.edited = True
    if changed - _EDITABLE_WHILE_LIVE:
        merges.after_edit(tx, card, has_moved=validated.moved is not None)
    if "after" in changed:
        dependencies.relink(tx, card, edit.after)
    if "prompt" in changed:
        earlier_prompts.keep(tx.db, card)
        if card.title == title_of(card.prompt):
            plain.setdefault("title", title_of(edit.prompt))
    if to_run or "prompt" in changed:
        is_first_edit = card.check_only or not card.edited
        card.check_only = (
            is_first_edit and changed - _EDITABLE_WHILE_LIVE == {"check"} and _only_check_failed(tx, card)
        )
        card.edited = True
        if card.check_only and card.state == State.ASKING:
            card.revivals = card.idle_revivals = 0
            move(tx, card, State.READY, "its check was edited")
        # A card never leaves the sandbox: its folder may hold code that an agent wrote.
        card.confined = card.confined or validated.confined
    if any(name == "prompt" or OPTIONS[name].starts_new_session for name in changed):
        Session(card=card.id, session="").delete(tx.db)
    card.default_commands = [name for name in card.default_commands if name not in to_run]
    vars(card).update(plain, stored_options=stored)
    if "auto_merge" in changed:
        hand_in.offer_auto_merge(tx, card)
    card.save(tx.db)
    if changed:
        tx.emit("card.edited", card.project, card.id, fields=sorted(changed))
    if "pr" in changed:
        pull_requests.queue_push(tx, card)
    return card


def _only_check_failed(tx: Tx, card: Card) -> bool:
    """Whether the agent had ended its last run by itself, and the check then failed."""
    last = Run.latest(tx.db, card)
    return bool(last and last.passed is False and not (last.question or last.stop) and card.has_work)

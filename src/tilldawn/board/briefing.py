"""What a runner, and through it the agent, is told about a run."""

from sqlalchemy import select

from tilldawn.board import budgets, scores
from tilldawn.board.dependencies import parents_of
from tilldawn.board.records import Card, Run
from tilldawn.board.shifts import current_shift
from tilldawn.config import Settings
from tilldawn.db.tables.board import attachments, follow_ups
from tilldawn.journal import Tx
from tilldawn.messages import Allowance, Order, Source, Usage
from tilldawn.options import Recipe
from tilldawn.scope import digest, run_token


def order_for(tx: Tx, card: Card, run: Run, settings: Settings) -> Order:
    """Gives the run a new token, so it is for a run that no runner holds yet."""
    recipe = card.options
    parents = parents_of(tx.db, card)
    said = _follow_ups(tx, card, run)
    news = [text for text in (card.feedback, scores.standing(tx.db, card) if recipe.score else None) if text]
    token, reservation = None, budgets.Reservation.get(tx.db, run.id) if recipe.agent else None
    if recipe.agent:
        token = run_token(run.id)
        run.token_digest = digest(token)
        run.save(tx.db)
    is_known = recipe.agent and getattr(settings.agents.get(recipe.agent), "kind", None) != "command"
    rules = [_rules(card, recipe)] if is_known else []
    return Order(
        run=run.id,
        card=card.id,
        project=card.project,
        title=card.title,
        folder=card.folder,
        recipe=recipe,
        confined=card.confined,
        may_run_free=not card.runs_confined(settings),
        source=source_of(card, parents),
        prompt="\n\n".join([card.prompt, *map(_legacy, parents), *said, *news, *rules]),
        follow_up="\n\n".join([*said[card.heard :], *news]) or "You were interrupted. Go on with the task.",
        earlier_work=_earlier_work(card),
        check_only=card.check_only and card.said == card.heard,
        conversation=card.conversation,
        counted=Usage(tokens=card.conversation_tokens, cost_usd=card.conversation_cost),
        has_work=card.has_work,
        attachments=_attachments(tx, card),
        token=token,
        score_base=bool(recipe.score) and not scores.history(tx.db, card),
        allowance=reservation.allowance if reservation else Allowance(),
        deadline=shift.deadline if recipe.keep_going and (shift := current_shift(tx.db)) else None,
    )


def source_of(card: Card, parents: list[Card]) -> Source | None:
    if not (card.repo and card.base_commit and card.branch):
        return None
    heads = [parent.head for parent in parents if parent.head and parent.repo == card.repo]
    merges = [*heads, *([card.absorb] if card.absorb else [])]
    fetch = card.base if card.options.pr else None
    return Source(
        repo=card.repo, base_commit=card.base_commit, branch=card.branch, fetch=fetch, merges=merges
    )


def _earlier_work(card: Card) -> str:
    if not (card.has_work or card.summary):
        return ""
    told = "An earlier session has worked on this task and cannot be continued. Its work is in this folder."
    return f"{told}\nIts last summary: {card.summary}" if card.summary else told


def _legacy(parent: Card) -> str:
    return f"This builds on card {parent.id}, {parent.title!r}. Its summary:\n{parent.summary or '(none)'}"


def _follow_ups(tx: Tx, card: Card, run: Run) -> list[str]:
    if not run.said:
        return []
    query = select(follow_ups.c.text).where(follow_ups.c.card == card.id, follow_ups.c.number <= run.said)
    return [f"Follow-up:\n{text}" for text in tx.db.scalars(query.order_by(follow_ups.c.number))]


def _attachments(tx: Tx, card: Card) -> dict[str, str]:
    if not card.has_attachments:
        return {}
    query = select(attachments.c.name, attachments.c.text).where(attachments.c.card == card.id)
    return {row.name: row.text for row in tx.db.execute(query)}


def _rules(card: Card, recipe: Recipe) -> str:
    rules = ["You work unattended, so decide for yourself where you reasonably can."]
    if card.repo:
        rules.append(
            "Leave your changes in this folder. They are committed for you; do not commit or switch branches."
        )
    if recipe.check:
        rules.append(f"When you stop, this check must pass: {recipe.check}")
    if recipe.score:
        better = "lower" if recipe.lower_is_better else "higher"
        rules.append(
            f"Your work is scored, and {better} is better. "
            f"Measure only with the tool `score`, which runs: {recipe.score}"
        )
    if recipe.protect:
        rules.append(f"Work that changes any of these paths is not scored: {', '.join(recipe.protect)}")
    rules.append("When you are done, call the tool `finish` with a short summary.")
    if card.repo:
        rules.append("If the task turns out to need no change, give `finish` the argument `no_change: true`.")
    rules.append("If you cannot do the task, or cannot go on without a person, call the tool `ask` and stop.")
    return "\n".join(["Notes from tilldawn:", *(f"- {rule}" for rule in rules)])

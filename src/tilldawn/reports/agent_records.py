"""Each agent's record: what became of the cards that it brought to review, and what a merged one cost."""

from collections import Counter, defaultdict

from sqlalchemy import Connection, func, select

from tilldawn.board.states import State
from tilldawn.core.fields import Model
from tilldawn.core.principal import Principal
from tilldawn.db.tables.board import cards, runs
from tilldawn.db.tables.review import pull_requests, reviews


class AgentRecord(Model):
    """For one agent and model. Its three shares add up to 1."""

    agent: str
    model: str | None
    cards: int
    """Those that were merged, or cancelled after their work was finished."""
    merged_as_is: float
    sent_back: float
    """Merged after at least one follow-up."""
    dropped: float
    cost_per_merge_usd: float | None
    """What all of those cards cost, for each one that was merged. Null if none was, or no cost is known."""


class AgentRecords(Model):
    """The most used first."""

    items: list[AgentRecord]


def agent_records(db: Connection, principal: Principal) -> AgentRecords:
    """A card counts for the agent whose run last finished it."""
    finisher = func.max(runs.c.id).filter(runs.c.outcome == "finished", runs.c.agent_started_at.is_not(None))
    totals = select(runs.c.card, finisher.label("run"), func.sum(runs.c.cost_usd).label("cost"))
    per_card = totals.group_by(runs.c.card).subquery()
    is_merged = reviews.c.landed.is_not(None) | (pull_requests.c.state == "merged")
    query = (
        select(runs.c.agent, runs.c.model, is_merged, reviews.c.sent_back, per_card.c.cost)
        .select_from(
            cards.join(per_card, per_card.c.card == cards.c.id).join(runs, runs.c.id == per_card.c.run)
        )
        .outerjoin(reviews, reviews.c.card == cards.c.id)
        .outerjoin(pull_requests, pull_requests.c.card == cards.c.id)
        .where(is_merged | (cards.c.state == State.CANCELLED), cards.c.head.is_not(None), cards.c.has_work)
        .where(principal.filter(cards.c.project), ~runs.c.agent.startswith("("))
    )
    counts: defaultdict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
    costs: defaultdict[tuple[str, str | None], list[float]] = defaultdict(list)
    for agent, model, merged, sent_back, cost in db.execute(query):
        counts[agent, model]["dropped" if not merged else "sent_back" if sent_back else "merged_as_is"] += 1
        costs[agent, model] += [] if cost is None else [cost]
    items = []
    for (agent, model), count in sorted(counts.items(), key=lambda item: -item[1].total()):
        merges, spent = count.total() - count["dropped"], costs[agent, model]
        shares = {name: count[name] / count.total() for name in ("merged_as_is", "sent_back", "dropped")}
        cost = sum(spent) / merges if merges and spent else None
        items.append(
            AgentRecord(agent=agent, model=model, cards=count.total(), cost_per_merge_usd=cost, **shares)
        )
    return AgentRecords(items=items)

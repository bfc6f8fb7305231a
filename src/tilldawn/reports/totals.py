"""Sums over a period's runs. The database does the adding: there may be a hundred thousand."""

from collections import Counter
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, case, exists, func, or_, select

from tilldawn.board.records import COMMAND, SANDBOXED_COMMAND
from tilldawn.core.principal import Principal
from tilldawn.db.tables.board import cards, runs, spending
from tilldawn.protocol.messages import Outcome
from tilldawn.reports.period import Period, Span
from tilldawn.reports.views import FailureCause, Work

MAX_CAUSES = 20

KEEPS_GOING = cards.c.stored_options["keep_going"].as_boolean()
_HAS_ASKED = and_(runs.c.outcome == Outcome.UNFINISHED, runs.c.question.is_not(None))
# Neither finishing nor asking ends a keep-going card's work, so only a change shows that its run was of use.
_IS_CONCLUSIVE = and_(
    or_(runs.c.outcome == Outcome.FINISHED, _HAS_ASKED),
    runs.c.card.not_in(select(cards.c.id).where(KEEPS_GOING)),
)
_later = runs.alias("later")
# Its check failed just as it did in a later run, which the breaker counted.
_CHECK_KEPT_FAILING = and_(
    runs.c.cause.is_not(None),
    exists().where(_later.c.card == runs.c.card, _later.c.cause == runs.c.cause, _later.c.failure),
)
_IS_PRODUCTIVE = and_(~runs.c.failure, or_(runs.c.changed, _IS_CONCLUSIVE), ~_CHECK_KEPT_FAILING)
_MAY_HAVE_SPENT = and_(
    runs.c.agent_started_at.is_not(None), runs.c.agent.not_in([COMMAND, SANDBOXED_COMMAND])
)


def work(db: Connection, principal: Principal, period: Period) -> Work:
    share, ended_in_period = period.share_of_run, runs.c.ended_at <= period.until
    query = select(
        runs.c.outcome,
        func.count().filter(runs.c.started_at >= period.since).label("starts"),
        func.count().filter(ended_in_period).label("endings"),
        func.count().filter(runs.c.failure, ended_in_period).label("failures"),
        func.sum(runs.c.seconds * share).label("seconds"),
        func.sum(case((_IS_PRODUCTIVE, runs.c.seconds * share), else_=0.0)).label("productive"),
        func.count().filter(runs.c.tokens.is_(None), _MAY_HAVE_SPENT).label("without_tokens"),
        func.count().filter(runs.c.cost_usd.is_(None), _MAY_HAVE_SPENT).label("without_cost"),
    )
    rows = db.execute(query.where(*runs_in(principal, period)).group_by(runs.c.outcome)).all()
    ended = [row for row in rows if row.outcome]
    tokens, cost, estimated = _spent(db, principal, period)
    return Work(
        starts=sum(row.starts for row in rows),
        failures=sum(row.failures for row in rows),
        outcomes=dict((+Counter({row.outcome: row.endings for row in ended})).most_common()),
        productive_seconds=round(sum(row.productive for row in ended), 3),
        wasted_seconds=round(sum(row.seconds - row.productive for row in ended), 3),
        undecided_seconds=round(sum(row.seconds for row in rows if not row.outcome), 3),
        tokens=None if tokens is None else round(tokens),
        cost_usd=None if cost is None else round(cost, 8),
        estimated_usd=round(estimated or 0, 8),
        runs_without_tokens=sum(row.without_tokens for row in rows),
        runs_without_cost=sum(row.without_cost for row in rows),
    )


def _spent(
    db: Connection, principal: Principal, period: Period
) -> tuple[float | None, float | None, float | None]:
    """Tokens, dollars, and the estimated part of those. A shift has all that its budget was charged."""
    tokens, usd = runs.c.tokens * period.share_of_run, runs.c.cost_usd * period.share_of_run
    query = select().select_from(runs).where(*runs_in(principal, period))
    if period.shift:
        tokens, usd = spending.c.tokens * 1.0, case((runs.c.cost_usd.is_not(None), spending.c.usd))
        query = select().join_from(spending, runs)
        query = query.where(spending.c.shift == period.shift.id, principal.filter(runs.c.project))
    sums = func.sum(tokens), func.sum(usd), func.sum(usd).filter(runs.c.is_estimate)
    found = db.execute(query.add_columns(*sums)).one()
    return found[0], found[1], found[2]


def failure_causes(db: Connection, principal: Principal, period: Period) -> list[FailureCause]:
    """The most frequent first."""
    query = select(runs.c.project, runs.c.cause, runs.c.card, runs.c.seconds * period.share_of_run, runs.c.id)
    query = query.where(runs.c.failure, runs.c.ended_at <= period.until, *runs_in(principal, period))
    grouped: dict[tuple[str, str], list[Any]] = {}
    for project, cause, *run in db.execute(query).all():
        grouped.setdefault((project, cause), []).append(run)
    found = []
    for (project, _), group in sorted(grouped.items(), key=lambda item: -len(item[1]))[:MAX_CAUSES]:
        card_ids, seconds, run_ids = zip(*group, strict=True)
        found.append(
            FailureCause(
                project=project,
                error=db.scalar(select(runs.c.error).where(runs.c.id == max(run_ids))) or "",
                failures=len(group),
                seconds=round(sum(seconds), 3),
                cards=sorted(set(card_ids)),
            )
        )
    return found


def run_spans(db: Connection, principal: Principal, period: Period) -> tuple[set[int], list[Span]]:
    """The cards that had a run in the period, and the start and end of each run."""
    query = select(runs.c.card, runs.c.started_at, period.run_end).where(*runs_in(principal, period))
    rows = db.execute(query).all()
    return {card for card, _, _ in rows}, [(start, end) for _, start, end in rows]


def runs_in(principal: Principal, period: Period) -> tuple[ColumnElement[bool], ...]:
    return period.has_run, principal.filter(runs.c.project)

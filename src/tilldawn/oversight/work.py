"""Sums over a period's runs. The database does the adding: there may be a hundred thousand."""

from collections import Counter
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, case, func, or_, select

from tilldawn.board.records import COMMAND, CONFINED_COMMAND
from tilldawn.db.tables.board import cards, runs
from tilldawn.messages import Outcome
from tilldawn.oversight.period import Period
from tilldawn.oversight.views import FailureCause, Work
from tilldawn.scope import Scope

MOST_CAUSES = 20

KEEPS_GOING = cards.c.recipe["keep_going"].as_boolean()
_HAS_ASKED = and_(runs.c.outcome == Outcome.UNFINISHED, runs.c.question.is_not(None))
# Neither finishing nor asking ends a keep-going card's work, so only a change shows that its run was of use.
_IS_CONCLUSIVE = and_(
    or_(runs.c.outcome == Outcome.FINISHED, _HAS_ASKED),
    runs.c.card.not_in(select(cards.c.id).where(KEEPS_GOING)),
)
_IS_PRODUCTIVE = and_(~runs.c.failure, or_(runs.c.changed, _IS_CONCLUSIVE))
_MAY_HAVE_SPENT = and_(runs.c.agent_started_at.is_not(None), runs.c.agent.not_in([COMMAND, CONFINED_COMMAND]))


def work(db: Connection, scope: Scope, period: Period) -> Work:
    share, ended_in_it = period.share_of_run, runs.c.ended_at <= period.until
    query = select(
        runs.c.outcome,
        func.count().filter(runs.c.started_at >= period.since).label("starts"),
        func.count().filter(ended_in_it).label("endings"),
        func.count().filter(runs.c.failure, ended_in_it).label("failures"),
        func.sum(runs.c.seconds * share).label("seconds"),
        func.sum(case((_IS_PRODUCTIVE, runs.c.seconds * share), else_=0.0)).label("productive"),
        func.sum(runs.c.tokens * share).label("tokens"),
        func.sum(runs.c.cost_usd * share).label("cost"),
        func.count().filter(runs.c.tokens.is_(None), _MAY_HAVE_SPENT).label("without_tokens"),
        func.count().filter(runs.c.cost_usd.is_(None), _MAY_HAVE_SPENT).label("without_cost"),
    )
    rows = db.execute(query.where(*runs_in(scope, period)).group_by(runs.c.outcome)).all()
    ended = [row for row in rows if row.outcome]
    tokens = [row.tokens for row in rows if row.tokens is not None]
    costs = [row.cost for row in rows if row.cost is not None]
    return Work(
        starts=sum(row.starts for row in rows),
        failures=sum(row.failures for row in rows),
        outcomes=dict((+Counter({row.outcome: row.endings for row in ended})).most_common()),
        productive_seconds=round(sum(row.productive for row in ended), 3),
        wasted_seconds=round(sum(row.seconds - row.productive for row in ended), 3),
        undecided_seconds=round(sum(row.seconds for row in rows if not row.outcome), 3),
        tokens=round(sum(tokens)) if tokens else None,
        cost_usd=round(sum(costs), 8) if costs else None,
        runs_without_tokens=sum(row.without_tokens for row in rows),
        runs_without_cost=sum(row.without_cost for row in rows),
    )


def failure_causes(db: Connection, scope: Scope, period: Period) -> list[FailureCause]:
    """The most frequent first."""
    query = select(runs.c.project, runs.c.cause, runs.c.card, runs.c.seconds * period.share_of_run, runs.c.id)
    query = query.where(runs.c.failure, runs.c.ended_at <= period.until, *runs_in(scope, period))
    grouped: dict[tuple[str, str], list[Any]] = {}
    for project, cause, *run in db.execute(query).all():
        grouped.setdefault((project, cause), []).append(run)
    found = []
    for (project, _), group in sorted(grouped.items(), key=lambda item: -len(item[1]))[:MOST_CAUSES]:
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


def runs_in(scope: Scope, period: Period) -> tuple[ColumnElement[bool], ...]:
    return period.has_run, scope.filter(runs.c.project)

"""The report: what needs the user, what got done, and what it all took."""

from collections import defaultdict

from sqlalchemy import ColumnElement, Connection, func, or_, select

from tilldawn.board.cards import scores
from tilldawn.board.cards.views import card_views
from tilldawn.board.records import Card
from tilldawn.board.review import evidence, findings
from tilldawn.board.review.chains import Chains
from tilldawn.board.review.records import Review
from tilldawn.board.scheduling import fallback
from tilldawn.board.shifts.spending import latest_shift
from tilldawn.board.states import DELIVERED, LIVE, State
from tilldawn.config import Settings
from tilldawn.core.clock import DAY
from tilldawn.core.principal import Principal
from tilldawn.db.tables import board as tables
from tilldawn.db.tables.alerts import alerts
from tilldawn.db.tables.board import brief_cards, cards, runs
from tilldawn.db.tables.journal import events
from tilldawn.git.process import Git
from tilldawn.journal import Journal
from tilldawn.monitoring.uptime import UptimeMonitor
from tilldawn.reports.diffs import with_diffs
from tilldawn.reports.period import Period, gaps, held_spans
from tilldawn.reports.totals import failure_causes, run_spans, work
from tilldawn.reports.views import (
    CardLine,
    CardLines,
    Concern,
    Leaderboard,
    Report,
    ResetsBy,
    ReviewGroups,
    Standing,
    alert_views,
)

MAX_LINES = 100


class Reporter:
    """Makes the report of a period, with only what the principal may see."""

    def __init__(self, journal: Journal, git: Git, settings: Settings, uptime: UptimeMonitor) -> None:
        self._journal, self._git, self._settings, self._uptime = journal, git, settings, uptime

    async def usual_period(self) -> Period:
        """The open or latest shift, unless its events are past their retention; else the last day."""
        shift, now = await self._journal.read(latest_shift), self._journal.clock.now()
        horizon = now - self._settings.oversight.event_retention
        if shift and (shift.ended_at is None or shift.started_at >= horizon):
            return Period.of(shift, now)
        return Period.last(DAY, now)

    async def report(self, principal: Principal, period: Period) -> Report:
        await self._uptime.record_sleep()
        report = await self._journal.read(
            lambda db: _ReportBuilder(db, principal, period, self._settings).report()
        )
        lines = await with_diffs(self._git, report.done.first)
        return report.model_copy(update={"done": CardLines(total=report.done.total, first=lines)})


class _ReportBuilder:
    """Builds a report within one read transaction."""

    def __init__(self, db: Connection, principal: Principal, period: Period, settings: Settings) -> None:
        self._db, self._principal, self._period, self._settings = db, principal, period, settings

    def report(self) -> Report:
        db, principal, period = self._db, self._principal, self._period
        with_runs, spans = run_spans(db, principal, period)
        held, downtime, resets = held_spans(db, period), gaps(db, period), self._resets()
        away = [(gap.since, gap.until) for gap in downtime]
        accounted_for = period.covered([*spans, *held, *away])
        had_run = cards.c.id.in_(select(runs.c.card).where(period.has_run))
        touched = or_(cards.c.moved_at.between(period.since, period.until), had_run)
        was_open = alerts.c.raised_at <= period.until, alerts.c.resolved_at >= period.since
        later = select(func.count()).where(runs.c.started_at > period.until, principal.filter(runs.c.project))
        return Report(
            **dict(work(db, principal, period)),
            shift=period.shift.id if period.shift else None,
            deadline=period.shift.deadline if period.shift else None,
            since=period.since,
            until=period.until,
            is_final=bool(period.shift and period.shift.ended_at),
            alerts=alert_views(db, principal, MAX_LINES, alerts.c.resolved_at.is_(None)),
            past_alerts=alert_views(db, principal, MAX_LINES, *was_open),
            needs_you=self._lines(cards.c.state.in_([State.TRIPPED, State.ASKING])),
            done=self._lines(cards.c.state.in_(DELIVERED), touched | (cards.c.state == State.REVIEW)),
            to_review=self._ids(cards.c.state == State.REVIEW),
            triage=self._triage(),
            not_done=self._lines(cards.c.state.in_([State.READY, State.PAUSED, *LIVE])),
            cards=sorted(with_runs),
            starts_since=db.scalar(later) or 0,
            held_seconds=round(period.covered(held), 3),
            idle_seconds=round(max(0, period.until - period.since - accounted_for), 3),
            gap_seconds=round(period.covered(away), 3),
            gaps=downtime[-MAX_LINES:],
            trips=db.scalar(select(func.count()).where(*self._events("card.tripped"))) or 0,
            resets=sum(by.resets for by in resets),
            resets_by=resets,
            causes=failure_causes(db, principal, period),
            leaderboards=self._leaderboards(),
        )

    def _events(self, kind: str) -> tuple[ColumnElement[bool], ...]:
        in_period = events.c.at.between(self._period.since, self._period.until)
        return events.c.kind == kind, in_period, self._principal.filter(events.c.project)

    def _ids(self, *where: ColumnElement[bool]) -> list[int]:
        # Descending order puts `review` before `done`.
        query = select(cards.c.id).where(self._principal.filter(cards.c.project), *where)
        return list(self._db.scalars(query.order_by(cards.c.state.desc(), cards.c.id)))

    def _lines(self, *where: ColumnElement[bool]) -> CardLines:
        ids = self._ids(*where)
        query = brief_cards.where(cards.c.id.in_(ids[:MAX_LINES]))
        found = Card.fetch(self._db, query.order_by(cards.c.state.desc(), cards.c.id))
        reviews, copied = Review.of_all(self._db, found), set(CardLine.model_fields)
        agents = fallback.agents_of(self._db, found)
        lines = [
            CardLine(
                card=card.id,
                worked_on_by=agents.get(card.id, []),
                change=self._change(card, reviews[card.id]),
                **view.model_dump(include=copied),
            )
            for card, view in zip(
                found, card_views(self._db, self._period.now, self._settings, found), strict=True
            )
        ]
        return CardLines(total=len(ids), first=lines)

    def _change(self, card: Card, review: Review) -> tuple[str, str] | None:
        if not (card.head and card.base_commit and card.state in DELIVERED):
            return None
        commit = evidence.offered(self._db, card, review)[0]
        found = findings.load(self._db, card, commit)
        return (found and found.examined and found.examined.since) or card.base_commit, commit

    def _triage(self) -> ReviewGroups:
        query = brief_cards.where(cards.c.state == State.REVIEW, self._principal.filter(cards.c.project))
        found = Card.fetch(self._db, query.order_by(cards.c.id))
        reviews, groups = Review.of_all(self._db, found), ReviewGroups(ready=[], look=[], unchecked=[])
        chains = Chains(self._db)
        for card in found:
            known = chains.evidence_of(card, reviews[card.id])
            if known and known.concerns:
                groups.look.append(Concern(card=card.id, title=card.title, why=" ".join(known.concerns)))
            else:
                (groups.ready if known and known.triage == "ready" else groups.unchecked).append(card.id)
        return groups

    def _resets(self) -> list[ResetsBy]:
        query = select(events.c.actor, events.c.card, events.c.data["forced"].as_boolean())
        by_actor = defaultdict(list)
        for actor, card, forced in self._db.execute(query.where(*self._events("card.reset"))).all():
            by_actor[actor].append((card, forced))
        return [
            ResetsBy(
                actor=actor,
                resets=len(made),
                forced=sum(forced for _, forced in made),
                cards=sorted({card for card, _ in made}),
            )
            for actor, made in sorted(by_actor.items())
        ]

    def _leaderboards(self) -> list[Leaderboard]:
        """Ranks the cards that were scored in the period, each by its whole history."""
        scored = select(tables.scores.c.card).where(
            tables.scores.c.at.between(self._period.since, self._period.until)
        )
        query = brief_cards.where(cards.c.id.in_(scored), self._principal.filter(cards.c.project))
        found = Card.fetch(self._db, query.order_by(cards.c.id.desc()).limit(MAX_LINES))
        histories, by_command = scores.histories(self._db, found), defaultdict(list)
        for card in reversed(found):
            if histories[card.id]:
                key = card.project, card.options.score, card.options.lower_is_better
                by_command[key].append(_standing(card, histories[card.id]))
        return [
            Leaderboard(
                project=project,
                command=command,
                lower_is_better=lower,
                standings=sorted(each, key=lambda s: (s.best is None, (s.best or 0) * (1 if lower else -1))),
            )
            for (project, command, lower), each in by_command.items()
        ]


def _standing(card: Card, history: list[scores.Scored]) -> Standing:
    own = [scored for scored in history if scored.run is not None]
    best = scores.best(card, own)
    return Standing(
        card=card.id,
        title=card.title,
        base=next((scored.value for scored in history if scored.run is None), None),
        best=best.value if best else None,
        commit=best.commit if best else None,
        latest=own[-1].value if own else None,
        scored=len(own),
        unknown=sum(scored.value is None for scored in own),
    )

"""The worker that polls each issue trigger's repository."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from sqlalchemy import Connection

from tilldawn.background.loops import Wake
from tilldawn.background.worker import Worker
from tilldawn.board.cards.validation import CardValidator
from tilldawn.core.errors import Unavailable, UserError
from tilldawn.core.text import tail
from tilldawn.forge.forges import Forges
from tilldawn.forge.interface import Forge, ForgeError, Issue, RateLimited
from tilldawn.git.process import GitError
from tilldawn.journal import Journal, Tx
from tilldawn.runner.machine import Machine
from tilldawn.triggers.issues import rules
from tilldawn.triggers.issues.follower import IssueFollower
from tilldawn.triggers.issues.records import IssueTrigger, TrackedIssue
from tilldawn.triggers.issues.rules import IssueDecision
from tilldawn.triggers.trigger import TriggerState

MAX_PROBLEMS = 5
"""Cards that cannot be made in one poll. The rest would most likely fail in the same way."""
_AGAIN = "Set the label again."


class IssuePoller(Worker[IssueTrigger]):
    """Makes cards of newly labelled issues, and then follows the issues that have one."""

    expected_errors = (ForgeError, GitError)

    def __init__(
        self,
        journal: Journal,
        validator: CardValidator,
        forges: Forges,
        machine: Machine,
        server: str,
        wake: Wake,
    ) -> None:
        super().__init__(journal, server, wake)
        self._validator, self._forges, self._machine = validator, forges, machine

    def next_due(self, db: Connection) -> float | None:
        return rules.next_due(db)

    def claim(self, tx: Tx) -> list[IssueTrigger]:
        return rules.claim(tx, self.server)

    def fail(self, tx: Tx, row: IssueTrigger, problem: str) -> None:
        rules.fail(tx, row, problem)

    async def work(self, row: IssueTrigger) -> None:
        try:
            problem = await self._poll(row, self._forges.at(row.address))
        except RateLimited as limit:
            await self.journal.write(partial(rules.fail, claimed=row, problem=str(limit), until=limit.until))
        else:
            await self.journal.write(lambda tx: rules.finish_poll(tx, row, problem))

    async def _poll(self, trigger: IssueTrigger, forge: Forge) -> str | None:
        """Returns the first problem with a single issue."""
        current = partial(TrackedIssue.current, trigger=trigger)
        listed = {issue.number: issue for issue in await forge.open_issues(trigger.label)}
        await self.journal.write(lambda tx: rules.forget_unlisted(tx, trigger, listed))
        known = {each.number: each for each in await self.journal.read(current) if each.seen_at is not None}
        readings = [
            (issue.url, partial(self._read_labelling, trigger, forge, issue))
            for issue in listed.values()
            if trigger.state == TriggerState.ACTIVE and rules.needs_reading(known.get(issue.number), issue)
        ]
        problem = await _each(trigger, readings, MAX_PROBLEMS)
        followers = [
            (each.url, IssueFollower(self.journal, forge, trigger, each, self._machine).follow)
            for each in await self.journal.read(current)
            if each.is_followed
        ]
        return await _each(trigger, followers) or problem

    async def _read_labelling(self, trigger: IssueTrigger, forge: Forge, issue: Issue) -> None:
        decision = await self._decision(trigger, forge, issue)
        await self.journal.write(lambda tx: rules.decide(tx, trigger, decision), trigger.principal)

    async def _decision(self, trigger: IssueTrigger, forge: Forge, issue: Issue) -> IssueDecision:
        tracked = await self.journal.read(lambda db: TrackedIssue.of(db, trigger, issue.number))
        labelling = await forge.last_labelling(issue, trigger.label)
        decision = partial(IssueDecision, issue, labelling)
        if labelling is None:
            return decision(ignored=f"GitHub does not say who set the label. {_AGAIN}")
        if tracked and tracked.labelling == labelling.id:
            return decision()
        if not await forge.can_write(labelling.by):
            return decision(ignored=f"The label was set by {labelling.by or 'an app'}, without write access.")
        if (body := await forge.body_at(issue.number, labelling.at)) is None:
            return decision(ignored=f"The text that it had when it was labelled is gone. {_AGAIN}")
        validated = await trigger.validate_card(self._validator)
        return decision(card=rules.with_issue(validated, issue, labelling.title, body))


async def _each(
    trigger: IssueTrigger,
    jobs: Sequence[tuple[str, Callable[[], Awaitable[None]]]],
    max_problems: int | None = None,
) -> str | None:
    """Does the job of each URL. An issue that fails, such as a locked one, does not hold up the rest."""
    problems = []
    for url, job in jobs:
        try:
            await job()
        except (RateLimited, Unavailable):
            raise
        except (ForgeError, GitError, UserError) as error:
            problems.append(f"{url}: {tail(trigger.explain(error))}")
            if len(problems) == max_problems:
                break
    return next(iter(problems), None)

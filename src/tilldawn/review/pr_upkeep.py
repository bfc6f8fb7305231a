"""Looks after an open pull request: its description, its draft state, its CI and its reviews."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from sqlalchemy import Connection

from tilldawn.board.records import Card
from tilldawn.board.review import evidence, pr_rounds
from tilldawn.board.review.lineage import Lineage
from tilldawn.board.review.pull_requests import PullRequest
from tilldawn.board.states import DELIVERED, State
from tilldawn.core.clock import MINUTE
from tilldawn.forge.interface import CiCheck, Forge, ForgeError, ForgeState
from tilldawn.git.repository import Repository
from tilldawn.journal import Journal
from tilldawn.review import commits, pr_description
from tilldawn.review.pr_feedback import FeedbackReader, ci_state
from tilldawn.runner.machine import Machine

WAIT_FOR_CHECKS = 15 * MINUTE
"""After the first failure, for the checks that are still running."""


@dataclass
class PrUpkeep:
    """One pass over one pull request, while its row is claimed."""

    journal: Journal
    machine: Machine
    forge: Forge
    repository: Repository
    remote: str
    card: Card
    request: PullRequest
    seen: ForgeState
    _checks: list[CiCheck] = field(default_factory=list)

    async def run(self, was_pushed: bool) -> None:
        """A step that fails, as for a right that the login lacks, does not keep the others from running."""
        is_current = self.card.state in DELIVERED and self.card.head == self.request.published
        steps: list[Callable[[], Awaitable[None]]] = []
        if is_current:
            steps.append(self._describe)
        if is_current and self.machine.settings.review.pr_ready:
            steps.append(self._set_readiness)
        if not was_pushed:  # or what GitHub has said is about the commit before
            steps.append(self._read_ci)
            if is_current and self.card.state == State.REVIEW:
                steps.append(self._follow_up)
        errors = []
        for step in steps:
            try:
                await step()
            except ForgeError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    async def _describe(self) -> None:
        secrets = await self.machine.never_published(self.repository)
        part = await self.journal.read(lambda db: pr_description.description(db, self.card, secrets))
        if (text := pr_description.updated(self.seen.description, part)) != self.seen.description:
            await self.forge.describe(self.seen, text)

    async def _set_readiness(self) -> None:
        is_ready, was_ready = await self.journal.read(self._is_ready), self.request.is_ready
        if is_ready != bool(was_ready):
            if is_ready == (self.seen.state == "draft"):
                await self.forge.set_draft(self.seen, not is_ready)
            await self.journal.write(lambda tx: pr_rounds.record_readiness(tx, self.request, is_ready))

    def _is_ready(self, db: Connection) -> bool:
        found = evidence.of(db, self.card, commit=self.card.head)
        return bool(found and found.check != "failed" and (found.accepted or not found.flags))

    async def _read_ci(self) -> None:
        self._checks = await self.forge.checks(self.seen.head)
        if (ci := ci_state(self._checks)) != self.request.ci:
            stored = await self.journal.write(lambda tx: pr_rounds.record_ci(tx, self.request, ci))
            self.request = stored or self.request

    async def _follow_up(self) -> None:
        request, seen = self.request, self.seen
        reader = FeedbackReader(self.forge, seen, request.handled)
        await reader.read_comments()
        has_conflict = reader.read_conflict()
        may_wait = self.journal.clock.now() < (request.ci_at or 0) + WAIT_FOR_CHECKS
        await reader.read_checks(self._checks, may_wait)
        feedback, max_rounds = reader.feedback, self.machine.settings.review.pr_rounds
        if feedback.parts:
            if await self._fetch(self.card.branch) != seen.head:
                return  # GitHub has yet to notice a push
            lineage, head = await self.journal.read(lambda db: Lineage.of(db, self.card)), str(self.card.head)
            if has_conflict:
                feedback.update = await lineage.rebase(
                    self.repository, head, str(await self._fetch(seen.base))
                )
            else:
                feedback.update = await commits.take_in(self.repository, lineage, head, seen.head)
        if feedback.parts or feedback.handled != request.handled:
            await self.journal.write(
                lambda tx: pr_rounds.follow_up(tx, request, self.card, feedback, max_rounds)
            )

    async def _fetch(self, branch: str | None) -> str | None:
        await self.repository.fetch(self.remote, branch or "")
        return await self.repository.resolve(f"refs/remotes/{self.remote}/{branch}")

"""Pushes the branches of `--pr` cards, opens their pull requests and follows them."""

from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from tilldawn.background.loops import Wake
from tilldawn.background.worker import Worker
from tilldawn.board.records import Card
from tilldawn.board.review import pull_requests
from tilldawn.board.review.lineage import Lineage, Update
from tilldawn.board.review.own_issues import published_title
from tilldawn.board.review.pull_requests import PullRequest
from tilldawn.core.principal import SYSTEM
from tilldawn.forge.forges import Forges
from tilldawn.forge.interface import Forge, ForgeError, ForgeState, RateLimited
from tilldawn.git import push
from tilldawn.git.process import GitError
from tilldawn.git.repository import Repository
from tilldawn.journal import Journal, Tx
from tilldawn.review import commits
from tilldawn.review.pr_description import description
from tilldawn.review.pr_upkeep import PrUpkeep
from tilldawn.runner.machine import Machine


class _Behind(Exception):
    """The card lacks what somebody else has pushed."""

    def __init__(self, update: Update) -> None:
        self.update = update


class PullRequestSync(Worker[PullRequest]):
    """Keeps each pull request in step with its card."""

    expected_errors = (GitError, ForgeError)

    def __init__(self, journal: Journal, machine: Machine, forges: Forges, server: str, wake: Wake) -> None:
        super().__init__(journal, server, wake)
        self._machine, self._forges, self._settings = machine, forges, machine.settings.review

    def next_due(self, db: Connection) -> float | None:
        return pull_requests.next_due(db)

    def claim(self, tx: Tx) -> list[PullRequest]:
        return pull_requests.claim(tx, self.server)

    def fail(self, tx: Tx, row: PullRequest, problem: str) -> None:
        pull_requests.fail(tx, row, problem)

    async def work(self, row: PullRequest) -> None:
        write, every = self.journal.write, self._settings.pr_every
        try:
            await self._sync(row)
        except _Behind as behind:
            await write(partial(pull_requests.diverged, claimed=row, theirs=behind.update, every=every))
        except RateLimited as limit:
            await write(partial(pull_requests.postpone, claimed=row, limit=limit))
        else:
            await write(lambda tx: pull_requests.finish(tx, row, every))

    async def _sync(self, request: PullRequest) -> None:
        """GitHub is asked first, so that a lost response does not lead to a second pull request."""
        card = await self.journal.read(lambda db: Card.find(db, SYSTEM, request.card))
        assert card.repo and card.base and card.branch
        repository = await Repository.discover(self._machine.git, Path(card.repo))
        remote, base = await push.remote_branch(repository, card.base)
        forge = await self._forges.of(repository, remote)
        seen = await _newest(forge, request, card.branch)
        # Only a person's follow-up replaces a pull request that a person has closed.
        is_declined = seen is not None and seen.state == "closed" and request.sent_last_follow_up(card)
        needs_push = request.needs_push(card) and not is_declined
        if needs_push:
            commit = await self._push(repository, remote, card, request.wanted, seen)
            if seen is None or not (seen.is_open or seen.head == commit):
                secrets = await self._machine.never_published(repository)
                body = await self.journal.read(lambda db: description(db, card, secrets))
                seen = await forge.open_draft(card.branch, base, published_title(card), body)
        published = request.wanted if needs_push else request.published
        stored = await self.journal.write(lambda tx: pull_requests.record(tx, request, seen, published))
        if stored and seen and seen.is_open and card.options.pr:
            upkeep = PrUpkeep(self.journal, self._machine, forge, repository, remote, card, stored, seen)
            await upkeep.run(was_pushed=needs_push)

    async def _push(
        self, repository: Repository, remote: str, card: Card, wanted: str, seen: ForgeState | None
    ) -> str:
        """Returns the clean commit that stands for `wanted`."""
        lineage, branch = await self.journal.read(lambda db: Lineage.of(db, card)), str(card.branch)
        theirs = await push.remote_tip(repository, remote, branch)
        commit = await commits.for_pull_request(self._machine, repository, lineage, wanted, theirs)
        try:
            if seen is None or seen.head != commit:
                await push.push(repository, remote, branch, commit, theirs)
        except push.Diverged as diverged:
            update = await commits.take_in(repository, lineage, wanted, diverged.theirs)
            raise _Behind(update or Update(wanted, [])) from None
        return commit


async def _newest(forge: Forge, request: PullRequest, branch: str) -> ForgeState | None:
    """A list of pull requests does not tell of conflicts, so an open one is read by its number."""
    if request.number and request.is_open and (known := await forge.pull_request(request.number)).is_open:
        return known
    return await forge.newest_pull_request(branch)

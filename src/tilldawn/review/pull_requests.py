"""Pushes the branches of `--pr` cards, opens their pull requests and follows them."""

from pathlib import Path

from sqlalchemy import Connection, select

from tilldawn.background.loops import Wake
from tilldawn.background.worker import Worker
from tilldawn.board.cards import scores
from tilldawn.board.cards.dependencies import parents_of
from tilldawn.board.records import Card
from tilldawn.board.review import pull_requests
from tilldawn.board.review.pull_requests import PullRequest
from tilldawn.core.principal import SYSTEM
from tilldawn.db.tables.issues import tracked_issues
from tilldawn.forge.forges import Forges
from tilldawn.forge.interface import ForgeError, ForgeState
from tilldawn.git import push
from tilldawn.git.process import GitError
from tilldawn.git.repository import Repository
from tilldawn.journal import Journal, Tx
from tilldawn.runner.machine import Machine

MAX_PART = 20_000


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
            seen, published = await self._sync(row)
        except push.Diverged as branch:
            theirs = branch.theirs
            await write(lambda tx: pull_requests.diverged(tx, row, theirs, every))
        else:
            await write(lambda tx: pull_requests.record(tx, row, seen, published, every))

    async def _sync(self, request: PullRequest) -> tuple[ForgeState | None, str | None]:
        """GitHub is asked first, so that a lost response does not lead to a second pull request."""
        card = await self.journal.read(lambda db: Card.find(db, SYSTEM, request.card))
        assert card.repo and card.base and card.branch
        repository = await Repository.discover(self._machine.git, Path(card.repo))
        remote, base = await push.remote_branch(repository, card.base)
        forge = await self._forges.of(repository, remote)
        seen = await forge.newest_pull_request(card.branch)
        if not request.needs_push(card):
            return seen, request.published
        if seen is None or seen.head != request.wanted:
            await push.push(repository, remote, card.branch, request.wanted)
            if seen is None or seen.state in ("merged", "closed"):
                body = await self.journal.read(lambda db: _description(db, card))
                seen = await forge.open_draft(card.branch, base, card.title, body)
        return seen, request.wanted


def _description(db: Connection, card: Card) -> str:
    facts = [f"Opened by tilldawn for card {card.id}."]
    if number := db.scalar(select(tracked_issues.c.number).filter_by(card=card.id)):
        facts.append(f"Closes #{number}.")
    if card.options.check:
        facts.append(f"Its check {'passed' if card.passes_check(db) else 'has not passed'}.")
    if best := scores.best(card, scores.history(db, card)):
        facts.append(f"Its best score is {best.value}, at {best.commit if best.run else 'the base'}.")
    parents = parents_of(db, card)
    urls = {parent: request.url for parent, request in pull_requests.of_cards(db, parents).items()}
    facts += [f"It builds on {urls.get(each.id) or f'card {each.id}'}." for each in parents]
    return "\n\n".join([(card.summary or card.title)[:MAX_PART], "---", " ".join(facts)[:MAX_PART]])

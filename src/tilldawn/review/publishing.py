"""Pushes the branches of `--pr` cards, opens their pull requests and follows them."""

import logging
from pathlib import Path

from sqlalchemy import Connection

from tilldawn.agents.program import words
from tilldawn.board import pull_requests, scores
from tilldawn.board.dependencies import parents_of
from tilldawn.board.pull_requests import PullRequest, Seen
from tilldawn.board.records import Card
from tilldawn.errors import Refusal
from tilldawn.git import push
from tilldawn.git.process import GitError
from tilldawn.git.repository import Repository
from tilldawn.journal import Journal
from tilldawn.review.crew import Crew
from tilldawn.review.gh import Gh, GhError
from tilldawn.runner.machine import Machine
from tilldawn.scope import SYSTEM

log = logging.getLogger(__name__)

LOOK_EVERY = 2.0
LONGEST_PART = 20_000


class Publisher:
    def __init__(self, journal: Journal, machine: Machine, server: str) -> None:
        self._journal, self._machine, self._server = journal, machine, server
        self._settings = machine.settings.review
        self.crew = Crew(self._tend)

    async def step(self) -> float | None:
        due, now = await self._journal.read(pull_requests.next_due), self._journal.clock.now()
        if self.crew or (due is not None and due <= now):
            await self.crew.muster(self._claim)
            return LOOK_EVERY
        return None if due is None else due - now

    async def _claim(self) -> dict[int, PullRequest]:
        held = await self._journal.write(lambda tx: pull_requests.claim(tx, self._server))
        return {request.card: request for request in held}

    async def _tend(self, request: PullRequest) -> None:
        write, every = self._journal.write, self._settings.pr_every
        try:
            seen, published = await self._sync(request)
        except push.Diverged as branch:
            theirs = branch.theirs
            await write(lambda tx: pull_requests.diverged(tx, request, theirs, every))
        except Exception as error:
            if not isinstance(error, GitError | GhError | Refusal):
                log.exception("The pull request of card %d failed inside tilldawn", request.card)
            problem = words(str(error) or repr(error))
            await write(lambda tx: pull_requests.fail(tx, request, problem))
        else:
            await write(lambda tx: pull_requests.record(tx, request, seen, published, every))

    async def _sync(self, request: PullRequest) -> tuple[Seen | None, str | None]:
        """GitHub is asked first, so a try whose answer was lost is found instead of doubled."""
        card = await self._journal.read(lambda db: Card.find(db, SYSTEM, request.card))
        assert card.repo and card.base and card.branch
        repository = await Repository.discover(self._machine.git, Path(card.repo))
        remote, base = await push.remote_branch(repository, card.base)
        address = await push.address_among_several(repository, remote)
        gh = Gh(self._settings.gh, repository.root, self._machine.env, address)
        seen = await gh.newest(card.branch)
        if not request.is_to_push(card):
            return seen, request.published
        if seen is None or seen.head != request.wanted:
            await push.push(repository, remote, card.branch, request.wanted)
            if seen is None or seen.state in ("merged", "closed"):
                body = await self._journal.read(lambda db: _description(db, card))
                seen = Seen(await gh.open_draft(card.branch, base, card.title, body), "draft", request.wanted)
        return seen, request.wanted


def _description(db: Connection, card: Card) -> str:
    facts = [f"Opened by tilldawn for card {card.id}."]
    if card.options.check:
        facts.append(f"Its check {'passed' if card.passes_check(db) else 'has not passed'}.")
    if best := scores.best(card, scores.history(db, card)):
        facts.append(f"Its best score is {best.value}, at {best.commit if best.run else 'the base'}.")
    facts += [f"It builds on {each.pr_url or f'card {each.id}'}." for each in parents_of(db, card)]
    return "\n\n".join([(card.summary or card.title)[:LONGEST_PART], "---", " ".join(facts)[:LONGEST_PART]])

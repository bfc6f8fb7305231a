"""A trial: a card's setup and check on a given commit, in a worktree that is thrown away afterwards.

async with trial(machine, Subject(repo, commit, recipe, confined, project)) as scratch:
    failure = await scratch.run()
"""

import fcntl
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from tilldawn.agents.program import words
from tilldawn.config.agents import AgentSettings
from tilldawn.errors import Invalid
from tilldawn.git import removal
from tilldawn.git.repository import Repository
from tilldawn.messages import Order, Source
from tilldawn.options import Recipe
from tilldawn.runner import measure
from tilldawn.runner.folders import GitFolder, facts_file
from tilldawn.runner.machine import Machine
from tilldawn.runner.site import Done, Ending, Site


@dataclass(frozen=True)
class Subject:
    repo: str
    commit: str
    recipe: Recipe
    confined: bool
    """As on a card: an agent's `sandbox = false` is applied here."""
    project: str
    card: int = 0


@dataclass(frozen=True)
class Failure:
    step: Literal["machine", "setup", "check"]
    """`machine` says nothing of the commit: the commands could not be run to their end here."""
    summary: str
    output: str = ""

    def __str__(self) -> str:
        return f"{self.summary}\n{self.output}".strip()


class Trial:
    def __init__(self, machine: Machine, order: Order) -> None:
        assert order.source
        self._machine, self._order, self._source = machine, order, order.source
        self.folder = GitFolder(machine.home, order, machine.git, order.source)
        agent = machine.agents.get(order.recipe.agent or "", AgentSettings())
        self._site = Site(machine, order, self.folder, _trials(machine) / order.folder, agent)

    async def run(self) -> Failure | None:
        """None if the setup and the check, where there are any, both pass."""
        site, recipe = self._site, self._order.recipe
        try:
            if recipe.setup or recipe.check:
                await site.require_walls((), self._machine.env.get("PATH"))
            if recipe.setup and not (done := await site.shell("setup", recipe.setup)).exit.ok:
                return _failure("setup", done)
            if recipe.check and not (done := await measure.check(site, recipe.check)).exit.ok:
                return _failure("check", done)
        except Ending as ending:
            return Failure("machine", ending.verdict.error or f"{ending.how.capitalize()}.")
        return None

    async def discard(self) -> None:
        """Its record goes last, so that a crash in here leaves the rest for the next sweep."""
        await self._site.kill_all()
        await removal.erase(self.folder.path)
        with suppress(Invalid):  # a repository that is gone has nothing to forget
            repository = await Repository.discover(self._machine.git, Path(self._source.repo))
            await removal.unregister(repository, Path(self._order.folder))
            await repository.delete_refs([f"refs/heads/{self._source.branch}"])
        await removal.erase(self._site.log_folder)
        facts_file(self._machine.home, self._order.folder).unlink(missing_ok=True)
        self._site.clear()


@asynccontextmanager
async def trial(machine: Machine, subject: Subject) -> AsyncIterator[Trial]:
    """Checks the commit out. On leaving, whatever still runs is killed and the worktree is removed."""
    name = f"trial-{secrets.token_hex(4)}"
    order = Order(
        run=0,
        card=subject.card,
        project=subject.project,
        title=name,
        folder=name,
        recipe=subject.recipe,
        confined=subject.confined,
        source=Source(repo=subject.repo, base_commit=subject.commit, branch=f"tilldawn/{name}"),
        prompt="",
    )
    files = _trials(machine) / name
    files.mkdir(parents=True)
    with (files / "order").open("wb", buffering=0) as record:
        # Tells a sweep that this is no leftover: `doctor` may hold a trial beside the server.
        fcntl.flock(record, fcntl.LOCK_EX)
        record.write(order.model_dump_json().encode())
        scratch = Trial(machine, order)
        try:
            await scratch.folder.open()
            yield scratch
        finally:
            await scratch.discard()


async def sweep(machine: Machine) -> None:
    """Kills and removes the trials that a crash left."""
    for files in list(_trials(machine).glob("*")):
        with suppress(BlockingIOError), (files / "order").open("a+b") as record:
            fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
            record.seek(0)
            try:
                order = Order.model_validate_json(record.read())
            except ValidationError:
                await removal.erase(files)  # nothing is made before the order is written whole
            else:
                await Trial(machine, order).discard()


def _trials(machine: Machine) -> Path:
    return machine.home.state / "trials"


def _failure(step: Literal["setup", "check"], done: Done) -> Failure:
    return Failure(step, f"The {step} {done.how}.", words(done.output))

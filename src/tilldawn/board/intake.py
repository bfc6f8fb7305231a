"""From what a person asks for to a card that can be added: defaults, rights, and the repository."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from sqlalchemy import Connection, select

from tilldawn.board.records import Card
from tilldawn.config import Settings
from tilldawn.config.agents import BUILT_IN, AgentSettings
from tilldawn.db.tables.board import cards, runners
from tilldawn.errors import Forbidden, Invalid
from tilldawn.git.process import Git, GitError
from tilldawn.git.repository import Repository
from tilldawn.journal import Journal
from tilldawn.options import NewCard, Recipe
from tilldawn.scope import Scope

LONGEST_TITLE = 80
GRANTS = ("network", "writable", "devices", "pr")


@dataclass
class Prepared:
    """Has passed every check that needs more than the database; good for one `cards.add`."""

    card: Card
    after: list[int]
    draft: bool
    attachments: dict[str, str] = field(default_factory=dict)
    """Files for the agent, by name."""


class Intake:
    def __init__(
        self,
        journal: Journal,
        git: Git,
        settings: Settings,
        machine_agents: Callable[[], dict[str, AgentSettings]],
        reload: Callable[[], Awaitable[None]],
    ) -> None:
        self._machine_agents, self.reload = machine_agents, reload
        self._journal, self._git, self._settings = journal, git, settings

    @property
    def _agents(self) -> dict[str, AgentSettings]:
        return self._machine_agents()

    async def prepare(self, scope: Scope, requests: Iterable[NewCard]) -> list[Prepared]:
        await self.reload()  # settings that were saved a moment ago apply to these cards
        # A thousand cards for one repository ask git once.
        ask = cache(lambda question, *args: asyncio.ensure_future(question(*args)))
        return [await self._prepare(scope, request, ask) for request in requests]

    async def _prepare(self, scope: Scope, asked: NewCard, ask: Callable[..., Awaitable[Any]]) -> Prepared:
        repository = await ask(Repository.discover, self._git, Path(asked.repo)) if asked.repo else None
        project = asked.project or (repository.name if repository else "default")
        scope.require(project)
        require_grants(scope, asked)
        if repository and not scope.sees(None):
            await self._journal.read(lambda db: _require_repository(db, scope, repository))
        request = self._with_defaults(asked, project)
        if not repository and (needy := [name for name in ("base", "pr", "protect") if getattr(asked, name)]):
            raise Invalid("needs_repository", f"The option {needy[0]} needs a repository.")
        recipe = Recipe.model_validate(request.model_dump(include=set(Recipe.model_fields)))
        recipe = await self.complete(scope, recipe)
        card = Card(
            project=project,
            key=request.key,
            title=request.title or title_of(request.prompt),
            prompt=request.prompt,
            recipe=recipe.model_dump(exclude_defaults=True),
            confined=self.is_confined(scope, recipe),
            priority=request.priority,
        )
        if repository:
            await ask(_check_include_list, repository)
            base = await ask(
                Repository.fetched_base if recipe.pr else Repository.base, repository, request.base
            )
            card.repo, card.base, card.base_commit = str(repository.root), base.name, base.commit
        return Prepared(card, request.after, request.draft)

    def _with_defaults(self, request: NewCard, project: str) -> NewCard:
        if (defaults := self._settings.projects.get(project)) is None:
            return request
        given = {name for name in request.model_fields_set if getattr(request, name) is not None}
        if given & {"agent", "run"}:
            given |= {"agent", "run"}
        taken = defaults.model_fields_set - given - (set() if request.repo else {"pr", "protect"})
        return request.model_copy(update={name: getattr(defaults, name) for name in taken})

    async def complete(self, scope: Scope, recipe: Recipe) -> Recipe:
        """Chooses the default agent, and refuses what could never run."""
        _check_paths(recipe)
        if recipe.run:
            return recipe
        known = set(self._agents)
        if recipe.agent not in known:
            known |= await self._journal.read(_agents_of_runners)
        agent = (
            recipe.agent or self._settings.default_agent or next((n for n in BUILT_IN if n in known), None)
        )
        if agent is None and known:
            way_on = "Name one with --agent, or set `default_agent` in config.toml."
            raise Invalid(
                "unknown_agent", f"No agent is the default (known: {', '.join(sorted(known))}). {way_on}"
            )
        if agent not in known:
            problem = f"There is no agent {agent!r}" if agent else "No agent was found"
            raise Invalid(
                "unknown_agent",
                f"{problem} (known: {', '.join(sorted(known)) or 'none'}). Put its program on the PATH or "
                "add [agents.NAME] to config.toml, or use --run COMMAND.",
            )
        if not (self._agents.get(agent, AgentSettings()).sandbox or scope.is_owner):
            raise Forbidden(
                "owner_only", f"The agent {agent!r} is not confined, so a limited token may not use it."
            )
        return recipe.model_copy(update={"agent": agent})

    def require_rights_over(self, scope: Scope, card: Card) -> None:
        """To steer a card is to use its rights, so a limited token steers only what it could have added."""
        defaults, recipe = self._settings.projects.get(card.project, Recipe()), card.options
        granted = [
            name for name in GRANTS if getattr(recipe, name) not in (False, [], getattr(defaults, name))
        ]
        if granted or not card.runs_confined(self._settings):
            scope.require_owner("steer a card that has grants or runs unconfined")

    def is_confined(self, scope: Scope, recipe: Recipe) -> bool:
        """Only a plain command from the owner runs free. `sandbox = false` is the runner's to apply."""
        is_plain = not recipe.agent or self._agents.get(recipe.agent, AgentSettings()).kind == "command"
        return not (is_plain and scope.is_owner)


def require_grants(scope: Scope, asked: Recipe) -> None:
    if wanted := [name for name in GRANTS if getattr(asked, name)]:
        scope.require_owner(f"grant {wanted[0]}")


def title_of(prompt: str) -> str:
    line = prompt.lstrip("\ufeff").strip()[: LONGEST_TITLE * 4].partition("\n")[0]
    title = " ".join("".join(letter if letter.isprintable() else " " for letter in line).split())
    return (title if len(title) <= LONGEST_TITLE else title[: LONGEST_TITLE - 1] + "…") or "Untitled"


def _check_paths(recipe: Recipe) -> None:
    for path in (*recipe.writable, *recipe.devices):
        if not PurePosixPath(path).is_absolute():
            raise Invalid("bad_path", f"A granted path must be absolute: {path}")
    for path in recipe.protect:
        if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
            raise Invalid("bad_path", f"A protected path must be relative to the repository's top: {path}")


async def _check_include_list(repository: Repository) -> None:
    try:
        await asyncio.to_thread(repository.include_list)
    except (GitError, OSError) as error:
        raise Invalid("bad_include_list", str(error)) from None


def _require_repository(db: Connection, scope: Scope, repository: Repository) -> None:
    """Naming its own project must not open another project's repository to a limited token."""
    users = set(db.scalars(select(cards.c.project).where(cards.c.repo == str(repository.root)).distinct()))
    if users and not any(map(scope.sees, {repository.name, *users})):
        raise Forbidden("other_project", "That repository belongs to a project that this token may not use.")


def _agents_of_runners(db: Connection) -> set[str]:
    return {agent for agents in db.scalars(select(runners.c.agents)) for agent in agents}

"""Validates new and edited cards: applies defaults, checks rights, and resolves the repository."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select

from tilldawn.board.cards import project_file, relocation, rights
from tilldawn.board.cards.relocation import Relocation
from tilldawn.board.records import OTHER_PREFIX, Card
from tilldawn.board.review.lineage import Lineage
from tilldawn.config import Settings
from tilldawn.config.agents import BUILT_IN, AgentSettings
from tilldawn.core.errors import Forbidden, Invalid
from tilldawn.core.principal import Principal
from tilldawn.db.tables.board import runners
from tilldawn.db.tables.fleet import pools
from tilldawn.git.process import Git, GitError
from tilldawn.git.repository import Repository
from tilldawn.git.review import pins
from tilldawn.journal import Journal
from tilldawn.options.declaration import OPTIONS, PROJECT_FILE, RUN_OPTIONS
from tilldawn.options.models import CardEdit, NewCard, RunOptions, check_paths, replaced_by

MAX_TITLE = 80
MAX_GIVEN_TITLE = 200
"""For a title that was written as one, and is not just a prompt's first line."""
_JOINERS = "\u200c\u200d"
"""Invisible, but part of Persian words and of emoji."""
_COMMANDS = [name for name, option in OPTIONS.items() if option.kind == "command"]
_NEED_REPOSITORY = [name for name, option in OPTIONS.items() if option.needs_repository]


@dataclass
class ValidatedCard:
    """A new card that has passed every check outside the database. Use it for one `editing.add`."""

    card: Card
    after: list[int]
    draft: bool
    attachments: dict[str, str] = field(default_factory=dict)
    """Files for the agent, by name."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ValidatedEdit:
    """An edit that has passed its checks against the card as it was `seen`."""

    seen: Card
    asked: CardEdit
    options: RunOptions
    confined: bool
    moved: Relocation | None = None


class CardValidator:
    """Applies defaults to new and edited cards, and checks rights, agents and the repository."""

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

    async def prepare(
        self, principal: Principal, requests: Iterable[NewCard], shared: Mapping[str, Any] | None = None
    ) -> list[ValidatedCard]:
        """`shared` stands in for the repository's tilldawn.toml."""
        await self.reload()  # settings that were saved a moment ago apply to these cards
        # A thousand cards for one repository ask git once.
        ask = cache(lambda question, *args: asyncio.ensure_future(question(*args)))
        return [await self._prepare(principal, request, ask, shared) for request in requests]

    async def _prepare(
        self,
        principal: Principal,
        asked: NewCard,
        ask: Callable[..., Awaitable[Any]],
        shared: Mapping[str, Any] | None,
    ) -> ValidatedCard:
        repository = await ask(Repository.discover, self._git, Path(asked.repo)) if asked.repo else None
        project = asked.project or (repository.name if repository else "default")
        principal.require(project)
        rights.require_grants(principal, asked)
        if repository and not principal.sees(None):
            await ask(self._require_repository, project, repository.root)
        request = self._with_defaults(asked, project)
        if rights.distrusts_new_setup(principal, asked, project, self._settings):
            request = request.model_copy(update={"untrusted_setup": True})
        has_setup_grants, warning = request.setup_env or request.setup_readable, None
        if has_setup_grants and (asked.setup or asked.base or asked.dir):
            principal.require_owner("choose the setup, base or folder of a card with grants for its setup")
        if repository:
            base = await ask(
                Repository.fetched_base if request.pr else Repository.base, repository, request.base
            )
            if shared is None:
                shared = await ask(project_file.read, repository, base)
                warning = (
                    None if asked.base else await ask(project_file.uncommitted_warning, repository, base)
                )
        else:
            _require_no_repository_options(asked)
        from_file = {name: value for name, value in (shared or {}).items() if name not in _given(request)}
        if has_setup_grants and "setup" in from_file:  # whoever names the repository chooses its file
            principal.require_owner(f"give the grants for a setup to the one in {PROJECT_FILE}")
        options = RunOptions.model_validate(request.model_dump(include=set(RUN_OPTIONS)) | from_file)
        options = await self.complete(principal, options)
        card = Card(
            project=project,
            key=request.key,
            title=request.title or title_of(request.prompt),
            prompt=request.prompt,
            stored_options=options.model_dump(exclude_defaults=True),
            confined=self.is_sandboxed(principal, options),
            priority=request.priority,
            author=request.author,
        )
        card.default_commands = [
            name for name in _COMMANDS if getattr(options, name) and not getattr(asked, name)
        ]
        card.untrusted_commands = [from_file[name] for name in _COMMANDS if name in from_file]
        if repository:
            await ask(_check_include_list, repository)
            card.branch = (
                OTHER_PREFIX if await ask(Repository.resolve, repository, "refs/heads/tilldawn") else None
            )
            card.repo, card.base, card.base_commit = str(repository.root), base.name, base.commit
            await ask(pins.pin_base, repository, base.commit)
        return ValidatedCard(card, request.after, request.draft, warnings=[warning] if warning else [])

    async def _require_repository(self, project: str, root: Path) -> None:
        await self._journal.read(lambda db: rights.require_repository(db, project, root, self._settings))

    def _with_defaults(self, request: NewCard, project: str) -> NewCard:
        if (defaults := self._settings.projects.get(project)) is None:
            return request
        given = _given(request)
        if given & {"agent", "run"}:
            given |= {"agent", "run"}
        taken = defaults.model_fields_set & OPTIONS.keys()
        taken -= given | (set() if request.repo else set(_NEED_REPOSITORY))
        return request.model_copy(update={name: getattr(defaults, name) for name in taken})

    async def complete(self, principal: Principal, options: RunOptions) -> RunOptions:
        """Chooses the default agent, and refuses what could never run."""
        check_paths(options)
        if options.reviewer:
            await self._check_reviewer(principal, options.reviewer)
        if options.run:
            return options
        known = set(self._agents)
        if not known.issuperset([options.agent, *options.fallback]):
            known |= await self._journal.read(_agents_of_runners)
        agent = (
            options.agent or self._settings.default_agent or next((n for n in BUILT_IN if n in known), None)
        )
        if agent is None and known:
            hint = "Name one with --agent, or set `default_agent` in config.toml."
            raise Invalid(
                "unknown_agent", f"No agent is the default (known: {', '.join(sorted(known))}). {hint}"
            )
        for name in (name for name in (agent, *options.fallback) if name not in known):
            problem = f"There is no agent {name!r}" if name else "No agent was found"
            raise Invalid(
                "unknown_agent",
                f"{problem} (known: {', '.join(sorted(known)) or 'none'}). Put its program on the PATH or "
                "add [agents.NAME] to config.toml, or use --run COMMAND.",
            )
        unsandboxed = {name for name, settings in self._agents.items() if not settings.sandbox}
        if agent not in unsandboxed and (free := unsandboxed.intersection(options.fallback)):
            raise Invalid(
                "unsandboxed_fallback",
                f"The agent {min(free)!r} runs without a sandbox, so it cannot take over a sandboxed card.",
            )
        if agent in unsandboxed and not principal.is_owner:
            raise Forbidden(
                "owner_only",
                f"The agent {agent!r} runs without a sandbox, so a limited token may not use it.",
            )
        return options.model_copy(update={"agent": agent})

    async def _check_reviewer(self, principal: Principal, reviewer: str) -> None:
        await self.complete(principal, RunOptions.from_input({"agent": reviewer}))
        if self._agents.get(reviewer, AgentSettings()).kind == "command":
            raise Invalid(
                "bad_reviewer", f"The agent {reviewer!r} has no tools, so it cannot give a verdict."
            )

    async def prepare_edit(self, principal: Principal, card_id: int, edit: CardEdit) -> "ValidatedEdit":
        await self.reload()
        card = await self._journal.read(lambda db: Card.find(db, principal, card_id))
        rights.require_rights_over(principal, card, self._settings)
        rights.require_grants(principal, edit)
        if (card.options.setup_env or card.options.setup_readable) and {
            "setup",
            "dir",
        } & edit.model_fields_set:
            principal.require_owner("change the setup or folder of a card with grants for its setup")
        changes = edit.model_dump(include=set(RUN_OPTIONS), exclude_unset=True)
        if rights.distrusts_edited_setup(principal, card, edit):
            changes["untrusted_setup"] = True
        kept = {
            name: value for name, value in card.stored_options.items() if name not in replaced_by(changes)
        }
        options = await self.complete(principal, RunOptions.from_input(kept | changes))
        if not card.repo:
            _require_no_repository_options(options)
        moved = None
        if edit.repo or edit.base:
            # Either one decides which code a setup with grants runs, and which repository the card can read.
            principal.require_owner("change a card's repository or base")
            lineage = await self._journal.read(lambda db: Lineage.of(db, card))
            moved = await relocation.prepare(self._git, lineage, edit.repo, edit.base)
        return ValidatedEdit(card, edit, options, self.is_sandboxed(principal, options), moved)

    def is_sandboxed(self, principal: Principal, options: RunOptions) -> bool:
        """Only the owner's plain commands run without a sandbox. The runner applies `sandbox = false`."""
        agents = [options.agent, *options.fallback] if options.agent else []
        is_plain = all(self._agents.get(name, AgentSettings()).kind == "command" for name in agents)
        return not (is_plain and principal.is_owner)


def _given(request: NewCard) -> set[str]:
    return {name for name in request.model_fields_set if getattr(request, name) is not None}


def _require_no_repository_options(asked: RunOptions) -> None:
    if given := [name for name in _NEED_REPOSITORY if getattr(asked, name, None)]:
        raise Invalid("needs_repository", f"The option {given[0]} needs a repository.")


def title_of(prompt: str, longest: int = MAX_TITLE) -> str:
    line = prompt.lstrip("\ufeff").strip()[: longest * 4].partition("\n")[0]
    shown = (letter if letter.isprintable() or letter in _JOINERS else " " for letter in line)
    title = " ".join("".join(shown).split())
    return (title if len(title) <= longest else title[: longest - 1] + "…") or "Untitled"


async def _check_include_list(repository: Repository) -> None:
    try:
        await asyncio.to_thread(repository.include_list)
    except (GitError, OSError) as error:
        raise Invalid("bad_include_list", str(error)) from None


def _agents_of_runners(db: Connection) -> set[str]:
    """An empty pool counts too, since a waiting card is what starts its machines."""
    return {
        agent
        for table in (runners, pools)
        for agents in db.scalars(select(table.c.agents))
        for agent in agents
    }

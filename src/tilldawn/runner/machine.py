"""What all runs on one machine share."""

import fnmatch
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tilldawn.agents import ADAPTERS
from tilldawn.config import Settings
from tilldawn.config.agents import AgentSettings, available, missing
from tilldawn.core.home import Home
from tilldawn.git.process import Git
from tilldawn.git.repository import Repository
from tilldawn.runner import environment
from tilldawn.runner.supervisor.client import ForkServer
from tilldawn.runner.versions import Versions
from tilldawn.sandbox import registries, system


class Machine:
    """What all jobs on one machine share: settings, agents, environment and the fork server."""

    def __init__(
        self,
        home: Home,
        settings: Settings,
        git: Git,
        credentials: Iterable[str],
        hidden: Iterable[Path] = (),
    ) -> None:
        """`credentials` never reach a run, and sandboxed code cannot read `hidden`."""
        self.home, self.settings, self.git = home, settings, git
        self.versions = Versions()
        self.hidden = [home.state, home.config.resolve()]
        self.hidden += [path for path in hidden if path.exists() and not path.is_relative_to(home.state)]
        self._credentials = list(credentials)
        self.env = environment.without_credentials(os.environ, self._credentials)
        self.find_agents()
        self.fork_server = ForkServer(home.state / "supervisors.log", self.env)
        self.lock_queues: defaultdict[str, list[object]] = defaultdict(list)
        """Who waits for each named lock, first come first."""
        self._has_sandbox = False
        self._disposable = re.compile("|".join(map(fnmatch.translate, settings.review.disposable)) or "(?!)")

    def find_agents(self) -> None:
        """Applies changed settings, and finds programs that were installed meanwhile."""
        self.agents = available(self.settings.agents)
        environments = (os.environ, *(agent.env for agent in self.agents.values()))
        secrets = [secret for env in environments for secret in environment.secrets_in(env)]
        secrets += registries.url_tokens(Path(os.path.expanduser("~")), self.env)
        for each in self.agents.values():
            secrets += ADAPTERS[each.kind or "command"].login_keys(each, self.env | each.env)
        self.secrets = environment.spellings([*self._credentials, *secrets])

    def login_files(self) -> list[Path]:
        agents = self.agents.values()
        return [
            file
            for each in agents
            for file in ADAPTERS[each.kind or "command"].login_files(each, self.env | each.env)
        ]

    async def never_published(self, repository: Repository) -> list[str]:
        """The secrets that an agent may have seen there, and so may repeat in a summary or a question."""
        files = [repository.root / name for name in await repository.included_files()]
        values = [value for file in files for value in environment.secrets_in_file(file)]
        named = [value for file in files for value in environment.named_secrets(file)]
        logins = environment.login_tokens(self.login_files())
        return self.secrets + environment.spellings(
            [*named, *logins, *filter(environment.looks_random, values)]
        )

    def agent(self, name: str) -> AgentSettings:
        return self.agents.get(name) or missing(name)

    async def why_no_agent(self, name: str, agent: AgentSettings) -> str | None:
        """Says what to do if the agent's program is missing or too old."""
        env = self.env | agent.env
        if not (path := agent.program and shutil.which(agent.program, path=env.get("PATH"))):
            remedy = f"Install it, or set `program` under [agents.{name}]."
            return f"The program {agent.program or name!r} was not found. {remedy}"
        return await self.versions.too_old(path, ADAPTERS[agent.kind or "command"].min_version, env)

    def is_disposable(self, name: str) -> bool:
        """Whether tools make a file or folder of that name again by themselves."""
        return bool(self._disposable.match(name))

    async def why_no_sandbox(self) -> str | None:
        """Only success is remembered, so a remedy takes effect at the next try."""
        problem = None if self._has_sandbox else await system.why_unusable()
        self._has_sandbox = problem is None
        return problem

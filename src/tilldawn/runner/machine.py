"""What all runs on one machine share."""

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tilldawn.config import Settings
from tilldawn.config.agents import available
from tilldawn.git.process import Git
from tilldawn.home import Home
from tilldawn.runner import environment, sandbox
from tilldawn.runner.steps import Nursery


class Machine:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        git: Git,
        credentials: Iterable[str],
        hidden: Iterable[Path] = (),
    ) -> None:
        """`credentials` never reach a run, and confined code cannot read `hidden`."""
        self.home, self.settings, self.git = home, settings, git
        self.agents = available(settings.agents)
        self.hidden = [home.state, home.config.resolve()]
        self.hidden += [path for path in hidden if path.exists() and not path.is_relative_to(home.state)]
        credentials = list(credentials)
        self.env = environment.without_credentials(os.environ, credentials)
        configured = [
            secret for agent in self.agents.values() for secret in environment.secrets_in(agent.env)
        ]
        self.secrets = environment.spellings([*credentials, *environment.secrets_in(os.environ), *configured])
        self.nursery = Nursery(home.state / "keepers.log", self.env)
        self.lines: defaultdict[str, list[object]] = defaultdict(list)
        """Who waits for each named lock, first come first."""
        self._usable: set[tuple[str, ...]] = set()
        self._disposable = re.compile("|".join(map(fnmatch.translate, settings.review.disposable)) or "(?!)")

    def is_disposable(self, name: str) -> bool:
        """Whether tools make a file or folder of that name again by themselves."""
        return bool(self._disposable.match(name))

    async def why_no_sandbox(self, needs: tuple[str, ...], path: str | None) -> str | None:
        """Only success is remembered, so a remedy takes effect at the next try."""
        if (key := (path or "", *needs)) in self._usable:
            return None
        if (problem := await sandbox.why_unusable(needs, path)) is None:
            self._usable.add(key)
        return problem

"""Finds the forge behind a git remote."""

import re
import shlex
from collections.abc import Mapping

from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.errors import Invalid
from tilldawn.forge.github.api import GitHubApi
from tilldawn.forge.github.repository import GitHub
from tilldawn.forge.interface import Forge
from tilldawn.git.config import identity
from tilldawn.git.process import spawn
from tilldawn.git.repository import Repository

SSH_TIMEOUT = 10
_ADDRESS = re.compile(r"\w[\w.-]*/\w[\w.-]*/(?!\.\.?$)[\w.-]+", re.ASCII)
_OVER_SSH = re.compile(r"(?:git\+)?ssh(?:\+git)?://|[^/]+:(?!//)")


class Forges:
    """Gives the forge of each repository. Those on one host share its cache and its rate limit."""

    def __init__(self, settings: Settings, env: Mapping[str, str], clock: Clock) -> None:
        self._settings, self._env, self._clock = settings, env, clock
        self._hosts: dict[str, GitHubApi] = {}

    def at(self, address: str) -> Forge:
        host, owner, name = address.split("/")
        if host not in self._hosts:
            self._hosts[host] = GitHubApi(self._settings.review.gh, host, self._env, self._clock)
        return GitHub(self._hosts[host], owner, name)

    async def of(self, repository: Repository, remote: str) -> Forge:
        # `insteadOf` can expand a short name to the forge, or send the forge's address to a local mirror.
        for args in (("remote", "get-url", "--", remote), ("config", f"remote.{remote}.url")):
            url = (await repository.git.run(repository.root, *args)).text
            if ":" in url and _ADDRESS.fullmatch(address := identity(url)):
                host, _, path = address.partition("/")
                if _OVER_SSH.match(url) and host != "github.com":
                    host = await self._resolve_alias(repository, host)
                return self.at(f"{'github.com' if host.endswith('.github.com') else host}/{path}")
        problem = f"The remote {remote} of {repository.root} is not on GitHub"
        raise Invalid("not_on_github", f"{problem}: its URL has no host, owner and name.")

    async def _resolve_alias(self, repository: Repository, host: str) -> str:
        """Asks the ssh command that git would use. With -G it only prints its settings."""
        configured = await repository.git.run(repository.root, "config", "core.sshCommand", ok=(0, 1))
        command = self._env.get("GIT_SSH_COMMAND") or configured.text
        command = command or shlex.quote(self._env.get("GIT_SSH") or "ssh")
        argv = ["sh", "-c", f'{command} "$@"', "ssh", "-G", host]
        try:
            done = await spawn(argv, None, dict(self._env), SSH_TIMEOUT, repository.root)
        except TimeoutError:
            raise Invalid(
                "not_on_github", f"`ssh -G {host}` did not finish within {SSH_TIMEOUT} s."
            ) from None
        found = re.search(r"^hostname (\w[\w.-]*)$", done.text, re.MULTILINE)
        return found[1].lower() if found else host

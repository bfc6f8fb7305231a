"""Caches for one repository, shared by its worktrees to save git processes."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from tilldawn.core.fields import COMMIT
from tilldawn.git.checkout import Checkout, Stamp, stamp
from tilldawn.git.config import Config, has_own_config
from tilldawn.git.process import Git, GitResult
from tilldawn.git.process_pool import Urgency
from tilldawn.git.repository import Base
from tilldawn.git.shortcuts.refs import SYMBOLIC

READ_TIMEOUT = 120
DEFAULT_BRANCHES = ("refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master")
# Many reads run side by side already, and threads within each only add to the cost.
_SINGLE_THREADED = {"core.preloadIndex": "false", "index.threads": "1"}


@dataclass(frozen=True)
class ReadOnlyGit:
    """Runs git to read a checkout, without the repository lock or any program that its config names."""

    git: Git
    checkout: Checkout
    config: Config
    urgency: Urgency

    async def run(self, *args: str) -> GitResult:
        return await self.git.run(
            self.checkout.path,
            *args,
            env=self.checkout.environment,
            config=_SINGLE_THREADED | self.config.filters_off,
            urgency=self.urgency,
            timeout=READ_TIMEOUT,
        )


def short_name(ref: str) -> str:
    return ref.removeprefix("refs/heads/").removeprefix("refs/remotes/")


class CommitFacts:
    """Caches a repository's config and refs for all of its worktrees."""

    def __init__(self, git: Git, common_dir: Path) -> None:
        self._git, self._common_dir = git, common_dir
        self._configs: dict[Path | None, Config] = {}
        self._reading_config = asyncio.Lock()
        self._packed: dict[str, str] = {}
        self._packed_stamps: tuple[Stamp, Stamp] = None, None

    async def read_only_git(self, checkout: Checkout, urgency: Urgency) -> ReadOnlyGit:
        async with self._reading_config:
            config = self._configs.get(checkout.git_dir)
            config = config or (None if has_own_config(checkout) else self._configs.get(None))
            if config is None or not config.is_current():
                config = await Config.read(self._git, checkout, urgency)
                self._configs.pop(checkout.git_dir, None)
                self._configs[None if config.is_shared else checkout.git_dir] = config
        return ReadOnlyGit(self._git, checkout, config, urgency)

    async def base(self, git: ReadOnlyGit, name: str | None) -> Base | None:
        """The branch or commit of that name; without one, the default branch."""
        if name and COMMIT.fullmatch(name):
            return Base(name, name)
        for ref in (f"refs/heads/{name}", f"refs/remotes/{name}") if name else DEFAULT_BRANCHES:
            value = await self._value(git, ref)
            if value.startswith(SYMBOLIC):
                ref = value.removeprefix(SYMBOLIC)
                value = await self._value(git, ref)
            if COMMIT.fullmatch(value):
                return Base(short_name(ref), value)
        return None

    async def _value(self, git: ReadOnlyGit, ref: str) -> str:
        """Every refresh asks this, and a file is read in a hundredth of the time that git takes to start."""
        try:
            with open(f"{self._common_dir}/{ref}", "rb") as loose:
                return os.fsdecode(loose.readline(4096)).strip()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            pass
        stamps = stamp(f"{self._common_dir}/packed-refs"), stamp(f"{self._common_dir}/reftable/tables.list")
        if stamps != self._packed_stamps:
            lines = (await self._list_packed(git) if any(stamps) else "").split("\n")
            self._packed = {ref: value for value, _, ref in (line.rpartition(" ") for line in lines)}
            self._packed_stamps = stamps
        return self._packed.get(ref, "")

    async def _list_packed(self, git: ReadOnlyGit) -> str:
        if not (self._common_dir / "reftable").is_dir():
            return os.fsdecode((self._common_dir / "packed-refs").read_bytes())
        line = f"%(if)%(symref)%(then){SYMBOLIC}%(symref)%(else)%(objectname)%(end) %(refname)"
        return (await git.run("for-each-ref", f"--format={line}", "refs/heads", "refs/remotes")).text

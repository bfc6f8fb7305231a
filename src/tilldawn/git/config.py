"""Reads a repository's git config, and notices when one of its files changes."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from tilldawn.git.checkout import Checkout, Stamp, stamp
from tilldawn.git.process import Git
from tilldawn.git.process_pool import Urgency

_KEYS = (
    r"^(filter\.|hook\.|remote\.|include\.|includeif\.|extensions\.objectformat$|push\.useforceifincludes$)"
)
_OWN_SCOPES = ("local", "worktree")
_FILTER = re.compile(r"filter\.(.*)\.(clean|process)")
_URL = re.compile(
    r"(?:[\w+.-]+::)?[\w+.-]+://(?:.*@)?(?P<host>[^/?#]*?)(?::\d+)?(?P<path>/[^?#]*)?(?:[?#].*)?"
)
_SCP = re.compile(r"(?:[^/]*@)?(?P<host>[^/:]+):(?P<path>[^:].*)")


def identity(url: str) -> str:
    """Host and path: the same for each way to reach a repository, and without credentials."""
    if found := _URL.fullmatch(url) or _SCP.fullmatch(url):
        path = (found["path"] or "").strip("/")
        return f"{found['host'].lower()}/{path.removesuffix('.git') if found['host'] else path}"
    # What follows `helper::` is a command line or an address of the helper's own, and may hold anything.
    return url.partition("::")[0]


def hooks_off(keys: Iterable[str]) -> dict[str, str]:
    """`core.hooksPath` does not stop hooks that are defined in config."""
    hooks = [found[1] for key in keys if (found := re.fullmatch(r"(hook\..+)\.command", key))]
    return {f"{hook}.enabled": "false" for hook in hooks}


@dataclass
class Config:
    """The settings of a repository that affect reads and fetches, with the files they came from."""

    values: dict[str, list[str]] = field(default_factory=dict)
    user_values: dict[str, str] = field(default_factory=dict)
    """The values that do not come from the repository."""
    stamps: dict[str, Stamp] = field(default_factory=dict)
    is_shared: bool = True
    """Whether it applies to every worktree that has no config of its own."""

    @classmethod
    async def read(cls, git: Git, checkout: Checkout, urgency: Urgency) -> Self:
        config = cls(is_shared=not has_own_config(checkout))
        config._depend_on(checkout.common_dir / "config")
        if not config.is_shared:
            config._depend_on(checkout.git_dir / "config.worktree")
        args = ("config", "-z", "--show-scope", "--show-origin", "--get-regexp", _KEYS)
        listed = await git.run(checkout.path, *args, env=checkout.environment, ok=(0, 1), urgency=urgency)
        items = listed.paths
        for scope, origin, entry in zip(items[::3], items[1::3], items[2::3], strict=True):
            key, _, value = entry.partition("\n")
            config.values.setdefault(key, []).append(value)
            if scope not in _OWN_SCOPES:
                config.user_values[key] = value
            elif key.startswith("include"):
                config._depend_on(Path(origin.removeprefix("file:")).parent / os.path.expanduser(value))
                if key.startswith("includeif."):
                    config.is_shared = False
                    config._depend_on(checkout.git_dir / "HEAD")
        return config

    def _depend_on(self, file: Path) -> None:
        self.stamps[str(file)] = stamp(file)

    def is_current(self) -> bool:
        return all(stamp(file) == seen for file, seen in self.stamps.items())

    @cached_property
    def filters_off(self) -> dict[str, str]:
        """Settings under which a read that needs a filter of the repository's own fails, and runs nothing."""
        settings: dict[str, str] = {}
        for key, values in self.values.items():
            if (found := _FILTER.fullmatch(key)) and values[-1] != self.user_values.get(key):
                driver = f"filter.{found[1]}"
                settings |= {f"{driver}.clean": "", f"{driver}.process": "", f"{driver}.required": "true"}
        return settings

    @cached_property
    def remote(self) -> str | None:
        """The name of the main remote: `origin`, else the first."""
        names = [found[1] for key in self.values if (found := re.fullmatch(r"remote\.(.+)\.url", key))]
        return "origin" if "origin" in names else next(iter(names), None)

    @cached_property
    def remote_identity(self) -> str | None:
        return identity(self.values[f"remote.{self.remote}.url"][0]) if self.remote else None

    @property
    def hash_name(self) -> str:
        return self.values.get("extensions.objectformat", ["sha1"])[-1]


async def lookup(git: Git, checkout: Checkout, keys: str) -> dict[str, str]:
    """The settings that match the pattern `keys`. Git is asked again only when a config file has changed."""
    args = ("config", "-z", "--show-origin", "--get-regexp", rf"{keys}|^include(if)?\.")
    files = usual_files(git, checkout)
    while True:
        listed = await git.run_cached(checkout.path, *args, key=(*map(stamp, files),), ok=(0, 1))
        settings, found = {}, set()
        for origin, entry in zip(listed.paths[::2], listed.paths[1::2], strict=True):
            key, _, settings[key] = entry.partition("\n")
            if origin.startswith("file:"):
                file = os.path.join(checkout.path, origin.removeprefix("file:"))
                included = os.path.join(os.path.dirname(file), os.path.expanduser(settings[key]))
                found |= {file, included} if key.startswith("include") else {file}
        if found.issubset(files):
            return settings
        files += sorted(found.difference(files))


def usual_files(git: Git, checkout: Checkout) -> list[str]:
    """Those that decide a checkout's config, whether they exist or not. An include can depend on HEAD."""
    env = git.environment
    home = env.get("HOME", "")
    return [
        env.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig",
        env.get("GIT_CONFIG_GLOBAL") or f"{home}/.gitconfig",
        f"{env.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/config",
        f"{checkout.common_dir}/config",
        f"{checkout.git_dir}/config.worktree",
        f"{checkout.git_dir}/HEAD",
    ]


def has_own_config(checkout: Checkout) -> bool:
    return os.access(f"{checkout.git_dir}/config.worktree", os.F_OK)

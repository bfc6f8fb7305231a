"""Git's content filters in a mirror: Git LFS is set up, and a filter that the runner lacks is refused."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from tilldawn.core.errors import Invalid
from tilldawn.git.repository import Repository

UNSUPPORTED = "unsupported_repository"
"""The code of an error that no retry on this runner can fix."""
USE_LOCAL = "run the card on the server's machine with `--on local`"

_ATTRIBUTE = re.compile(r"\sfilter=(\S+)")
_LFS_SETTINGS = {
    "filter.lfs.clean": "git-lfs clean -- %f",
    "filter.lfs.smudge": "git-lfs smudge -- %f",
    "filter.lfs.process": "git-lfs filter-process",
    "filter.lfs.required": "true",
    # Whatever the runner's own settings or `.lfsconfig` say, no file stays a pointer.
    "lfs.fetchinclude": "",
    "lfs.fetchexclude": "",
    "lfs.storage": "lfs",
}


async def configured(repository: Repository) -> list[str]:
    """The filters for which the repository's or the user's config names a program."""
    args = ("config", "-z", "--name-only", "--get-regexp", r"^filter\..+\.(clean|smudge|process)$")
    keys = (await repository.git.run(repository.root, *args, ok=(0, 1))).paths
    return sorted({key.removeprefix("filter.").rpartition(".")[0] for key in keys})


async def in_use(repository: Repository, commits: Sequence[str]) -> set[str]:
    """The filters that attributes name, even if no file matches yet: the agent may add one."""
    args = ("grep", "-ahF", "--no-color", "--no-line-number", "--no-column", "filter=", *commits)
    files, env = ":(glob)**/.gitattributes", {"GIT_LITERAL_PATHSPECS": "0"}
    text = (await repository.git.run(repository.root, *args, "--", files, env=env, ok=(0, 1))).text
    with suppress(FileNotFoundError):
        text += "\n" + os.fsdecode((repository.common_dir / "info/attributes").read_bytes())
    rules = [line for line in text.split("\n") if not line.lstrip().startswith("#")]
    return {name for rule in rules for name in _ATTRIBUTE.findall(rule)}


async def require(mirror: Repository, names: set[str]) -> None:
    """Without its filter, a file would be checked out as it is stored, and committed as it is written."""
    # The keys of git-crypt stay in the server's repository, so its program is of no use here.
    usable = {name for name in await configured(mirror) if not name.startswith("git-crypt")} if names else ()
    if lacking := sorted(names.difference(usable)):
        raise Invalid(
            UNSUPPORTED,
            f"Its files use the git filter {lacking[0]}, which this runner does not have, so they would be "
            f"committed unfiltered (with git-crypt, as plaintext). Instead, {USE_LOCAL}.",
        )


async def enable_lfs(mirror: Repository) -> None:
    git, root = mirror.git, mirror.root
    if (await git.run(root, "lfs", "version", ok=(0, 1, 128))).code:
        raise Invalid(
            UNSUPPORTED, f"It uses Git LFS, and this runner has no git-lfs. Install it there, or {USE_LOCAL}."
        )
    async with git.repository_lock(mirror.common_dir):
        known = (await git.run(root, "config", "--local", "-z", "--list")).paths
        for key, value in _LFS_SETTINGS.items():
            if f"{key}\n{value}" not in known:
                await git.run(root, "config", "--", key, value)

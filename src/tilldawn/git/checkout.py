"""Finds a checkout and its git folders by reading files, without starting git."""

import os
import unicodedata
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tilldawn.core.errors import Invalid
from tilldawn.git.process import GitResult, location

Stamp = tuple[int, ...] | None

OPERATIONS = {
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "rebase-merge": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}
"""By the file in the git folder that shows each. A rebase comes first, as it stops in the others."""
_ROOT_REFS = ("CHERRY_PICK_HEAD", "REVERT_HEAD")
"""Those that the reftable format keeps with the other refs, and not as files."""


def stamp(path: str | Path) -> Stamp:
    """Changes whenever the file does; None while there is none."""
    try:
        stat = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@dataclass(frozen=True)
class Checkout:
    """The paths of a working tree and of its git folders."""

    path: Path
    git_dir: Path
    common_dir: Path

    @classmethod
    def at(cls, path: Path, git_dir: Path) -> Self:
        """For a known git folder; the checkout's `.git` is ignored. Neither path has to exist."""
        is_linked = git_dir.parent.name == "worktrees" and git_dir.name != ".git"
        return cls(path, git_dir, git_dir.parent.parent if is_linked else git_dir)

    @classmethod
    def of(cls, top: Path) -> Self | None:
        """The checkout whose top folder this is."""
        git_dir = top / ".git"
        git_dir = _follow(git_dir) if git_dir.is_file() else git_dir.resolve()
        return cls.at(top, git_dir) if (git_dir / "HEAD").is_file() else None

    @classmethod
    def around(cls, path: Path) -> Self:
        try:
            real = Path(os.path.realpath(path, strict=True))
            top = next((top for top in (real, *real.parents) if (top / ".git").exists()), None)
            checkout = cls.of(top) if top else None
        except FileNotFoundError:
            raise Invalid("not_a_repository", f"{path} does not exist.") from None
        except (OSError, ValueError) as error:
            raise Invalid("not_a_repository", f"{path} is not a git checkout ({error}).") from None
        if checkout is None:
            raise Invalid("not_a_repository", f"{path} is not in a git checkout.")
        if not is_plain_text(f"{checkout.path}{checkout.git_dir}"):
            raise Invalid(
                "not_a_repository", f"The path {str(real)!a} has unprintable characters. Rename it."
            )
        return checkout

    @property
    def is_linked(self) -> bool:
        return self.git_dir != self.common_dir

    @property
    def environment(self) -> dict[str, str]:
        """For a read. A partial clone must not fetch what it lacks: its config names the program for that."""
        return location(self.git_dir, self.path) | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}

    async def operation(self, run: Callable[..., Awaitable[GitResult]]) -> str | None:
        """What git has stopped in. `run` runs git in this checkout, which only the reftable format needs."""
        found = {file for file in OPERATIONS if os.access(f"{self.git_dir}/{file}", os.F_OK)}
        if os.access(f"{self.common_dir}/reftable", os.F_OK):
            listed = await run("for-each-ref", "--include-root-refs", "--format=%(refname)", *_ROOT_REFS)
            found.update(listed.text.split())
        return next((name for file, name in OPERATIONS.items() if file in found), None)


def repository_name(top: Path, common_dir: Path) -> str:
    """The same from every worktree of the repository."""
    return (common_dir.parent if common_dir.name in (".git", ".bare") else top).name or "default"


def is_plain_text(path: str) -> bool:
    """Spaces of every kind are allowed, such as the no-break one that macOS puts in names."""
    return all(letter.isprintable() or unicodedata.category(letter) == "Zs" for letter in path)


def _follow(pointer: Path) -> Path:
    with pointer.open("rb") as file:
        target = os.fsdecode(file.readline(8192)).removeprefix("gitdir: ").rstrip("\r\n")
    return Path(os.path.realpath(pointer.parent / target))

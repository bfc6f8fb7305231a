"""Reads refs from their files, in a hundredth of the time that git takes to start.

Only the plain cases are answered here. For all others the answer is None, and the caller asks git.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tilldawn.core.fields import COMMIT

SYMBOLIC = "ref: "
MAX_PACKED = 1 << 20
_BRANCHES = ("refs/heads/", "refs/remotes/")
_PLAIN_NAME = re.compile(r"\w[\w-]*(?:[./]\w[\w-]*)*(?<!\.lock)", re.ASCII)
_SHORT_FORMS = ("refs/{}", "refs/tags/{}", "refs/heads/{}", "refs/remotes/{}", "refs/remotes/{}/HEAD")


@dataclass(frozen=True)
class Ref:
    """A ref's full name and its commit."""

    name: str
    commit: str | None
    """None if there is no such ref."""


def read(common_dir: Path, name: str) -> Ref | None:
    """Takes the full name of a ref that all worktrees share."""
    if _PLAIN_NAME.fullmatch(name) and not os.access(f"{common_dir}/reftable", os.F_OK):
        with suppress(OSError):
            # In this order, since git packs a ref before it deletes the loose one.
            value = _first_line(f"{common_dir}/{name}")
            value = _packed(common_dir, name) if value is None else value
            return Ref(name, value) if value is None or COMMIT.fullmatch(value) else None
    return None


def head(git_dir: Path, common_dir: Path) -> Ref | None:
    """The branch that a checkout is on."""
    with suppress(OSError):
        if (value := _first_line(f"{git_dir}/HEAD") or "").startswith(f"{SYMBOLIC}refs/heads/"):
            return read(common_dir, value.removeprefix(SYMBOLIC))
    return None


def branch(common_dir: Path, name: str) -> Ref | None:
    """The local or remote-tracking branch that a full name stands for, or a short one and nothing else."""
    if name.startswith(_BRANCHES):
        return read(common_dir, name)
    if name.isupper() or COMMIT.fullmatch(name.lower()):
        return None
    meanings = [read(common_dir, form.format(name)) for form in _SHORT_FORMS]
    match [ref for ref in meanings if ref is None or ref.commit]:
        case [Ref() as only] if only.name.startswith(_BRANCHES):
            return only
    return None


def _first_line(path: str) -> str | None:
    try:
        file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            return os.fsdecode(os.read(file, 4096)).strip()
        finally:
            os.close(file)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def _packed(common_dir: Path, name: str) -> str | None:
    """Empty if the file is too long to search."""
    try:
        with open(f"{common_dir}/packed-refs", "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_PACKED:
                return ""
            packed = file.read()
    except FileNotFoundError:
        return None
    end = packed.find(f" {name}\n".encode())
    return None if end < 0 else os.fsdecode(packed[packed.rfind(b"\n", 0, end) + 1 : end])

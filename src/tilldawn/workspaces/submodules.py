"""Edits inside submodules. Git would look for them under each submodule's config, so we do it ourselves."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tilldawn.git.checkout import Checkout
from tilldawn.git.process import Git
from tilldawn.git.process_pool import Urgency
from tilldawn.git.state.facts import CommitFacts
from tilldawn.git.state.status import WorktreeStatus, outside, read_status

_PATH = re.compile(r'^\s*path\s*=\s*"?(.+?)"?\s*$', re.MULTILINE)


@dataclass
class _Submodule:
    checkout: Checkout
    facts: CommitFacts
    inner: "Submodules"
    status: WorktreeStatus = field(default_factory=WorktreeStatus)


class Submodules:
    """Finds uncommitted changes in a checkout's submodules, recursively."""

    def __init__(self, git: Git, parent: Checkout) -> None:
        self._git, self._top = git, parent.path
        self._all: dict[str, _Submodule] = {}
        self._is_read = False

    async def read(self, paths: Collection[str] | None, urgency: Urgency) -> None:
        """Looks again at those in `paths`, or at all."""
        untouched = outside(self._all, paths) if paths is not None and self._is_read else set()
        self._is_read, found = False, {}
        for name, checkout in self._checked_out():
            each = self._all.get(name)
            if each is None or each.checkout != checkout:
                each = _Submodule(
                    checkout, CommitFacts(self._git, checkout.common_dir), Submodules(self._git, checkout)
                )
            if name not in untouched:
                each.status = await read_status(await each.facts.read_only_git(checkout, urgency), None)
                await each.inner.read(None, urgency)
            found[name] = each
        self._all, self._is_read = found, True

    def dirty(self) -> set[str]:
        return {
            name
            for name, each in self._all.items()
            if each.status.changed or each.status.untracked or each.inner.dirty()
        }

    def ignored(self) -> set[str]:
        return {
            f"{name}/{path}"
            for name, each in self._all.items()
            for path in each.status.ignored | each.inner.ignored()
        }

    def git_dirs(self) -> set[Path]:
        return {
            path for each in self._all.values() for path in (each.checkout.git_dir, *each.inner.git_dirs())
        }

    def _checked_out(self) -> Iterator[tuple[str, Checkout]]:
        listing = self._top / ".gitmodules"
        for name in _PATH.findall(os.fsdecode(listing.read_bytes())) if listing.is_file() else ():
            folder = self._top / name
            # A name that leads out through `..` or a symlink is no submodule.
            is_inside = self._top in folder.parents and Path(os.path.realpath(folder)) == folder
            if is_inside and (checkout := Checkout.of(folder)):
                yield name, checkout

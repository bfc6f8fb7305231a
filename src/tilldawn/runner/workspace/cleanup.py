"""Takes a finished card's folder off this machine, in two steps: save its work, then erase it."""

import asyncio
import filecmp
import os
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Literal, Protocol

import psutil

from tilldawn.core.errors import Invalid
from tilldawn.core.fields import Model
from tilldawn.git import removal
from tilldawn.git.process import GitError
from tilldawn.git.removal import Unsavable
from tilldawn.git.repository import Repository
from tilldawn.git.worktree import Worktree
from tilldawn.runner.machine import Machine
from tilldawn.runner.workspace.folders import FolderState, forget

Unsaved = Literal["keep", "discard"]
"""What becomes of a folder with files that no ref can hold."""
KEEP_ERRORS = (Unsavable, GitError, Invalid, OSError)


class FinishedFolder(Model):
    """A folder that is no longer needed."""

    folder: str
    repo: str | None
    git_dir: str | None
    branch: str | None
    unsaved: Unsaved
    saved_as: str | None = None
    """The ref that an earlier attempt has saved the work in."""

    @property
    def ref(self) -> str:
        return f"refs/tilldawn/saved/{self.folder}"


class FolderRemover(Protocol):
    """Removes finished folders, on this machine or on a remote runner."""

    async def save(self, finished: FinishedFolder) -> str | None:
        """Returns the ref that holds the work. Raises one of `KEEP_ERRORS` if the folder must stay."""

    async def erase(self, finished: FinishedFolder) -> None: ...


class LocalRemover:
    """Removes one batch of folders here. It keeps those that a process was in at the batch's start."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._in_use = machine, _folders_in_use()

    async def save(self, finished: FinishedFolder) -> str | None:
        folder, saved_as = self._machine.home.work / finished.folder, None
        if folder.is_symlink():
            raise Unsavable("it has been replaced by a link")
        if folder in self._in_use:
            raise Unsavable(f"process {self._in_use[folder]} is working in it")
        try:
            if finished.repo:
                worktree = await self._worktree(finished)
                if finished.saved_as and not folder.exists():
                    saved_as = finished.saved_as
                elif folder.exists() or worktree.git_dir.exists():
                    await removal.preserve(worktree, finished.ref)
                    saved_as = finished.ref
                if folder.exists():
                    await self._require_nothing_left(worktree)
            elif folder.exists() and any(folder.iterdir()):
                raise Unsavable("it has no repository, so its files exist nowhere else")
        except KEEP_ERRORS:
            if finished.unsaved == "keep":
                raise
        return saved_as

    async def erase(self, finished: FinishedFolder) -> None:
        folder = self._machine.home.work / finished.folder
        if finished.repo:
            trash = folder.with_name(f".removing-{folder.name}")
            with suppress(FileNotFoundError):
                folder.rename(trash)
            await removal.erase(trash)
            with suppress(Invalid):  # the repository itself is gone
                worktree = await self._worktree(finished)
                await removal.unregister(worktree.repository, worktree.git_dir)
        elif finished.unsaved == "discard":
            await removal.erase(folder)
        elif folder.exists():
            folder.rmdir()
        await forget(self._machine.home, finished.folder)

    async def _worktree(self, finished: FinishedFolder) -> Worktree:
        assert finished.repo and finished.git_dir and finished.branch
        home, repository = (
            self._machine.home,
            await Repository.discover(self._machine.git, Path(finished.repo)),
        )
        state = FolderState.read(home, finished.folder)
        place = home.work / finished.folder, Path(finished.git_dir)
        return Worktree(repository, *place, finished.branch, state.private, state.left_out)

    async def _require_nothing_left(self, worktree: Worktree) -> None:
        """Ignored files may be secrets, so they are never put in a ref. They keep the worktree instead."""
        tracked = await removal.tracked_folders(worktree)

        def is_irreplaceable(name: str) -> bool:
            # A folder of the project's own is not rebuilt, even if it is called `build`.
            paths = accumulate(name.split("/"), "{}/{}".format)
            parts = (path.rpartition("/")[2] for path in paths if path not in tracked)
            if name not in worktree.private and any(map(self._machine.is_disposable, parts)):
                return False
            theirs, ours = worktree.repository.root / name, worktree.path / name
            return not (theirs.is_file() and ours.is_file() and filecmp.cmp(theirs, ours, shallow=False))

        names = await removal.left_out(worktree)
        if irreplaceable := await asyncio.to_thread(
            lambda: [name for name in names if is_irreplaceable(name)]
        ):
            more = f" and {len(irreplaceable) - 3} more" if len(irreplaceable) > 3 else ""
            raise Unsavable(
                f"it holds ignored files that exist nowhere else: {', '.join(irreplaceable[:3])}{more}"
            )


def _folders_in_use() -> dict[Path, int]:
    """Each folder that a process, such as the user's shell, is in or below. Our own git only reads there."""
    found = {each.pid: each.info for each in psutil.process_iter(["cwd", "ppid", "name"])}
    # Between fork and exec, a child still has this process's name.
    names = ("git", psutil.Process().name())
    own = {pid for pid, info in found.items() if info["ppid"] == os.getpid() and info["name"] in names}
    gits = {pid for pid in own if found[pid]["name"] == "git"}
    own |= {pid for pid, info in found.items() if info["ppid"] in gits}
    places = {info["cwd"]: pid for pid, info in found.items() if info["cwd"] and pid not in own}
    return {folder: pid for place, pid in places.items() for folder in (Path(place), *Path(place).parents)}

"""Takes a finished card's folder off this machine, in two steps: save its work, then erase it."""

import asyncio
import filecmp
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
from tilldawn.runner.workspace.folders import FolderState, state_file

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
    """What an earlier try has written down."""

    @property
    def ref(self) -> str:
        return f"refs/tilldawn/saved/{self.folder}"


class FolderRemover(Protocol):
    async def save(self, spent: FinishedFolder) -> str | None:
        """Returns the ref that holds the work. Raises one of `KEEP_ERRORS` if the folder must stay."""

    async def erase(self, spent: FinishedFolder) -> None: ...


class LocalRemover:
    """For one batch of folders: it knows where processes were when it was made."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._visited = machine, _visited_folders()

    async def save(self, spent: FinishedFolder) -> str | None:
        folder, saved_as = self._machine.home.work / spent.folder, None
        if folder.is_symlink():
            raise Unsavable("it has been replaced by a link")
        if folder in self._visited:
            raise Unsavable(f"process {self._visited[folder]} is working in it")
        try:
            if spent.repo:
                worktree = await self._worktree(spent)
                if spent.saved_as and not folder.exists():
                    saved_as = spent.saved_as
                elif folder.exists() or worktree.git_dir.exists():
                    await removal.preserve(worktree, spent.ref)
                    saved_as = spent.ref
                if folder.exists():
                    await self._require_nothing_left(worktree)
            elif folder.exists() and any(folder.iterdir()):
                raise Unsavable("it has no repository, so its files exist nowhere else")
        except KEEP_ERRORS:
            if spent.unsaved == "keep":
                raise
        return saved_as

    async def erase(self, spent: FinishedFolder) -> None:
        folder = self._machine.home.work / spent.folder
        if spent.repo:
            trash = folder.with_name(f".removing-{folder.name}")
            with suppress(FileNotFoundError):
                folder.rename(trash)
            await removal.erase(trash)
            with suppress(Invalid):  # the repository itself is gone
                worktree = await self._worktree(spent)
                await removal.unregister(worktree.repository, worktree.git_dir)
        elif spent.unsaved == "discard":
            await removal.erase(folder)
        elif folder.exists():
            folder.rmdir()
        state_file(self._machine.home, spent.folder).unlink(missing_ok=True)

    async def _worktree(self, spent: FinishedFolder) -> Worktree:
        assert spent.repo and spent.git_dir and spent.branch
        home, repository = self._machine.home, await Repository.discover(self._machine.git, Path(spent.repo))
        state = FolderState.read(home, spent.folder)
        return Worktree(
            repository, home.work / spent.folder, Path(spent.git_dir), spent.branch, state.private
        )

    async def _require_nothing_left(self, worktree: Worktree) -> None:
        """Ignored files may be secrets, so they are never put in a ref. They keep the worktree instead."""
        tracked = await removal.tracked_folders(worktree)

        def is_precious(name: str) -> bool:
            # A folder of the project's own is not rebuilt, even if it is called `build`.
            paths = accumulate(name.split("/"), "{}/{}".format)
            parts = (path.rpartition("/")[2] for path in paths if path not in tracked)
            if name not in worktree.private and any(map(self._machine.is_disposable, parts)):
                return False
            theirs, ours = worktree.repository.root / name, worktree.path / name
            return not (theirs.is_file() and ours.is_file() and filecmp.cmp(theirs, ours, shallow=False))

        names = await removal.left_out(worktree)
        if precious := await asyncio.to_thread(lambda: [name for name in names if is_precious(name)]):
            more = f" and {len(precious) - 3} more" if len(precious) > 3 else ""
            raise Unsavable(
                f"it holds ignored files that exist nowhere else: {', '.join(precious[:3])}{more}"
            )


def _visited_folders() -> dict[Path, int]:
    """Each folder that a process, such as the user's shell, is in or below."""
    places = {each.info["cwd"]: each.pid for each in psutil.process_iter(["cwd"]) if each.info["cwd"]}
    return {folder: pid for place, pid in places.items() for folder in (Path(place), *Path(place).parents)}

"""Removes a worktree without losing its contents.

`git worktree remove` loses ignored files, commits on a detached HEAD and assume-unchanged edits, and
`git worktree prune` would also drop the user's worktrees on disks that are not mounted. So neither is used.
"""

import asyncio
import os
import shutil
import stat
from pathlib import Path

from tilldawn.git.process import GitResult, location, nul_separated
from tilldawn.git.repository import Repository
from tilldawn.git.worktree import STAGE_PATHS, Worktree

_BUSY = {
    "locked": "it is locked (`git worktree unlock` frees it)",
    "rebase-merge": "a rebase is under way in it",
    "rebase-apply": "a rebase is under way in it",
    "BISECT_LOG": "a bisection is under way in it",
    "modules": "it holds the repositories of submodules",
}


class Unsavable(Exception):
    """The worktree holds something that a commit cannot."""


async def left_out(worktree: Worktree) -> list[str]:
    """The files that `preserve` does not save: the ignored, the private and the very large ones."""
    kept_out = (name.rstrip("/") for name in (*worktree.private, *worktree.left_out))
    return [
        *(name for name in kept_out if os.path.lexists(worktree.path / name)),
        *await worktree.ignored([]),
    ]


async def tracked_folders(worktree: Worktree) -> set[str]:
    return set((await worktree.run("ls-tree", "-r", "-d", "-z", "--name-only", "HEAD")).paths)


async def preserve(worktree: Worktree, ref: str) -> None:
    """Points `ref` at a commit of the folder's files, which descends from all that only this worktree knows.

    Neither the branch nor the folder changes. If the folder is gone, its commits and index are still saved.
    """
    for name, reason in _BUSY.items():
        if (worktree.git_dir / name).exists():
            raise Unsavable(reason)
    repository = worktree.repository
    async with repository.git.checkout_lock(worktree.git_dir):
        copy = _IndexCopy(worktree, await repository.write_config())
        tips = await copy.tips()
        trees = [await copy.staged(), *([await copy.files()] if worktree.path.exists() else [])]
        for tree in trees:
            if len(tips) != 1 or tree != (await copy.run("rev-parse", f"{tips[0]}^{{tree}}")).text:
                parents = [flag for tip in tips for flag in ("-p", tip)]
                message = f"Left in the worktree of {worktree.branch}"
                tips = [(await copy.run("commit-tree", tree, *parents, "-m", message)).text]
        await copy.run("update-ref", ref, tips[0])


class _IndexCopy:
    """Works on a copy of the worktree's index."""

    def __init__(self, worktree: Worktree, config: dict[str, str]) -> None:
        self._worktree, self._config = worktree, config | {"core.sparseCheckout": "false"}
        self._index = worktree.git_dir / "index-to-save"
        self._index.with_suffix(".lock").unlink(missing_ok=True)
        shutil.copy(worktree.git_dir / "index", self._index)

    async def run(self, *args: str, stdin: bytes | None = None) -> GitResult:
        worktree = self._worktree
        folder = worktree.path if worktree.path.exists() else worktree.git_dir
        env = location(worktree.git_dir, folder, self._index)
        return await worktree.repository.git.run(folder, *args, stdin=stdin, env=env, config=self._config)

    async def tips(self) -> list[str]:
        """The branch, and whatever HEAD is or once was at, since its log goes with the worktree."""
        names = (f"refs/heads/{self._worktree.branch}", "HEAD", "MERGE_HEAD")
        now = await self.run("rev-list", "--ignore-missing", "--no-walk=unsorted", *names, "--")
        before = await self.run("rev-list", "--walk-reflogs", "HEAD", "--")
        commits = dict.fromkeys([*now.text.split(), *before.text.split()])
        return (await self.run("merge-base", "--independent", *commits)).text.split()

    async def staged(self) -> str:
        if self._worktree.private:
            await self.run("update-index", "--force-remove", "--", *self._worktree.private)
        tree = (await self.run("write-tree")).text
        # An index made anew has no assume-unchanged marks to hide an edit behind.
        self._index.unlink()
        await self.run("read-tree", tree)
        return tree

    async def files(self) -> str:
        listed = await self.run("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        unsaved = self._worktree.committable(listed.paths)
        entries = (await self.run("ls-files", "-z", "--stage")).paths
        links = [entry.partition("\t")[2] for entry in entries if entry.startswith("160000")]
        nested = [path for path in unsaved if path.endswith("/")]
        nested += [path for path in links if any((self._worktree.path / path).glob("*"))]
        if nested:
            raise Unsavable(f"{nested[0]} is a repository of its own")
        await self.run(*STAGE_PATHS, stdin=nul_separated(unsaved))
        return (await self.run("write-tree")).text


async def unregister(repository: Repository, git_dir: Path) -> None:
    """Makes the repository forget one worktree."""
    async with repository.git.repository_lock(repository.common_dir):
        await erase(repository.common_dir / "worktrees" / git_dir.name)


async def erase(folder: Path) -> None:
    """Deletes a folder or a file if it is there, also where a tool has made parts of it read-only."""

    def delete() -> None:
        folder.chmod(stat.S_IRWXU)
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)

    if folder.is_symlink() or not folder.is_dir():
        folder.unlink(missing_ok=True)
    else:
        await asyncio.to_thread(delete)

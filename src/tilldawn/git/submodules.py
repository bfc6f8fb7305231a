"""Fills a worktree's submodules from the user's own checkout, as plain files, and notices edits to them."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from tilldawn.git.checkout import Checkout
from tilldawn.git.process import Git, GitResult
from tilldawn.git.worktree import Worktree

MAX_DEPTH = 5


@dataclass(frozen=True)
class FilledSubmodule:
    """A submodule that the user has checked out. It gets no `.git`, whose config could name a program."""

    git: Git
    git_dir: Path
    folder: Path
    index: Path
    commit: str

    async def run(self, *args: str, ok: tuple[int, ...] = (0,)) -> GitResult:
        place = {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": self.folder, "GIT_INDEX_FILE": self.index}
        env = {name: str(path) for name, path in place.items()}
        return await self.git.run(self.folder, *args, env=env, config={"submodule.recurse": "false"}, ok=ok)


async def fill(worktree: Worktree) -> None:
    """Checks out each submodule's commit. Where an earlier one was checked out, edits are kept."""
    async for each in _submodules(worktree):
        await each.run("read-tree", "-m", "-u", each.commit, ok=(0, 128))


async def edited(worktree: Worktree) -> list[str]:
    """The files in submodules that differ from the commit that the branch names."""
    found = []
    async for each in _submodules(worktree):
        if each.index.exists():
            listed = await each.run("ls-files", "-z", "--modified", "--others", "--exclude-standard")
            found += [str((each.folder / name).relative_to(worktree.path)) for name in listed.paths]
    return found


async def names(worktree: Worktree) -> list[str]:
    """The names in `.gitmodules` of the submodules that are filled."""
    if not (worktree.path / ".gitmodules").exists():
        return []
    args = ("config", "-z", "--blob", "HEAD:.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    entries = (entry.partition("\n") for entry in (await worktree.run(*args, ok=(0, 1, 128))).paths)
    return [
        key[len("submodule.") : -len(".path")] for key, _, path in entries if _index(worktree, path).exists()
    ]


def _index(worktree: Worktree, path: str) -> Path:
    return worktree.git_dir / f"submodule-{path.replace('/', '%')}.index"


async def _submodules(
    worktree: Worktree, parent: FilledSubmodule | None = None, depth: int = 0
) -> AsyncIterator[FilledSubmodule]:
    owner, top = (parent, parent.folder) if parent else (worktree, worktree.path)
    if not (top / ".gitmodules").exists() or depth > MAX_DEPTH:
        return
    for entry in (await owner.run("ls-files", "-z", "--stage")).paths:
        if not entry.startswith("160000 "):
            continue
        folder = top / entry.partition("\t")[2]
        path = str(folder.relative_to(worktree.path))
        # Sandboxed code may have put a link in its place.
        if (
            folder.resolve() == folder
            and folder.is_dir()
            and (own := Checkout.of(worktree.repository.root / path))
        ):
            found = FilledSubmodule(
                worktree.repository.git, own.git_dir, folder, _index(worktree, path), entry.split()[1]
            )
            yield found
            async for nested in _submodules(worktree, found, depth + 1):
                yield nested

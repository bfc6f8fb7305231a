"""A card's worktree. Everything in its folder, the `.git` file included, is untrusted.

So every call names the git folder recorded at creation, and none looks into a nested repository,
whose config could name a program. That rules out `git add -A`, `git commit` and a plain `git status`.
"""

import asyncio
import shutil
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from tilldawn.git.checkout import Checkout, stamp
from tilldawn.git.config import usual_files
from tilldawn.git.process import GitError, GitResult, lines, location, nul_separated
from tilldawn.git.repository import Repository
from tilldawn.git.shortcuts import racy_index, refs

STAGE_PATHS = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
SMALL_INDEX = 16 << 10
"""Of about 200 files, which git reads in the time that it takes to start."""

_PLACEHOLDER = ".tilldawn-stand-in"
"""Never on disk, so staging takes it out of the index again."""
_OPERATIONS = ("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "AUTO_MERGE", "CHERRY_PICK_HEAD", "REVERT_HEAD")


@dataclass(frozen=True)
class Tip:
    """A branch's newest commit and its tree."""

    commit: str
    tree: str


@dataclass
class Worktree:
    """Commits, merges and inspects the files of one card's worktree."""

    repository: Repository
    path: Path
    git_dir: Path
    branch: str
    private: list[str] = field(default_factory=list)
    """Paths that are never committed, whatever the ignore rules come to say."""
    left_out: list[str] = field(default_factory=list)
    """Files, and folders with a final slash, whose changes are not committed."""
    was_clean: bool = False
    """`create` has left no file that git takes for changed, as line endings and filters can make it do."""
    _config: dict[str, str] = field(default_factory=dict)

    @classmethod
    async def adopt(cls, repository: Repository, path: Path, branch: str, commit: str) -> Self:
        """Makes a worktree of a folder that belonged to another repository. Its files stay as they are."""
        fresh = await cls.create(repository, path.with_name(f".new-{path.name}") / path.name, branch, commit)
        (fresh.git_dir / "gitdir").write_bytes(bytes(path / ".git") + b"\n")
        (fresh.path / ".git").replace(path / ".git")
        shutil.rmtree(fresh.path.parent)
        # The registration that a moved repository has brought along would hold the branch a second time.
        for link in repository.common_dir.glob("worktrees/*/gitdir"):
            if link.parent != fresh.git_dir and link.read_bytes().strip() == bytes(path / ".git"):
                shutil.rmtree(link.parent)
        return cls(repository, path, fresh.git_dir, branch)

    @classmethod
    async def create(cls, repository: Repository, path: Path, branch: str, commit: str) -> Self:
        """Checks out `branch`, new at `commit` if need be, over whatever an earlier try left."""
        git, common_dir, config = repository.git, repository.common_dir, await repository.write_config()
        if path.exists():
            await asyncio.to_thread(shutil.rmtree, path)
        async with git.checkout_slot(common_dir):
            async with git.repository_lock(common_dir):
                exists = await repository.resolve(f"refs/heads/{branch}")
                what = (str(path), branch) if exists else ("--no-track", "-b", branch, str(path), commit)
                # Forced twice, it takes over the registration of a folder that is gone, even a locked one.
                options = ("-q", "-f", "-f", "--no-checkout")
                await git.run(repository.root, "worktree", "add", *options, *what, config=config)
            # A `worktree add` that outlives a killed runner and fails deletes the folder, so check out here.
            if (added := Checkout.of(path)) is None:
                raise GitError(f"The new worktree {path} has been removed.")
            worktree = cls(repository, path, added.git_dir, branch)
            await worktree._check_out(exists or commit)
        return worktree

    async def _check_out(self, commit: str) -> None:
        git, common_dir, index = self.repository.git, self.repository.common_dir, self.git_dir / "index"
        # Whole, so that a card's check and its merge check see the same files.
        (self.git_dir / "info/sparse-checkout").unlink(missing_ok=True)
        if (keys := common_dir / "git-crypt").is_dir() and not (self.git_dir / keys.name).exists():
            (self.git_dir / keys.name).symlink_to(keys)  # git-crypt looks for them in each worktree's folder
        rules = [*usual_files(git, self.repository.checkout), f"{common_dir}/info/attributes"]
        key = (commit, *map(stamp, rules))
        async with self.writing():
            await self.run("read-tree", "--reset", "-u", commit)
            self.was_clean = index.stat().st_size <= SMALL_INDEX and bool(git.clean_checkouts.find(key))
            if not self.was_clean:
                compares_all = await asyncio.to_thread(racy_index.date_back, self.path, index)
                refreshed = await self.run("update-index", "--ignore-submodules", "--refresh", ok=(0, 1, 128))
                self.was_clean = refreshed.code == 0
                git.clean_checkouts.put(key, self.was_clean and compares_all)

    async def run(self, *args: str, **options: Any) -> GitResult:
        place = location(self.git_dir, self.path)
        return await self.repository.git.run(self.path, *args, env=place, config=self._config, **options)

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Takes the worktree's lock. Only for when no process of the card is alive."""
        async with self.repository.git.checkout_lock(self.git_dir):
            self._config = await self.repository.write_config()
            (self.git_dir / "index.lock").unlink(missing_ok=True)
            yield

    async def tip(self) -> Tip:
        ref = f"refs/heads/{self.branch}"
        if (found := refs.read(self.repository.common_dir, ref)) and found.commit:
            return Tip(found.commit, await self.repository.tree_of(found.commit))
        return Tip(*(await self.run("rev-parse", ref, f"{ref}^{{tree}}")).text.split())

    def resting_at(self) -> str | None:
        """The branch's commit, if git's files show that HEAD is on the branch and no merge is under way."""
        head = refs.head(self.git_dir, self.repository.common_dir)
        if head and head.name == f"refs/heads/{self.branch}" and not (self.git_dir / "MERGE_HEAD").exists():
            return head.commit
        return None

    async def save(self, message: str, pin: str | None = None, unsaved: list[str] | None = None) -> Tip:
        """Puts all that is in the folder on the branch, wherever HEAD was left. The ref `pin` follows.

        A caller that has just listed the `unsaved` files can pass them.
        """
        async with self.writing():
            return await self._commit(message, pin, unsaved)

    async def move_branch(self, commit: str) -> None:
        async with self.writing():
            await self.run("update-ref", f"refs/heads/{self.branch}", commit)
            await self.run("symbolic-ref", "HEAD", f"refs/heads/{self.branch}")

    async def switch(self, tree: str, keep_edits: bool = True) -> list[str]:
        """Gives the index and the folder the files of `tree`, and returns those that differ."""
        async with self.writing():
            old = (await self.run("write-tree")).text
            await self.run("read-tree", "--reset", "-u", *([old] if keep_edits else []), tree)
        return (await self.run("diff-tree", "-r", "-z", "--name-only", old, tree)).paths

    async def merge(self, commit: str) -> list[str]:
        """Merges `commit` in. Conflicts are committed with their markers, and their paths returned."""
        async with self.writing():
            options = (
                "--ff",
                "--no-edit",
                "--no-squash",
                "--commit",
                "--no-autostash",
                "--no-verify-signatures",
            )
            merged = await self.run("merge", "-q", *options, commit, ok=(0, 1))
            if merged.code == 0:
                return []
            unmerged = (await self.run("ls-files", "-z", "--unmerged")).unmerged_paths
            if not unmerged:
                raise GitError(merged.error or merged.text)
            await self._commit(f"Merge {commit[:12]}, with conflicts to resolve")
            return unmerged

    async def holds(self, commit: str) -> bool:
        return (await self.run("merge-base", "--is-ancestor", commit, "HEAD", ok=(0, 1))).code == 0

    async def set_aside(self, ref: str, unsaved: list[str] | None = None) -> None:
        """Returns the folder to the branch's tip, and keeps what differed under `ref`."""
        async with self.writing():
            tree, tip = await self._stage(unsaved), await self.tip()
            if tree != tip.tree:
                kept = await self.run("commit-tree", tree, "-p", tip.commit, "-m", "Left by a check")
                await self.run("update-ref", ref, kept.text)
                await self.run("read-tree", "--reset", "-u", tree, tip.commit)

    async def with_markers(self, paths: Iterable[str]) -> list[str]:
        """Those of `paths` that hold conflict markers at HEAD."""
        found = await self.run("grep", "-lzE", "^(<{7}|>{7}) ", "HEAD", "--", *paths, ok=(0, 1))
        return [path.removeprefix("HEAD:") for path in found.paths]

    async def touched(self, since: str, paths: Sequence[str]) -> list[str]:
        """The files under `paths` that differ from `since`, committed or not."""
        committed = await self.run("diff-tree", "-r", "-z", "--name-only", since, "HEAD", "--", *paths)
        return sorted({*committed.paths, *await self.unsaved(paths)})

    async def uncommitted(self) -> list[str]:
        """The files that differ from the branch, staged or not."""
        staged = await self.run(
            "diff-index", "--cached", "-z", "--name-only", f"refs/heads/{self.branch}", "--"
        )
        return sorted({*self.committable(staged.paths), *await self.unsaved()})

    async def refresh_index(self) -> None:
        """After commits that were made with another index. The files stay as they are."""
        async with self.writing():
            await self.run("read-tree", "--reset", f"refs/heads/{self.branch}")

    async def untracked(self, *options: str) -> list[str]:
        """A folder that holds no tracked file stands for all that is in it."""
        listed = await self.run("ls-files", "-z", "--others", "--directory", *options)
        return [name.rstrip("/") for name in listed.paths]

    async def ignored(self, paths: Sequence[str]) -> list[str]:
        listed = await self.run("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *paths)
        return [path for path in listed.paths if path not in self.private]

    async def new_folders(self) -> list[Path]:
        """The outermost ones that hold files, none of which is tracked."""
        options = ("--others", "--exclude-standard", "--directory", "--no-empty-directory")
        return [
            self.path / name for name in (await self.run("ls-files", "-z", *options)).paths if name[-1] == "/"
        ]

    def committable(self, paths: Iterable[str]) -> list[str]:
        files, folders = (
            {*self.private, *self.left_out},
            tuple(each for each in self.left_out if each[-1] == "/"),
        )
        return [path for path in paths if path not in files and not path.startswith(folders)]

    async def unsaved(self, paths: Sequence[str] = ()) -> list[str]:
        listed = await self.run(
            "ls-files", "-z", "--modified", "--others", "--exclude-standard", "--", *paths
        )
        return self.committable(listed.paths)

    async def _stage(self, listed: list[str] | None) -> str:
        unsaved = await self.unsaved() if listed is None else listed
        # Git lists a nested repository as one folder, unless the index has a path inside it.
        while nested := [path for path in unsaved if path.endswith("/")]:
            blob = (await self.run("hash-object", "-w", "--stdin", stdin=b"")).text
            entries = nul_separated(f"100644 {blob}\t{path}{_PLACEHOLDER}" for path in nested)
            await self.run("update-index", "--add", "--replace", "-z", "--index-info", stdin=entries)
            if set(nested) & set(unsaved := await self.unsaved()):
                raise GitError(f"The nested repository {nested[0]} cannot be committed.")
        if unsaved:
            await self.run(*STAGE_PATHS, stdin=nul_separated(sorted(unsaved)))
        if self.private:
            await self.run("update-index", "--force-remove", "--", *self.private)
        return (await self.run("write-tree")).text

    async def _commit(self, message: str, pin: str | None = None, unsaved: list[str] | None = None) -> Tip:
        tree, ref, resting = await self._stage(unsaved), f"refs/heads/{self.branch}", self.resting_at()
        parents = [resting] if resting else await self._loose_ends()
        if len(parents) == 1 and await self.repository.tree_of(parents[0]) == tree:
            commit = parents[0]
        else:
            flags = [flag for parent in parents for flag in ("-p", parent)]
            commit = (await self.run("commit-tree", tree, *flags, stdin=message.encode() + b"\n")).text
            self.repository.git.trees.put(commit, tree)
        names = [name for name in (ref, pin) if name]
        if any(refs.read(self.repository.common_dir, name) != refs.Ref(name, commit) for name in names):
            updates = lines(f"update {name} {commit}" for name in names)
            await self.run("update-ref", "-m", "tilldawn: save", "--stdin", stdin=updates)
        if not resting:
            await self.run("symbolic-ref", "HEAD", ref)
        for name in _OPERATIONS:
            (self.git_dir / name).unlink(missing_ok=True)
        return Tip(commit, tree)

    async def _loose_ends(self) -> list[str]:
        """An unsandboxed command may have left commits on another branch, or a merge half done."""
        names = (f"refs/heads/{self.branch}", "HEAD", "MERGE_HEAD")
        ends = (
            await self.run("rev-list", "--ignore-missing", "--no-walk=unsorted", *names, "--")
        ).text.split()
        needed = (await self.run("merge-base", "--independent", *ends)).text.split() if ends[1:] else ends
        return [end for end in ends if end in needed]

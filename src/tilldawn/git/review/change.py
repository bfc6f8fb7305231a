"""A card's own change: where it starts, and how it applies to another commit. Nothing is checked out."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tilldawn.git.process import GitError, GitResult, location, nul_separated
from tilldawn.git.repository import Repository
from tilldawn.git.worktree import STAGE_PATHS
from tilldawn.protocol.jobs import Inputs

_CONFLICT = re.compile(rb"^<{7} .*?^>{7} [^\n]*\n?", re.MULTILINE | re.DOTALL)
# So that the same merge is the same commit, whoever makes it and when.
_FIXED = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "tilldawn"), ("EMAIL", "tilldawn@localhost"), ("DATE", "@1000000000 +0000"))
}
_MAX_COMBINED = 64
_COMBINED: dict[tuple[Path, tuple[str, ...]], str] = {}


@dataclass(frozen=True)
class Applied:
    """The result of a three-way merge."""

    tree: str
    conflicts: list[str]
    """These files are in the tree with their conflict markers."""


@dataclass(frozen=True)
class Change:
    """The difference between two commits."""

    repository: Repository
    since: str
    commit: str

    @classmethod
    async def own(cls, repository: Repository, commit: str, inputs: Inputs) -> "Change":
        """What `commit` adds to those of a card's inputs that it holds."""
        is_rebased = not inputs.rebased or await _holds_if_present(repository, commit, inputs.rebased)
        others = [*inputs.branches, *inputs.commits, *(() if is_rebased else inputs.earlier)]
        return await cls.beyond(repository, commit, others)

    @classmethod
    async def beyond(cls, repository: Repository, commit: str, others: Iterable[str]) -> "Change":
        """What `commit` adds to all that it shares with `others`. Those that are gone are left out."""
        run = partial(repository.git.run, repository.root)
        listed = await run("rev-list", "--ignore-missing", "--no-walk", "--end-of-options", *others, "--")
        if not (shared := await _merge_bases(repository, commit, *listed.text.split())):
            raise GitError("The card's branch and its base have no commit in common.")
        return cls(repository, await _combined(repository, shared) if shared[1:] else shared[0], commit)

    async def paths(self) -> list[str]:
        """A renamed file counts under both of its names."""
        args = ("diff-tree", "-r", "-z", "--name-only", self.since, self.commit)
        return (await self.repository.git.run(self.repository.root, *args)).paths

    async def apply(self, onto: str, ours: str = "the base", theirs: str = "this card") -> Applied:
        """`ours` and `theirs` label the two sides of a conflict."""
        if self.since in (onto, self.commit):
            return Applied(await self.repository.tree_of(self.commit if self.since == onto else onto), [])
        labels = {f"GITHEAD_{onto}": ours, f"GITHEAD_{self.commit}": theirs}
        return await _merge(self.repository, [self.since], onto, self.commit, labels)

    async def outside(self, conflicts: Collection[str]) -> list[str]:
        """For a resolution: the files that it changes anywhere but in their conflicting hunks."""
        run = partial(self.repository.git.run, self.repository.root)
        entries, found = iter((await run("diff-tree", "-r", "-z", self.since, self.commit)).paths), []
        for entry, path in zip(entries, entries, strict=True):
            old_mode, new_mode, old, new, letter = entry[1:].split()
            if path not in conflicts:
                found.append(path)
            elif letter != "A" and old_mode.startswith("100"):
                # Without markers, as in a binary or a deleted file, the whole file is in conflict.
                if len(kept := _CONFLICT.split((await run("cat-file", "blob", old)).out)) == 1:
                    continue
                if new_mode != old_mode or not _keeps((await run("cat-file", "blob", new)).out, kept):
                    found.append(path)
        return found


async def _combined(repository: Repository, commits: list[str]) -> str:
    """A merge of these. It takes several processes for each, and one run asks for it several times."""
    key = repository.common_dir, tuple(commits)
    if (known := _COMBINED.pop(key, None)) and await _holds_if_present(repository, known, commits[0]):
        result = known
    else:
        result = await _merge_halves(repository, commits)
    _COMBINED[key] = result
    if len(_COMBINED) > _MAX_COMBINED:
        del _COMBINED[next(iter(_COMBINED))]
    return result


async def _merge_halves(repository: Repository, commits: list[str]) -> str:
    """Earlier commits win conflicts. One by one, each merge would read all the work before it again."""
    if len(commits) == 1:
        return commits[0]
    middle = (len(commits) + 1) // 2
    ours, theirs = [await _merge_halves(repository, half) for half in (commits[:middle], commits[middle:])]
    bases = await _merge_bases(repository, ours, theirs)
    tree = (await _merge(repository, bases, ours, theirs, {}, "--ours")).tree
    args = ("commit-tree", tree, "-p", ours, "-p", theirs, "-m", "Inputs")
    return (await repository.git.run(repository.root, *args, env=_FIXED)).text


@asynccontextmanager
async def scratch_index(
    repository: Repository, tree: str, env: dict[str, str] | None = None
) -> AsyncIterator[Callable[..., Awaitable[GitResult]]]:
    """Runs git with an index that holds `tree`, and an empty folder for files."""
    config = await repository.write_config() | {"core.sparseCheckout": "false"}
    with TemporaryDirectory(prefix="tilldawn-merge-") as scratch:
        (files := Path(scratch, "files")).mkdir()
        place = location(repository.common_dir, files, Path(scratch, "index"))
        run = partial(repository.git.run, files, env=place | (env or {}), config=config)
        await run("read-tree", tree)
        yield run


async def _merge(
    repository: Repository, bases: list[str], ours: str, theirs: str, labels: dict[str, str], *options: str
) -> Applied:
    # `merge-tree --merge-base` would do, but needs git 2.40.
    async with scratch_index(repository, ours, labels) as run:
        merged, conflicts = await run("merge-recursive", *options, *bases, "--", ours, theirs, ok=(0, 1)), []
        if merged.code:
            if not (conflicts := (await run("ls-files", "-z", "--unmerged")).unmerged_paths):
                raise GitError(merged.error or merged.text)
            # Where a file and a folder collide, git gives the file another name.
            conflicts += (await run("ls-files", "-z", "--others")).paths
            await run(*STAGE_PATHS, stdin=nul_separated(await _stageable(run, conflicts)))
        return Applied((await run("write-tree")).text, conflicts)


async def _stageable(run: Callable[..., Awaitable[GitResult]], conflicts: list[str]) -> list[str]:
    """A submodule in conflict has no file to stage, so it stays at the commit that the base names."""
    entries = (await run("ls-files", "-z", "--unmerged")).paths
    links = [entry.replace(" 2\t", " 0\t", 1) for entry in entries if re.match(r"160000 \w+ 2\t", entry)]
    await run("update-index", "-z", "--index-info", stdin=nul_separated(links))
    return sorted(set(conflicts) - {entry.partition("\t")[2] for entry in links})


async def _merge_bases(repository: Repository, one: str, *others: str) -> list[str]:
    if not others:
        return []
    found = await repository.git.run(repository.root, "merge-base", "--all", one, *others, ok=(0, 1))
    return found.text.split()


async def _holds_if_present(repository: Repository, tip: str, commit: str) -> bool:
    args = ("merge-base", "--is-ancestor", commit, tip)
    return (await repository.git.run(repository.root, *args, ok=(0, 1, 128))).code == 0


def _keeps(text: bytes, parts: list[bytes]) -> bool:
    """Whether `text` is these parts in order, with anything between them."""
    first, *middle, last = parts
    position = len(first)
    for part in middle:
        if (found := text.find(part, position)) < 0:
            return False
        position = found + len(part)
    return text.startswith(first) and text.endswith(last) and position <= len(text) - len(last)

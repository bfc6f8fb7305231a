"""Keeps very large files, and very many new ones, out of a card's commits."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from tilldawn.git.process import nul_separated
from tilldawn.git.worktree import Worktree
from tilldawn.protocol.jobs import CommitLimits


def may_exceed(worktree: Worktree, unsaved: list[str], limits: CommitLimits) -> bool:
    """A quick look that runs no git."""
    return len(unsaved) > limits.new_files or bool(_oversized(worktree, unsaved, limits))


async def leave_out(worktree: Worktree, since: str, unsaved: list[str], limits: CommitLimits) -> list[str]:
    """Returns the files, and the folders with a final slash, that stay uncommitted.

    The whole change from `since` counts, so what an agent has committed by itself is taken back out.
    """
    listed = iter((await worktree.run("diff-tree", "-r", "-z", "--diff-filter=d", since, "HEAD")).paths)
    committed = {path: entry[1:].split() for entry, path in zip(listed, listed, strict=True)}
    changed = sorted({*committed, *unsaved})
    if not may_exceed(worktree, changed, limits):
        return []
    entries = (entry.partition("\t") for entry in (await worktree.run("ls-tree", "-rtlz", since)).paths)
    sizes = {path: int(facts.split()[3].replace("-", "0")) for facts, _, path in entries}
    # The user has committed such a file before, or LFS stores it outside git.
    grown = [
        path for path in _oversized(worktree, changed, limits) if sizes.get(path, 0) <= limits.file_bytes
    ]
    groups = {path: [path] for path in await _not_in_lfs(worktree, grown)}
    new = [path for path in changed if path not in sizes and path not in groups]
    groups |= _largest_groups(new, sizes.keys(), limits.new_files)
    undone = [(path, committed[path]) for paths in groups.values() for path in paths if path in committed]
    if undone:
        as_before = (f"{old_mode} {old}\t{path}" for path, (old_mode, _, old, *_) in undone)
        await worktree.run("update-index", "-z", "--index-info", stdin=nul_separated(as_before))
    return sorted(groups)


def _oversized(worktree: Worktree, paths: Iterable[str], limits: CommitLimits) -> list[str]:
    found = []
    for path in paths:
        with suppress(OSError):
            if (worktree.path / path).lstat().st_size > limits.file_bytes:
                found.append(path)
    return found


async def _not_in_lfs(worktree: Worktree, paths: list[str]) -> list[str]:
    found = (await worktree.run("check-attr", "-z", "--stdin", "filter", stdin=nul_separated(paths))).paths
    return [path for path, value in zip(found[::3], found[2::3], strict=True) if value != "lfs"]


def _largest_groups(new: list[str], known: Iterable[str], limit: int) -> dict[str, list[str]]:
    """Whole new folders go first, since half of a `node_modules` is of no use to anybody."""
    folders, groups = set(known), defaultdict(list)
    for path in new:
        above = [str(each) for each in reversed(PurePosixPath(path).parents[:-1])]
        groups[next((f"{each}/" for each in above if each not in folders), path)].append(path)
    left, count = {}, len(new)
    for name in sorted(groups, key=lambda name: -len(groups[name])):
        if count > limit:
            left[name], count = groups[name], count - len(groups[name])
    return left

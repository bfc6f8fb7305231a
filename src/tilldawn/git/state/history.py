"""Counts how far two commits have diverged."""

from dataclasses import dataclass

from tilldawn.git.state.facts import ReadOnlyGit


@dataclass(frozen=True)
class Divergence:
    """The commits that a head is ahead of and behind its base."""

    ahead: int
    behind: int
    merge_base: str | None


async def divergence(git: ReadOnlyGit, base: str | None, head: str | None) -> Divergence:
    """`head` is None on a branch without commits."""
    if base is None or base == head:
        return Divergence(0, 0, head)
    if head is None:
        return Divergence(0, int((await git.run("rev-list", "--count", base, "--")).text), None)
    listed = await git.run("rev-list", "--left-right", "--parents", f"{base}...{head}", "--")
    counts, parents = {"<": 0, ">": 0}, {"<": {base}, ">": {head}}
    for line in listed.text.splitlines():
        counts[line[0]] += 1
        parents[line[0]].update(line.split()[1:])
    # Each merge base is a tip, or a parent, on both sides. A single candidate saves a process.
    candidates = parents["<"] & parents[">"]
    if len(candidates) > 1:
        candidates = {(await git.run("merge-base", base, head)).text}
    return Divergence(counts[">"], counts["<"], next(iter(candidates), None))

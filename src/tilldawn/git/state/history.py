"""How far two commits have drifted apart."""

from dataclasses import dataclass

from tilldawn.git.state.facts import FactLookup


@dataclass(frozen=True)
class Drift:
    ahead: int
    behind: int
    merge_base: str | None


async def drift(look: FactLookup, base: str | None, head: str | None) -> Drift:
    """`head` is None on a branch without commits."""
    if base is None or base == head:
        return Drift(0, 0, head)
    if head is None:
        return Drift(0, int((await look.run("rev-list", "--count", base, "--")).text), None)
    listed = await look.run("rev-list", "--left-right", "--parents", f"{base}...{head}", "--")
    counts, parents = {"<": 0, ">": 0}, {"<": {base}, ">": {head}}
    for line in listed.text.splitlines():
        counts[line[0]] += 1
        parents[line[0]].update(line.split()[1:])
    # Each merge base is a tip, or a parent, on both sides. So one candidate saves asking.
    candidates = parents["<"] & parents[">"]
    if len(candidates) > 1:
        candidates = {(await look.run("merge-base", base, head)).text}
    return Drift(counts[">"], counts["<"], next(iter(candidates), None))

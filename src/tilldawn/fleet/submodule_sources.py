"""Finds the submodules that a job's commits name, among the checkouts under the repository's root."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tilldawn.git import bundle
from tilldawn.git.checkout import Checkout, is_plain_text
from tilldawn.git.repository import Repository
from tilldawn.git.submodules import MAX_DEPTH


@dataclass(frozen=True)
class SubmoduleSource:
    """The user's checkout of a submodule, and the commits of it that a job needs."""

    repository: Repository
    commits: list[str]


async def find(parent: Repository, commits: Sequence[str], depth: int = 0) -> list[SubmoduleSource]:
    """Each comes before those nested in it. As for a local card, what the user lacks is left out."""
    named: defaultdict[str, set[str]] = defaultdict(set)
    for commit in commits if depth <= MAX_DEPTH else ():
        for entry in (await parent.git.run(parent.root, "ls-tree", "-rdz", commit)).paths:
            if entry.startswith("160000 "):
                named[entry.partition("\t")[2]].add(entry.split()[2])
    found = []
    for path, wanted in sorted(named.items()):
        folder = parent.root / path
        # A runner may have made the commit, so the path could lead anywhere.
        is_inside = parent.root in folder.parents and folder.resolve() == folder
        if is_inside and is_plain_text(path) and (checkout := Checkout.of(folder)):
            repository = Repository(parent.git, folder, checkout.common_dir)
            if held := sorted(await bundle.present(repository, wanted)):
                found += [SubmoduleSource(repository, held), *await find(repository, held, depth + 1)]
    return found

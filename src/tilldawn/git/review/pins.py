"""The refs under `refs/tilldawn/`, which keep a card's commits from being collected."""

from collections import defaultdict
from collections.abc import Collection

from tilldawn.git.repository import Repository

_BASES = "refs/tilldawn/bases/"


def head_ref(folder: str) -> str:
    """Where a card's branch last stood, in case somebody deletes the branch."""
    return f"refs/tilldawn/heads/{folder}"


async def pin_base(repository: Repository, commit: str) -> None:
    # It creates a ref that is named after its value, so it needs no lock.
    if not (repository.common_dir / _BASES / commit).exists():
        config = await repository.write_config()
        await repository.git.run(repository.root, "update-ref", _BASES + commit, commit, config=config)


async def unpin_bases(repository: Repository, commits: Collection[str]) -> None:
    if unused := [ref for ref in await _refs(repository, _BASES) if ref.removeprefix(_BASES) in commits]:
        await repository.delete_refs(unused)


async def by_folder(repository: Repository, *options: str) -> dict[str, list[str]]:
    """All refs of each card are named `refs/tilldawn/KIND/FOLDER`, or lie under that."""
    found = defaultdict(list)
    for ref in await _refs(repository, *options, "refs/tilldawn/"):
        found[[*ref.split("/"), ""][3]].append(ref)
    return found


async def _refs(repository: Repository, *args: str) -> list[str]:
    return (
        await repository.git.run(repository.root, "for-each-ref", "--format=%(refname)", *args)
    ).text.split()

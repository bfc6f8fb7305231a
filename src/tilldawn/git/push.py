"""Pushing a card's branch. Nothing is ever forced."""

from tilldawn.git import lfs
from tilldawn.git.repository import Repository

TIMEOUT = 300
LFS_TIMEOUT = 3600
LFS_BATCH = 1000
"""Objects on one command line."""


class Diverged(Exception):
    """Someone else has pushed to the branch."""

    def __init__(self, theirs: str) -> None:
        self.theirs = theirs


async def remote_branch(repository: Repository, base: str) -> tuple[str, str]:
    """The remote and its branch. The base is a local one if the card was given `--pr` after it was added."""
    if await repository.resolve(f"refs/remotes/{base}") is None:
        base = (await repository.fetched_base(base)).name
    remote, _, branch = base.partition("/")
    return remote, branch


async def remote_tip(repository: Repository, remote: str, branch: str) -> str | None:
    """Where the remote's branch stands. That commit is fetched if need be."""
    args = ("ls-remote", "--", remote, f"refs/heads/{branch}")
    theirs = (await repository.git.run(repository.root, *args, timeout=TIMEOUT)).text.partition("\t")[0]
    if theirs and await repository.resolve(theirs) is None:
        await repository.fetch(remote, branch)
    return theirs or None


async def push(repository: Repository, remote: str, branch: str, commit: str, theirs: str | None) -> None:
    """Pushes `commit`, unless the remote's `branch`, which is at `theirs`, contains it already."""
    git, root, ref = repository.git, repository.root, f"refs/heads/{branch}"
    config = await repository.write_config()
    if theirs:
        if await repository.holds(theirs, commit):
            return
        if not await repository.holds(commit, theirs):
            raise Diverged(theirs)
    await _upload_lfs_objects(repository, remote, commit)
    options = ("-q", "--no-follow-tags", "--no-signed", "--recurse-submodules=no", "--")
    await git.run(root, "push", *options, remote, f"{commit}:{ref}", config=config, timeout=TIMEOUT)


async def _upload_lfs_objects(repository: Repository, remote: str, commit: str) -> None:
    """The hook of git-lfs would do this, but no hook runs."""
    pointers = await lfs.not_on(repository, remote, commit)
    if not pointers:
        return
    # A pointer without an object here was copied from a file that was never fetched, or is plain text.
    lacking = (await lfs.LfsStore.of(repository)).lacking(pointers)
    ids = sorted(pointer.oid for pointer in pointers.difference(lacking) if pointer.size)
    for start in range(0, len(ids), LFS_BATCH):
        args = ("lfs", "push", "--object-id", "--", remote, *ids[start : start + LFS_BATCH])
        await repository.git.run(repository.root, *args, timeout=LFS_TIMEOUT)

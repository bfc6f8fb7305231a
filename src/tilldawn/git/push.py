"""Pushing a card's branch. Nothing is ever forced."""

from tilldawn.git.config import identity
from tilldawn.git.repository import Repository

TIMEOUT = 300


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


async def push(repository: Repository, remote: str, branch: str, commit: str) -> None:
    """Pushes `commit`, unless the remote's `branch` contains it already."""
    git, root, ref = repository.git, repository.root, f"refs/heads/{branch}"
    config = await repository.write_config()
    listed = await git.run(root, "ls-remote", "--", remote, ref, timeout=TIMEOUT)
    if theirs := listed.text.partition("\t")[0]:
        if await repository.resolve(theirs) is None:
            await repository.fetch(remote, branch)
        if await repository.holds(theirs, commit):
            return
        if not await repository.holds(commit, theirs):
            raise Diverged(theirs)
    options = ("-q", "--no-follow-tags", "--no-signed", "--recurse-submodules=no", "--")
    await git.run(root, "push", *options, remote, f"{commit}:{ref}", config=config, timeout=TIMEOUT)


async def address_if_ambiguous(repository: Repository, remote: str) -> str | None:
    """`HOST/OWNER/NAME`, without credentials, if the repository has other remotes to mistake this one for."""
    git, root = repository.git, repository.root
    if (await git.run(root, "remote")).text == remote:
        return None
    address = identity((await git.run(root, "remote", "get-url", "--", remote)).text)
    return address if address.count("/") == 2 and not address.startswith(("/", ".")) else None

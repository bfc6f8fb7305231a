"""Fast-forwards a branch without disturbing its checkout."""

import os
from functools import partial
from pathlib import Path

from tilldawn.git.checkout import Checkout
from tilldawn.git.process import GitError, location
from tilldawn.git.repository import Repository

_OPERATIONS = {
    "rebase-merge/head-name": "rebased",
    "rebase-apply/head-name": "rebased",
    "BISECT_START": "bisected",
}
_FAST_FORWARD = (
    *("merge", "-q", "--ff-only", "--no-squash", "--no-autostash"),
    *("--no-overwrite-ignore", "--no-verify-signatures"),
)


class InUse(Exception):
    """The branch cannot be moved at present; the message says why."""


class FilesInUse(InUse):
    """These commits would overwrite the user's edits. Others may still land."""


class Moved(Exception):
    """The branch is no longer where the merge began."""


async def local_branch(repository: Repository, base: str) -> str | None:
    """`base` itself if it is a local branch, or else the local branch of its name that tracks it."""
    columns = "--format=%(refname:lstrip=2) %(upstream:lstrip=2)"
    listed = await repository.git.run(repository.root, "for-each-ref", columns, "refs/heads/")
    upstreams = dict(line.split(" ") for line in listed.text.splitlines())
    namesake = base.partition("/")[2]
    return base if base in upstreams else namesake if upstreams.get(namesake) == base else None


async def advance(repository: Repository, branch: str, old: str, new: str) -> None:
    """Fast-forwards `branch`, and its checkout if it has one."""
    async with repository.git.repository_lock(repository.common_dir):
        config, ref = await repository.write_config(), f"refs/heads/{branch}"
        if await repository.resolve(ref) != old:
            raise Moved
        if checkout := await _checkout_of(repository, branch):
            async with repository.git.checkout_lock(checkout.git_dir):
                await _fast_forward(repository, checkout, old, new, config)
            return
        try:
            await repository.git.run(
                repository.root, "update-ref", "-m", "tilldawn: merge", ref, new, old, config=config
            )
        except GitError as error:
            raise InUse(str(error)) from None


async def _checkout_of(repository: Repository, branch: str) -> Checkout | None:
    ref = f"refs/heads/{branch}"
    # During these HEAD is detached, and they return to the branch where they left it.
    for git_dir in (repository.common_dir, *repository.common_dir.glob("worktrees/*")):
        for name, done_to in _OPERATIONS.items():
            if (file := git_dir / name).exists() and os.fsdecode(file.read_bytes()).strip() in (ref, branch):
                raise InUse(f"{branch} is being {done_to}")
    listed = await repository.git.run(repository.root, "worktree", "list", "--porcelain")
    records = [
        dict(line.partition(" ")[::2] for line in record.splitlines()) for record in listed.text.split("\n\n")
    ]
    places = [each["worktree"] for each in records if each.get("branch") == ref and "prunable" not in each]
    if len(places) > 1:
        raise InUse(f"{branch} is checked out in both {places[0]} and {places[1]}")
    if not places:
        return None
    # For a submodule, git lists the git folder in place of the checkout.
    place = repository.root if Path(places[0]) == repository.common_dir else Path(places[0])
    # It may be a card's worktree, whose `.git` file the agent may have tampered with.
    if (checkout := Checkout.of(place)) is None or checkout.common_dir != repository.common_dir:
        raise InUse(f"the checkout {place} no longer belongs to this repository")
    if operation := await checkout.operation(partial(repository.git.run, place, env=checkout.environment)):
        raise InUse(f"git {operation} is under way in the checkout {place}")
    return checkout


async def _fast_forward(
    repository: Repository, checkout: Checkout, old: str, new: str, config: dict[str, str]
) -> None:
    run = partial(
        repository.git.run, checkout.path, env=location(checkout.git_dir, checkout.path), config=config
    )
    try:
        # Git guards every edit but one: it would bring back a file that the user has deleted.
        changed = await run("diff-tree", "-r", "-z", "--name-only", "--diff-filter=d", old, new)
        deleted = await run("ls-files", "-z", "--deleted")
        if both := set(changed.paths) & set(deleted.paths):
            raise GitError(f"You have deleted {min(both)}, which the merge changes.")
        await run(*_FAST_FORWARD, new)
    except GitError as error:
        reason = " ".join(str(error).removeprefix("error: ").removesuffix("Aborting").split())
        raise FilesInUse(f"the checkout {checkout.path} cannot follow. {reason}") from None

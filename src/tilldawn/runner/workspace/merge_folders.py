"""Removes the merge worktrees that a machine has not used for a while. The next merge makes a new one."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from tilldawn.core.errors import Invalid
from tilldawn.git import removal
from tilldawn.git.checkout import Checkout
from tilldawn.git.process import GitError
from tilldawn.git.repository import Repository
from tilldawn.runner.machine import Machine
from tilldawn.runner.workspace import folders


async def remove_unused(machine: Machine, since: float, is_needed: Callable[[], Awaitable[bool]]) -> None:
    home = machine.home
    for folder in home.work.glob("merge-*"):
        state = folders.FolderState.read(home, folder.name)
        if state.checked_at / 1e9 > since or await is_needed():
            continue
        with suppress(Invalid, GitError, OSError):
            if state.git_dir and state.repo and (checkout := Checkout.of(Path(state.repo))):
                repository = Repository(machine.git, checkout.path, checkout.common_dir)
                branch = (await machine.git.run(Path(state.git_dir), "symbolic-ref", "HEAD")).text
                await removal.unregister(repository, Path(state.git_dir))
                await repository.delete_refs([branch] if folder.name in branch else [])
        await removal.erase(folder)
        await folders.forget(home, folder.name)

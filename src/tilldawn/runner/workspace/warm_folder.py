"""A project's merge worktree, which is kept between merge checks so that its setup seldom runs."""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path

from tilldawn.core.fingerprints import key_of
from tilldawn.core.home import Home
from tilldawn.git import removal
from tilldawn.git.process import Git
from tilldawn.git.repository import Repository
from tilldawn.protocol.jobs import Job, Source
from tilldawn.runner.check_files import setups
from tilldawn.runner.workspace import leftovers
from tilldawn.runner.workspace.git_folder import GitFolder

LANDED_WITHIN = 200
"""How many of the base's commits are searched for the last one that was checked here."""


class WarmFolder(GitFolder):
    """Holds the commit to check, and what the setup and the checks of landed commits have built."""

    def __init__(self, home: Home, job: Job, git: Git, source: Source) -> None:
        # Several servers may share a repository, and each has a merge worktree of its own.
        branch = f"{source.branch}-{key_of(str(home.work))[:4]}"
        super().__init__(home, job, git, source.model_copy(update={"branch": branch}))

    async def _create(self, repository: Repository) -> None:
        await self.discard()  # its branch and its home folder belong to an earlier commit
        self.state = type(self.state)()
        await super()._create(repository)

    async def start_job(self) -> None:
        commit, repository = self.source.base_commit, self.worktree.repository
        is_whole = await repository.resolve(f"refs/heads/{self.source.branch}")
        if self.state.profile == self._profile and is_whole and await self._can_move_to(commit):
            await self._move_to(commit)
        elif self.state.profile or is_whole != commit:
            await self.discard()
            await self.open()
        self.state.profile, self.state.repo = self._profile, self.source.repo
        self.state.checked_at = leftovers.stamp()
        self.remember()

    async def end_job(self) -> None:
        """It stays for the next check."""

    async def after_setup(self, is_disposable: Callable[[str], bool]) -> None:
        self.state.generated = await self.worktree.untracked()
        self.state.built = [str(folder) for folder in await self.worktree.new_folders()]
        self.state.setup_edits_files = await self.has_edits()

    @property
    def _profile(self) -> str:
        """Code that ran with fewer rights must never be run with more."""
        job = self.job
        commands = [(step.model_dump(), job.sandbox.commands) for step in job.steps if step.kind == "setup"]
        sandbox = job.sandbox.model_dump(exclude={"hosts"})
        return key_of(json.dumps([commands, sandbox, job.options.sandbox_grants, self.state.git_dir]))

    async def _can_move_to(self, commit: str) -> bool:
        """Submodules are plain files here, which git would neither update nor restore."""
        if not (self.path / ".gitmodules").exists():
            return True
        changes = (await self.worktree.run("diff-tree", "-r", "-z", "HEAD", commit)).paths[::2]
        return not any("160000 " in entry[:15] for entry in changes) and await self._has_landed()

    async def _move_to(self, commit: str) -> None:
        state, home = self.state, self.private_home
        if not (has_landed := await self._has_landed()):
            await self.undo_since(state.checked_at)
            if home.exists() and await asyncio.to_thread(leftovers.delete_newer, home, state.checked_at):
                await removal.erase(home)
                state.set_up = None
        await self.worktree.move_branch(commit)
        leftovers.forget_compiled(self.path, changed := await self.worktree.switch(commit, keep_edits=False))
        for name in set(await self.worktree.untracked("--exclude-standard")).difference(state.generated):
            if not any(Path(each).is_relative_to(name) for each in state.generated):
                await removal.erase(self.path / name)
        await self.copy_private_files()
        # The same files are checked again after a failure, which an old setup may have caused.
        is_repeated = not (has_landed or changed)
        if state.set_up and (is_repeated or state.setup_edits_files or await self._outdates_setup(changed)):
            state.set_up = None

    async def _outdates_setup(self, changed: list[str]) -> bool:
        if self.state.manifests != await self.manifests():
            return True
        [setup] = [step.model_dump() for step in self.job.steps if step.kind == "setup"]
        followed = await setups.followed(self.worktree, setup["command"], setup["dir"])
        return setups.is_outdated(followed, changed)

    async def _has_landed(self) -> bool:
        """Whether the last commit that was checked here has. Its tree tells, since landing signs it anew."""
        recent = (f"--max-count={LANDED_WITHIN}", "--first-parent", "--no-commit-header", "--format=%T")
        trees = await self.worktree.run("rev-list", *recent, *self.source.inputs.commits, "--")
        return (await self.worktree.tip()).tree in trees.text.split()

"""A card's folder, kept from run to run: a worktree, or a scratch folder if it has no repository."""

import asyncio
import hashlib
import json
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from tilldawn.core.errors import Invalid
from tilldawn.core.home import Home, write_json
from tilldawn.git import private, removal, submodules
from tilldawn.git.process import Git
from tilldawn.git.repository import Repository
from tilldawn.git.worktree import Worktree
from tilldawn.protocol.jobs import Job, Source
from tilldawn.runner.environment import secrets_in_file
from tilldawn.runner.workspace import manifests


@dataclass
class FolderState:
    """What the runner remembers of a folder, out of the agent's reach."""

    git_dir: str | None = None
    fetched_base: str | None = None
    set_up: str | None = None
    """The setup command that has succeeded here."""
    manifests: str | None = None
    """The fingerprint of the package manifests after that setup."""
    is_used: bool = False
    """An agent has started here."""
    began_as: str | None = None
    conflicts: list[str] = field(default_factory=list)
    private: list[str] = field(default_factory=list)
    built: list[str] = field(default_factory=list)
    """The folders of its setup that stay off the branch."""

    @classmethod
    def read(cls, home: Home, folder: str) -> Self:
        try:
            return cls(**json.loads(state_file(home, folder).read_bytes()))
        except FileNotFoundError:
            return cls()


@dataclass(frozen=True)
class Saved:
    """The state of a folder after a commit."""

    head: str | None
    content: str
    """Equal for equal files."""


def state_file(home: Home, folder: str) -> Path:
    return home.state / "folders" / f"{folder}.json"


def private_folders(home: Home, folder: str) -> tuple[Path, Path, Path]:
    """A card's home in the sandbox, and the files of agent programs that run outside and inside it."""
    homes = home.work / "homes"
    return homes / folder, home.state / "agents" / folder, homes / f"{folder}.agents"


async def forget(home: Home, folder: str) -> None:
    """Removes all that belongs to a folder and lies outside it."""
    for path in filter(Path.exists, private_folders(home, folder)):
        await removal.erase(path)
    state_file(home, folder).unlink(missing_ok=True)


class Folder(ABC):
    """A card's working folder, kept from run to run."""

    def __init__(self, home: Home, job: Job) -> None:
        self.job = job
        self.path = home.work / job.workspace.folder
        self.private_home, self.agent_settings, self.agent_homes = private_folders(home, job.workspace.folder)
        self.git_paths: list[Path] = []
        """What git in the sandbox has to read."""
        self.origin: Path | None = None
        """The user's own checkout."""
        self._home = home
        self.state = FolderState()

    async def open(self) -> None:
        """Makes the folder if it is not there. Safe beside a live process."""
        self.state = FolderState.read(self._home, self.job.workspace.folder)

    def remember(self) -> None:
        file = state_file(self._home, self.job.workspace.folder)
        file.parent.mkdir(exist_ok=True)
        write_json(file, asdict(self.state))

    @abstractmethod
    async def save(self, message: str) -> Saved: ...

    async def git_filters(self) -> dict[str, str]:
        """The commands of the user's own clean and smudge filters, by their keys in git's config."""
        return {}

    async def create_private_git(self, folder: Path, filters: dict[str, str]) -> None:
        """Makes the git folder that one sandboxed command sees."""

    async def import_commits(self, folder: Path, in_sandbox: Sequence[str]) -> bool:
        """Takes an agent's own commits onto the branch. False if they cannot be kept."""
        return True

    async def is_untouched(self) -> bool:
        """Whether all that is in it comes from the user."""
        return not (self.state.is_used or self.state.began_as or self.job.workspace.has_work)

    async def manifests(self) -> str | None:
        """A fingerprint of the files that say what a setup installs."""
        return None

    async def has_edits(self) -> bool:
        """Whether committed files have been changed."""
        return False

    async def save_edits(self, message: str) -> str | None:
        """Commits the changes to committed files, and no new file."""
        return None

    async def edited_submodules(self) -> list[str]:
        return []

    async def leave_out_large_files(self) -> None:
        """Keeps them out of the next commit, which would otherwise use up the rest of a full disk."""

    @abstractmethod
    def has_work(self, before: Saved, after: Saved) -> bool: ...

    @abstractmethod
    async def altered(self, paths: Sequence[str]) -> list[str]:
        """The files under `paths` that are not as the user gave them."""

    async def touched(self, paths: Sequence[str]) -> list[str]:
        """The files under `paths` that the card's runs have changed."""
        return []

    async def leave_out(self, is_disposable: Callable[[str], bool]) -> None:
        """Keeps what a setup has built, such as `node_modules`, out of the card's work."""

    async def begin(self) -> Saved:
        """Saves what a setup or a person left, so that it is not taken for the agent's work."""
        return await self.save(f"Prepare the folder of card {self.job.card}")

    async def catch_up(self) -> None:
        """Brings in the work that this card builds on."""

    def secrets(self) -> list[str]:
        """What the log must not show of the private files in it."""
        return [secret for file in self.private_files() for secret in secrets_in_file(file)]

    def private_files(self) -> list[Path]:
        return []

    async def unresolved(self) -> list[str]:
        return []

    async def discard(self) -> None:
        """Removes a disposable folder, and all traces of it."""
        await removal.erase(self.path)
        await forget(self._home, self.path.name)

    async def tidy(self) -> None:
        """Takes away what a check left, so that it is never taken for the agent's work."""


class ScratchFolder(Folder):
    """The folder of a card without a repository."""

    async def open(self) -> None:
        await super().open()
        if not self.path.is_dir():
            self.path.mkdir()
            if self.state.set_up:
                self.state = FolderState()
                self.remember()

    async def save(self, message: str) -> Saved:
        is_empty = not any(self.path.iterdir())
        return Saved(None, "" if is_empty else await asyncio.to_thread(self._fingerprint))

    def has_work(self, before: Saved, after: Saved) -> bool:
        return self.job.workspace.has_work or before != after

    async def altered(self, paths: Sequence[str]) -> list[str]:
        return [path for path in paths if _holds_files(self.path / path)]

    def _fingerprint(self) -> str:
        """Small files by content, so that writing the same again is no change; large ones by their time."""
        digest = hashlib.sha256()
        for folder, folders, files in os.walk(self.path):
            folders.sort()
            for path in (Path(folder, name) for name in sorted(files)):
                with suppress(OSError):
                    stat = path.lstat()
                    is_small = stat.st_size < 1 << 16 and path.is_file() and not path.is_symlink()
                    digest.update(bytes(path) + b"%d\0" % stat.st_size)
                    digest.update(path.read_bytes() if is_small else b"%d" % stat.st_mtime_ns)
        return digest.hexdigest() if digest.digest() != hashlib.sha256().digest() else ""


def _holds_files(path: Path) -> bool:
    return path.is_symlink() or path.is_file() or any(files for _, _, files in os.walk(path))


class GitFolder(Folder):
    """The folder of a card with a repository: a git worktree on the card's branch."""

    worktree: Worktree
    _settings: dict[str, str] | None = None

    def __init__(self, home: Home, job: Job, git: Git, source: Source) -> None:
        super().__init__(home, job)
        self._git, self.source = git, source

    async def open(self) -> None:
        await self._open_worktree()
        self.git_paths, self.origin = private.readable(self.worktree), self.worktree.repository.root

    async def _open_worktree(self) -> None:
        await super().open()
        repository, branch = await Repository.discover(self._git, Path(self.source.repo)), self.source.branch
        await self._fetch_base(repository)
        if self.state.git_dir and self.path.is_dir():
            self.worktree = Worktree(
                repository, self.path, Path(self.state.git_dir), branch, self.state.private
            )
            return
        # Until the end of this, a folder found here is half made and holds no work.
        self.state.git_dir = None
        self.remember()
        self.worktree = await Worktree.create(repository, self.path, branch, self.source.base_commit)
        self.state.private = self.worktree.private = await repository.included_files()
        await asyncio.to_thread(_copy_into, self.path, repository.root, self.state.private)
        self.state.git_dir, self.state.set_up = str(self.worktree.git_dir), None
        # A board from a backup does not know of the commits that its branches have gained since.
        if self.state.began_as is None and (await self.worktree.tip()).commit != self.source.base_commit:
            self.state.began_as = await self._base_tree()
        self.remember()

    async def _fetch_base(self, repository: Repository) -> None:
        source = self.source
        if source.fetch and (start := await repository.fresh_start(source.branch, source.fetch)):
            self.state.fetched_base = start
        self.source = source.model_copy(update={"base_commit": self.state.fetched_base or source.base_commit})

    def private_files(self) -> list[Path]:
        """The user's own files: the copies may have been swapped for anything."""
        return [self.worktree.repository.root / name for name in self.state.private]

    async def git_filters(self) -> dict[str, str]:
        return private.outside_filters(await self._git_settings())

    async def create_private_git(self, folder: Path, filters: dict[str, str]) -> None:
        await private.create(self.worktree, folder, await self._git_settings() | filters)

    async def _git_settings(self) -> dict[str, str]:
        if self._settings is None:
            await submodules.fill(self.worktree)
            self._settings = await private.settings(self.worktree, await submodules.names(self.worktree))
        return self._settings

    async def import_commits(self, folder: Path, in_sandbox: Sequence[str]) -> bool:
        return await private.import_commits(self.worktree, folder, in_sandbox)

    async def is_untouched(self) -> bool:
        return await super().is_untouched() and (await self.worktree.tip()).commit == self.source.base_commit

    async def manifests(self) -> str | None:
        listed = await self.worktree.run("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return await asyncio.to_thread(manifests.fingerprint, self.path, listed.paths, self.state.built)

    async def has_edits(self) -> bool:
        return bool((await self.worktree.run("ls-files", "-z", "--modified")).out)

    async def save_edits(self, message: str) -> str | None:
        new = await self.worktree.run("ls-files", "-z", "--others", "--exclude-standard")
        return (
            await replace(self.worktree, private=[*self.worktree.private, *new.paths]).save(message)
        ).commit

    async def edited_submodules(self) -> list[str]:
        return await submodules.edited(self.worktree)

    async def catch_up(self) -> None:
        for commit in self.source.merges:
            if not await self.worktree.holds(commit):
                await self.worktree.save("Save work before a merge")
                self.state.conflicts = sorted({*self.state.conflicts, *await self.worktree.merge(commit)})
                self.remember()

    async def save(self, message: str) -> Saved:
        if self.state.built:
            await self._ignore_built()
        tip = await self.worktree.save(message)
        return Saved(tip.commit, tip.tree)

    def has_work(self, before: Saved, after: Saved) -> bool:
        return after.content != self.state.began_as

    async def altered(self, paths: Sequence[str]) -> list[str]:
        return [
            *await self.worktree.touched(self.source.base_commit, paths),
            *await self.worktree.ignored(paths),
        ]

    async def touched(self, paths: Sequence[str]) -> list[str]:
        return await self.worktree.touched(self.state.began_as or "HEAD", paths) if paths else []

    async def leave_out(self, is_disposable: Callable[[str], bool]) -> None:
        built = {str(folder) for folder in await self.worktree.new_folders() if is_disposable(folder.name)}
        self.state.built = sorted(built.union(self.state.built))
        self.remember()

    async def leave_out_large_files(self) -> None:
        changed = [(name, self.path / name) for name in await self.worktree.touched("HEAD", ["."])]
        room, large = shutil.disk_usage(self.path).free / 4, []
        for size, name in sorted((path.stat().st_size, name) for name, path in changed if path.is_file()):
            room -= size
            large += [name] if room < 0 else []
        self.worktree.private = [*self.worktree.private, *large]

    async def _ignore_built(self) -> None:
        """Before each commit, since a tool that builds such a folder anew deletes its rules too."""
        for folder in await self.worktree.new_folders():
            if str(folder) in self.state.built:
                # Only a new file: one that is there could be a link out of the folder.
                with suppress(FileExistsError), (folder / ".gitignore").open("x") as rules:
                    rules.write("*\n")

    async def begin(self) -> Saved:
        saved = await super().begin()
        if self.state.began_as is None:
            # Work that another runner did is still the card's work.
            self.state.began_as = await self._base_tree() if self.job.workspace.has_work else saved.content
            self.remember()
        return saved

    async def _base_tree(self) -> str:
        return (await self.worktree.run("rev-parse", f"{self.source.base_commit}^{{tree}}")).text

    async def unresolved(self) -> list[str]:
        return await self.worktree.with_markers(self.state.conflicts) if self.state.conflicts else []

    async def tidy(self) -> None:
        if not self.job.workspace.is_disposable:
            await self.worktree.set_aside(f"refs/tilldawn/left/{self.path.name}")

    async def discard(self) -> None:
        await super().discard()
        with suppress(Invalid):  # a repository that is gone has nothing to forget
            repository = await Repository.discover(self._git, Path(self.source.repo))
            await removal.unregister(repository, self.path)
            await repository.delete_refs([f"refs/heads/{self.source.branch}"])


def _copy_into(folder: Path, source: Path, names: list[str]) -> None:
    for name in names:
        # The branch may hold a link where the user has a folder.
        if (target := folder / name).resolve().is_relative_to(folder) and (source / name).is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, target)


def folder_for(home: Home, job: Job, git: Git) -> Folder:
    source = job.workspace.source
    return GitFolder(home, job, git, source) if source else ScratchFolder(home, job)

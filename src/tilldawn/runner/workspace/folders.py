"""What every card's folder can do, and the scratch folder of a card without a repository."""

import asyncio
import hashlib
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from tilldawn.core.home import Home, write_json
from tilldawn.git import removal
from tilldawn.protocol.jobs import Job
from tilldawn.runner.environment import secrets_in_file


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
    generated: list[str] = field(default_factory=list)
    """The untracked files and folders that were there after its setup."""
    left_out: list[str] = field(default_factory=list)
    """What is too large to commit."""
    is_swapped: bool = False
    """Its files are not those of its branch, until a step puts them back."""
    profile: str | None = None
    """Of a merge worktree: the setup and the rights that it was made for."""
    repo: str | None = None
    checked_at: int = 0
    setup_edits_files: bool = False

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
        self.is_fresh = False
        """It has just been made, and holds nothing but its commit."""
        self._home = home
        self.state = FolderState()

    async def open(self) -> None:
        """Makes the folder if it is not there. Safe beside a live process."""
        self.state = FolderState.read(self._home, self.job.workspace.folder)

    async def start_job(self) -> None:
        """Before a job's first command, when no process is alive here."""

    async def end_job(self) -> None:
        """After a job's last command."""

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

    async def after_setup(self, is_disposable: Callable[[str], bool]) -> None:
        """Keeps what a setup has built, such as `node_modules`, out of the card's work."""

    async def begin(self) -> Saved:
        """Saves what a setup or a person left, so that it is not taken for the agent's work."""
        return await self.save(f"Prepare the folder of card {self.job.card}")

    async def catch_up(self) -> dict[int, str]:
        """Brings in the work that this card builds on. Returns the commit of each parent."""
        return {}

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

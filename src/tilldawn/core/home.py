"""Where tilldawn keeps its files, and the lock that gives them to one process."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from tilldawn.core.errors import Conflict


class Home:
    """The paths under `TILLDAWN_HOME`."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        self.config = self.root / "config.toml"
        self.state = self.root / "state"
        self.work = self.root / "work"
        self.address = self.state / "server.json"
        self.database = self.state / "board.db"
        self.membership = self.state / "membership.json"
        self.logs = self.state / "logs"
        self.runs = self.state / "runs"
        self._lock = self.state / "lock"

    @classmethod
    def locate(cls) -> Self:
        if root := os.environ.get("TILLDAWN_HOME"):
            return cls(Path(root))
        import platformdirs  # costs a tenth of a command's start

        return cls(platformdirs.user_data_path("tilldawn"))

    def create(self) -> None:
        self.work.mkdir(parents=True, exist_ok=True)
        self.state.mkdir(mode=0o700, exist_ok=True)
        self.state.chmod(0o700)
        # A sandbox can hide only what exists when it starts.
        os.close(os.open(self.config, os.O_RDONLY | os.O_CREAT, 0o600))

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.create()
        with self._lock.open("a") as lock:
            try:
                os.lockf(lock.fileno(), os.F_TLOCK, 0)
            except (BlockingIOError, PermissionError):
                raise Conflict(
                    "home_in_use",
                    f"Another tilldawn is already running on {self.root}. "
                    "Stop it with `tilldawn down`, or set TILLDAWN_HOME to another folder.",
                ) from None
            yield

    def is_locked(self) -> bool:
        """Whether another process holds the lock. Not for the holder: closing the file drops it."""
        try:
            with self._lock.open("rb") as lock:
                os.lockf(lock.fileno(), os.F_TEST, 0)
        except FileNotFoundError:
            return False
        except (BlockingIOError, PermissionError):
            return True
        return False

    def is_runner_running(self) -> bool:
        """A runner's address is a socket, where a server's is a URL."""
        try:
            return self.is_locked() and "socket" in json.loads(self.address.read_bytes())
        except FileNotFoundError:
            return False


def write_atomically(path: Path, data: bytes) -> None:
    """Replaces the file atomically: readers see the old content or the new, even after a crash."""
    draft = f"{path}.new"
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, path)


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json.dumps(value).encode())


def read_or_create(path: Path, make: Callable[[], str]) -> str:
    """For a secret that is made once and kept."""
    if not path.exists():
        write_json(path, make())
    return str(json.loads(path.read_bytes()))

"""A home in one ZIP file: its board, settings, keys and logs."""

import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory

from tilldawn.core.errors import Conflict, Invalid
from tilldawn.core.home import Home
from tilldawn.db.dialects import Dialect, dialect_for
from tilldawn.db.location import LAST_USED, remember
from tilldawn.db.sqlite_copy import copy_sqlite
from tilldawn.db.transfer import transfer

FOLDER = "backups"
_BOARD = "state/board.db"
# Files about live processes or this machine would mislead a restored server.
_LEFT_OUT = ("board.db*", FOLDER, LAST_USED, "lock", "lock-*", "runs", "server.json", "*.log", "*.new")


def back_up(home: Home, board: Dialect, target: Path) -> None:
    """A board on PostgreSQL is stored as SQLite too, so that every backup is restored alike."""
    if target.exists():
        raise Conflict("file_exists", f"{target} exists already. Name a new file.")
    with TemporaryDirectory(prefix=".tilldawn-", suffix=".new", dir=target.parent) as folder:
        copy, draft = Path(folder, "board.db"), Path(folder, "backup.zip")
        if board.file:
            copy_sqlite(board.file, copy)
        else:
            with closing(dialect_for(f"sqlite:///{copy}")) as sqlite:
                transfer(board, sqlite)
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
                archive.write(copy, _BOARD)
                for path in _files(home, board):
                    with suppress(FileNotFoundError):  # a running server removes old logs
                        archive.write(path, path.relative_to(home.root))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def restore(home: Home, source: Path) -> None:
    """Only into an empty home. Afterwards its board is the SQLite file."""
    with home.locked():
        if any(path.name != "lock" for path in home.state.iterdir()) or home.config.stat().st_size:
            raise Conflict(
                "home_in_use",
                f"{home.root} is not empty. Move its state/ and config.toml aside, "
                "or set TILLDAWN_HOME to a new folder.",
            )
        with TemporaryDirectory(dir=home.state) as folder:
            unpacked = Path(folder)
            _unpack(source, unpacked)
            for path in (unpacked / "state").iterdir():
                if path.name != "lock":
                    path.rename(home.state / path.name)
            if (unpacked / home.config.name).exists():
                shutil.copyfile(unpacked / home.config.name, home.config)
        remember(home, dialect_for(f"sqlite:///{home.database}"))


def _unpack(source: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(source) as archive:
            if _BOARD not in archive.namelist():
                raise Invalid("bad_backup", f"{source} is not a backup of tilldawn: it holds no board.")
            for name in archive.namelist():
                path = Path(archive.extract(name, folder))
                path.chmod(0o700 if path.is_dir() else 0o600)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise Invalid("bad_backup", f"{source} is damaged, or is not a backup: {error}") from None


def _files(home: Home, board: Dialect) -> Iterator[Path]:
    yield home.config
    for top in sorted(home.state.glob("*")):
        if not any(fnmatch(top.name, pattern) for pattern in _LEFT_OUT) and top != board.file:
            below = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
            yield from filter(Path.is_file, (top, *below))

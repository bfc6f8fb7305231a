"""Which database holds a home's board, for commands that open it without a server."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from tilldawn.core.errors import Conflict, NotFound
from tilldawn.core.home import Home, write_json
from tilldawn.db.dialects import Dialect, dialect_for

LAST_USED = "database.json"


def remember(home: Home, dialect: Dialect) -> None:
    write_json(home.state / LAST_USED, dialect.address)


def _last_used(home: Home) -> str | None:
    note = home.state / LAST_USED
    return json.loads(note.read_bytes()) if note.exists() else None


def require_same_board(home: Home, dialect: Dialect) -> None:
    """Another database would treat this home's uncollected runs as closed, and discard their results."""
    if any(home.runs.glob("*")) and (last := _last_used(home)) not in (None, dialect.address):
        raise Conflict(
            "other_database",
            f"Runs of the board at {last} are still to be collected. Start with that --db first. "
            f"If that board has moved to {dialect.address}, remove {home.state / LAST_USED}.",
        )


def require_intact(home: Home, dialect: Dialect) -> None:
    """Refuses a SQLite file that is damaged, or that was in use here and is now empty or gone."""
    if (file := dialect.file) is None:
        return
    if file.is_file() and file.stat().st_size:
        problem = _damage(file)
    else:
        was_used = _last_used(home) == dialect.address
        problem = ("is empty" if file.exists() else "is missing") if was_used else None
    if problem:
        backups = sorted(
            [*(home.state / "backups").glob("*.zip"), *file.parent.glob(f"{file.name}.schema-*")]
        )
        found = ", ".join(map(str, backups[-3:])) or f"none are in {home.state / 'backups'}"
        raise Conflict(
            "board_damaged",
            f"The board {file} {problem}; bring back a backup with `tilldawn restore` ({found}), "
            f"or move {home.state} aside to start with an empty board.",
        )


def _damage(file: Path) -> str | None:
    try:
        with closing(sqlite3.connect(file, timeout=10)) as db:
            return None if db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",) else "is damaged"
    except sqlite3.OperationalError:
        return None  # not about its content; opening it for use says why
    except sqlite3.DatabaseError:
        return "is damaged"


def board_of(home: Home, configured: str | None) -> Dialect:
    """The database that the last server used. With `up --db`, that may differ from the settings."""
    dialect = dialect_for(configured or f"sqlite:///{home.database}")
    if (last := _last_used(home)) is None or last == dialect.address:
        return existing(dialect)
    if (used := dialect_for(last)).file:
        return existing(used)
    raise Conflict(
        "other_database",
        f"The last server here used {last}, but the settings name {dialect.address}. "
        "Say which one is meant with --db URL.",
    )


def existing(dialect: Dialect) -> Dialect:
    """SQLite would make an empty file in place of a missing one."""
    if dialect.file and not dialect.file.is_file():
        raise NotFound("no_board", f"There is no board at {dialect.file}.")
    return dialect

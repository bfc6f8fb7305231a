"""Which database holds a home's board, for commands that open it without a server."""

import json

from tilldawn.db.dialects import Dialect, dialect_for
from tilldawn.errors import Conflict, NotFound
from tilldawn.home import Home, write_json

LAST_USED = "database.json"


def remember(home: Home, dialect: Dialect) -> None:
    write_json(home.state / LAST_USED, dialect.address)


def require_same_board(home: Home, dialect: Dialect) -> None:
    """A board takes runs that it does not know for closed ones, and would throw their results away."""
    note = home.state / LAST_USED
    if (
        any(home.runs.glob("*"))
        and note.exists()
        and (last := json.loads(note.read_bytes())) != dialect.address
    ):
        raise Conflict(
            "other_database",
            f"Runs of the board at {last} are still to be collected. Start with that --db first. "
            f"If that board has moved to {dialect.address}, remove {note}.",
        )


def board_of(home: Home, configured: str | None) -> Dialect:
    """The last server's. `up --db` leaves no trace in the settings, so they alone could name a stale one."""
    dialect = dialect_for(configured or f"sqlite:///{home.database}")
    note = home.state / LAST_USED
    if not note.exists() or (last := json.loads(note.read_bytes())) == dialect.address:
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

"""A consistent copy of a SQLite file that may be in use."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from tilldawn.core.errors import Unavailable


def copy_sqlite(source: Path, target: Path) -> None:
    """`target` appears whole or not at all, and only its owner can read it."""
    draft = target.with_name(f"{target.name}.new")
    try:
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        # Read-only, so that it never checkpoints beside the one connection that writes.
        with closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True, timeout=10)) as db:
            db.execute("VACUUM INTO ?", [str(draft)])
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    except (sqlite3.Error, OSError) as error:
        draft.unlink(missing_ok=True)
        raise Unavailable("cannot_back_up", f"{source} cannot be copied to {target}: {error}") from None

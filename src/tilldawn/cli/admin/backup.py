"""Commands that back up, restore and move a board. They need no server."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilldawn.cli.admin.server import PANEL
from tilldawn.cli.admin.service import service
from tilldawn.cli.output import AsJson, print_json, say, tell, warn
from tilldawn.core.errors import Conflict, NotFound, UserError
from tilldawn.core.home import Home

if TYPE_CHECKING:
    from tilldawn.db.dialects import Dialect

app = typer.Typer()
database = typer.Typer(no_args_is_help=True, help="The board's database.")
app.add_typer(service, name="service", rich_help_panel=PANEL)
app.add_typer(database, name="db", rich_help_panel=PANEL)

Source = Annotated[
    str | None, typer.Option("--db", metavar="URL", help="The board to read; by default this home's.")
]


@app.command(rich_help_panel=PANEL)
def backup(
    path: Annotated[
        str | None, typer.Argument(help="A new file or a folder; state/backups by default.")
    ] = None,
    db: Source = None,
    as_json: AsJson = False,
) -> None:
    """Copy the board, settings, keys and logs into one file, also while the server runs."""
    from tilldawn.db.backup import back_up

    home = Home.locate()
    with closing(_board(home, db)) as board, _os_errors_as_user_errors("The backup failed"):
        target = _backup_file(home, path)
        back_up(home, board, target)
    size = target.stat().st_size
    result = {"path": str(target), "bytes": size, "database": board.address}
    tell(result, as_json, f"Backed up {board.address} to {target} ({size / 1e6:,.2f} MB).")
    if not target.is_relative_to(home.state):
        warn("The backup holds your token and keys, and agents on this machine can read it there.")


@app.command(rich_help_panel=PANEL)
def restore(
    path: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A file from `backup`.")],
    as_json: AsJson = False,
) -> None:
    """Restore a backup into an empty home."""
    from tilldawn import config
    from tilldawn.db import backup

    home = Home.locate()
    with _os_errors_as_user_errors("Nothing was restored"):
        backup.restore(home, path)
    tell({"home": str(home.root)}, as_json, f"Restored the board to {home.database}.")
    if config.load(home).db:
        warn(
            "The settings name another database. Remove `db` from them, "
            "or move the board to an empty one with `tilldawn db copy URL`."
        )


@database.command()
def copy(
    url: Annotated[str, typer.Argument(help="An empty database: postgresql://USER@HOST/NAME.")],
    db: Source = None,
    as_json: AsJson = False,
) -> None:
    """Copy the board to PostgreSQL, and verify every row. The server must be stopped."""
    from tilldawn.db.dialects import dialect_for
    from tilldawn.db.schema import upgrade
    from tilldawn.db.transfer import transfer

    home = Home.locate()
    if home.is_locked():
        raise Conflict("home_in_use", "The server is running. Stop it first, with `tilldawn down`.")
    # The lock keeps a server from writing what the copy would miss.
    with home.locked(), closing(_board(home, db)) as source, closing(dialect_for(url)) as target:
        if source.address == target.address:
            raise Conflict("same_database", f"The board is in {target.address} already.")
        if source.file:
            upgrade(source)
        rows = transfer(source, target)
    if as_json:
        print_json({"from": source.address, "to": target.address, "rows": rows})
        return
    say(f"Copied and verified {sum(rows.values()):,} rows in {len(rows)} tables, from {source.address}.")
    say(f'To use the copy, put db = "{target.address}" at the top of {home.config}.')
    say("If it needs a password, add that to the URL, or put it in PGPASSWORD or ~/.pgpass.")


def _backup_file(home: Home, given: str | None) -> Path:
    from tilldawn.db.backup import FOLDER

    if given is None:
        home.create()
        (home.state / FOLDER).mkdir(exist_ok=True)
    path = home.state / FOLDER if given is None else Path(given)
    # `Path` drops the trailing slash that marks a folder.
    if path.is_dir() or (given or "").endswith("/"):
        path /= time.strftime("tilldawn-%Y%m%d-%H%M%S.zip")
    if not path.parent.is_dir():
        raise NotFound("no_folder", f"There is no folder {path.parent}. Make it first.")
    return path.resolve()


def _board(home: Home, url: str | None) -> "Dialect":
    from tilldawn import config
    from tilldawn.db.dialects import dialect_for
    from tilldawn.db.location import board_of, existing

    return existing(dialect_for(url)) if url else board_of(home, config.load(home).db)


@contextmanager
def _os_errors_as_user_errors(outcome: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError("file_error", f"{outcome}: {error}") from None

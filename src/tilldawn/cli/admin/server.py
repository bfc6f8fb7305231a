"""Commands that start and stop the server."""

import os
import subprocess
import time
from typing import Annotated

import typer

from tilldawn.cli.admin.logging import LogLevel, log_to_stderr
from tilldawn.cli.output import AsJson, tell, warn
from tilldawn.client import Client
from tilldawn.core import subprocesses
from tilldawn.core.errors import UserError
from tilldawn.core.home import Home

app = typer.Typer()
PANEL = "Server"
MAX_WAIT = 60.0


@app.command(rich_help_panel=PANEL)
def up(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="7373 by default; 0 picks a free one.")
    ] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on; loopback by default.")] = None,
    slots: Annotated[
        int | None, typer.Option(min=0, max=1000, help="Runs at once here; 4 by default.")
    ] = None,
    db: Annotated[
        str | None, typer.Option(metavar="URL", help="A PostgreSQL URL; SQLite by default.")
    ] = None,
    relay: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Use this relay in place of the built-in one.")
    ] = None,
    log_level: LogLevel = "info",
) -> None:
    """Run the server in the foreground. When it ends, runs continue, and the next `up` collects them."""
    import asyncio

    from tilldawn import config
    from tilldawn.core.clock import Clock
    from tilldawn.server.main import serve

    home = Home.locate()
    log_to_stderr(log_level)
    settings = config.load(home, port=port, host=host, slots=slots, db=db)
    if relay:
        settings = settings.model_copy(update={"fleet": settings.fleet.model_copy(update={"relays": relay})})
    asyncio.run(serve(home, settings, Clock()))


@app.command(rich_help_panel=PANEL)
def down(as_json: AsJson = False) -> None:
    """Stop the runs, with their work saved, and then the server."""
    home = Home.locate()
    if any(home.runs.glob("*")):
        try:
            start_in_background("--slots", "0")  # runs that outlived their server need one to be collected
        except (UserError, OSError) as error:
            from tilldawn.runner.supervisor.control import stop_commands

            stop_commands(home.runs)
            warn(error)
            tell({"stopped": []}, as_json, "The runs were stopped. The next `up` saves their work.")
            return
    answer = Client().post("/api/shutdown")
    began = time.monotonic()
    while is_local() and home.is_locked() and time.monotonic() - began < MAX_WAIT:
        time.sleep(0.02)
    stopped = ", ".join(map(str, answer["stopped"]))
    resumed = f" These cards resume at the next `up`: {stopped}." if stopped else ""
    tell(answer, as_json, f"The server is down.{resumed}")


def start_in_background(*flags: str) -> bool:
    """Starts a server unless there is one. Returns whether it did."""
    home = Home.locate()
    if has_server():
        return False
    home.create()
    home.address.unlink(missing_ok=True)
    log = home.state / "server.log"
    with log.open("wb") as output:
        argv = subprocesses.command("tilldawn", "up", "--port", "0", *flags)
        env = os.environ | {"TILLDAWN_HOME": str(home.root)}
        server = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=env,
            cwd="/",
            start_new_session=True,
        )
    began = time.monotonic()
    while not home.address.exists() and server.poll() is None and time.monotonic() - began < MAX_WAIT:
        time.sleep(0.02)
    if not home.is_locked():
        # Log lines can come before the error.
        error = f"\n{log.read_text(errors='replace')}".rpartition("\ntilldawn: ")[2].strip()
        raise UserError("cannot_start", f"The server did not start: {error}")
    return server.poll() is None


def has_server() -> bool:
    return not is_local() or Home.locate().is_locked()


def is_local() -> bool:
    return not os.environ.get("TILLDAWN_URL")

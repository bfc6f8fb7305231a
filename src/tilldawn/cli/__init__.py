"""The command line: one module per noun, each with an `app`. A command loads only its own."""

import errno
import importlib
import io
import os
import sys

import typer

from tilldawn.cli.output import print_json, warn
from tilldawn.client import NoServer, Refused
from tilldawn.errors import Refusal

NOUNS = {
    "cards": ("add", "edit", "pause", "resume", "cancel", "done", "reset", "say"),
    "follow": ("run", "wait", "logs", "events"),
    "board": ("ls", "show"),
    "review": ("diff", "merge", "clean"),
    "oversight": ("status", "alerts", "report", "audit"),
    "doctor": ("doctor",),
    "demo": ("demo",),
    "tools": ("mcp",),
    "shifts": ("shift",),
    "schedules": ("schedule",),
    "watches": ("watch",),
    "workspaces": ("workspace",),
    "fleet": ("runner", "relay", "forward"),
    "server": ("up", "down"),
    "page": ("open",),
    "upkeep": ("service", "backup", "restore", "db"),
    "tokens": ("token",),
}


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tilldawn {version('tilldawn')}")
        raise typer.Exit


def build(command: str | None = None) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)

    @app.callback()
    def tilldawn(
        version: bool = typer.Option(
            False, "--version", callback=_show_version, is_eager=True, help="Show the version."
        ),
    ) -> None:
        """Keeps coding agents working while nobody watches, and tells the truth about what happened."""

    for noun in [noun for noun, commands in NOUNS.items() if command in commands] or NOUNS:
        app.add_typer(importlib.import_module(f"tilldawn.cli.{noun}").app)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a character
    try:
        build(next(iter(sys.argv[1:]), None))(prog_name="tilldawn")
    except Refusal as error:
        if isinstance(error, Refused) and "--json" in sys.argv:
            print_json(error.problem)
        warn(error.detail)
        sys.exit(1)
    except NoServer as error:
        warn(str(error))
        sys.exit(3)
    except BrokenPipeError:
        os._exit(1)
    except OSError as error:
        if error.filename is None and error.errno != errno.ENOSPC:
            raise
        warn(f"Cannot use {error.filename or 'the disk'}: {error.strerror}.")
        sys.exit(1)

"""The command line: one module per noun, each with an `app`. A command loads only its own."""

import errno
import importlib
import io
import os
import sys

import typer

from tilldawn.cli.output import print_json, warn
from tilldawn.client import ApiError, NoServer
from tilldawn.core.errors import UserError

MODULES = {
    "backlog.init": ("init",),
    "cards.change": ("add", "edit", "pause", "resume", "cancel", "done", "reset", "say"),
    "backlog.importing": ("import",),
    "backlog.plans": ("plan",),
    "cards.follow": ("run", "wait", "logs", "events"),
    "cards.show": ("ls", "show"),
    "cards.review": ("diff", "try", "conflicts", "record", "clean"),
    "cards.merge": ("merge", "accept"),
    "oversight": ("status", "alerts", "report", "audit"),
    "admin.doctor": ("doctor",),
    "demo": ("demo",),
    "mcp": ("mcp",),
    "shifts": ("shift",),
    "triggers.issues": ("issue",),
    "triggers.schedules": ("schedule",),
    "triggers.watches": ("watch",),
    "triggers.webhooks": ("webhook",),
    "workspaces": ("workspace",),
    "admin.fleet": ("runner", "relay", "forward"),
    "admin.server": ("up", "down"),
    "page": ("open",),
    "admin.backup": ("service", "backup", "restore", "db"),
    "admin.tokens": ("token",),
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

    for module in [module for module, commands in MODULES.items() if command in commands] or MODULES:
        app.add_typer(importlib.import_module(f"tilldawn.cli.{module}").app)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a character
    try:
        build(next(iter(sys.argv[1:]), None))(prog_name="tilldawn")
    except UserError as error:
        if isinstance(error, ApiError) and "--json" in sys.argv:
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

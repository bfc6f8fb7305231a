"""The `--invite` option."""

import sys
from typing import Annotated

import typer

from tilldawn.cli.options import read_text

InviteText = Annotated[
    str | None, typer.Option(help="Needed the first time; - reads it from standard input, @FILE from a file.")
]


def read_invite(given: str | None) -> str | None:
    """From a file, it stays out of the list of processes."""
    if given == "-":
        given = sys.stdin.readline()
    elif given and given.startswith("@"):
        given = read_text(given[1:], given[1:])
    # `runner invite` prints a whole command, which is easily saved as it is.
    return given and given.rpartition("--invite ")[2]

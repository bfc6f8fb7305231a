"""The `--log-level` option of the commands that run until they are stopped."""

from typing import Annotated, Literal

import typer

LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"], typer.Option(help="How much to write to standard error.")
]


def log_to_stderr(level: str) -> None:
    import logging

    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    logging.getLogger("tilldawn").setLevel(level.upper())

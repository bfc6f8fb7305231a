"""Commands for named tokens."""

from typing import Annotated
from urllib.parse import quote

import typer

from tilldawn.cli.output import AsJson, moment, print_list, print_table, tell, warn
from tilldawn.client import Client

app = typer.Typer()
token = typer.Typer(no_args_is_help=True, help="Tokens for scripts and other people.")
app.add_typer(token, name="token", rich_help_panel="Server")


@token.command()
def create(
    name: Annotated[str, typer.Argument(help="Its name as an actor in the journal.")],
    project: Annotated[list[str] | None, typer.Option(help="Limit it to this project.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="It can change nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Create a token and print it. It cannot be shown again."""
    made = Client().post("/api/tokens", {"name": name, "projects": project or None, "read_only": read_only})
    tell(made, as_json, made["token"])
    if not as_json:
        warn("Keep this token now; it cannot be shown again. Use it as TILLDAWN_TOKEN.")


@token.command()
def ls(as_json: AsJson = False) -> None:
    """List the named tokens."""
    found = list(Client().each("/api/tokens"))
    if as_json:
        print_list(found)
        return
    rows = [
        (
            t["name"],
            ", ".join(t["projects"] or ["all"]),
            "read" if t["read_only"] else "write",
            moment(t["created_at"]),
        )
        for t in found
    ]
    print_table(("NAME", "PROJECTS", "RIGHTS", "CREATED"), rows)


@token.command()
def revoke(name: str, as_json: AsJson = False) -> None:
    """Revoke a token, with immediate effect."""
    revoked = Client().request("DELETE", f"/api/tokens/{quote(name, safe='')}")
    tell(revoked, as_json, f"The token {name} is revoked.")

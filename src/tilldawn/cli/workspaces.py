"""Commands for workspaces."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tilldawn.cli.output import AsJson, Cell, one_line, print_json, print_list, print_table, say, warn
from tilldawn.client import Client
from tilldawn.core.errors import NotFound

app = typer.Typer()
workspace = typer.Typer(no_args_is_help=True, help="Git checkouts whose state is shown live.")
app.add_typer(workspace, name="workspace", rich_help_panel="Review")

UNKNOWN = "?"


@workspace.command()
def add(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Any folder in a checkout.")],
    project: Annotated[str | None, typer.Option(help="By default, the repository's name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show these checkouts. Cards' worktrees are shown by themselves."""
    added = Client().post(
        "/api/workspaces", [{"path": str(path.absolute()), "project": project} for path in paths]
    )
    if as_json:
        print_json(added)
        return
    for each in added:
        say(f"Workspace {each['id']} is {each['path']}")


@workspace.command()
def ls(as_json: AsJson = False) -> None:
    """List the workspaces, with their state as of now."""
    client = Client()
    found = list(client.each("/api/workspaces"))
    if as_json:
        print_list(found)
        return
    if not found:
        say("There are no workspaces. Add one with `tilldawn workspace add PATH`.")
        return
    snapshots = client.post("/api/snapshots", {"fresh": True})["snapshots"]
    print_table(
        ("ID", "CARD", "BRANCH", "BASE", "AHEAD", "BEHIND", "FILES", "LINES", "STATE", "PATH"),
        [_row(each, snapshots.get(str(each["id"]))) for each in found],
    )
    for key, snapshot in snapshots.items():
        for words, error in (
            ("is not fully known", snapshot["error"]),
            ("cannot fetch", snapshot["fetch_error"]),
        ):
            if error:
                warn(f"Workspace {key} {words}: {one_line(error, 300)}")


@workspace.command()
def rm(
    workspaces: Annotated[list[str], typer.Argument(metavar="ID|PATH...")], as_json: AsJson = False
) -> None:
    """Stop showing these checkouts. No file is touched."""
    client = Client()
    known = {str(each[key]): each["id"] for each in client.each("/api/workspaces") for key in ("id", "path")}
    ids = {name: known.get(name) or known.get(str(Path(name).resolve())) for name in workspaces}
    if missing := [name for name, found in ids.items() if found is None]:
        raise NotFound(
            "unknown_workspace", f"There is no workspace {missing[0]}. `tilldawn workspace ls` lists them."
        )
    removed = [client.request("DELETE", f"/api/workspaces/{each}") for each in dict.fromkeys(ids.values())]
    if as_json:
        print_json(removed)
        return
    for each in removed:
        say(f"Workspace {each['id']} is no longer shown; {each['path']} is untouched.")


def _row(found: dict[str, Any], snapshot: dict[str, Any] | None) -> tuple[Cell, ...]:
    cells = _cells(snapshot) if snapshot else (*[""] * 6, (f"not seen: on {found['runner']}", "dim"))
    return found["id"], found["card"], *cells, found["path"]


def _cells(snapshot: dict[str, Any]) -> tuple[Cell, ...]:
    shown = snapshot | dict.fromkeys(snapshot["unknown"], UNKNOWN)
    branch = shown["branch"] or f"({shown['head'][:8]})"
    lines = f"+{shown['additions']} -{shown['deletions']}"
    return branch, shown["base"], shown["ahead"], shown["behind"], shown["files"], lines, _state(snapshot)


def _state(snapshot: dict[str, Any]) -> Cell:
    remarks = {
        "unknown": snapshot["dirty"] is None,
        snapshot["operation"]: snapshot["operation"],
        "no commits": snapshot["unborn"],
        "dirty": snapshot["dirty"],
        "upstream gone": snapshot["upstream"] and snapshot["upstream"]["gone"],
    }
    words = [word for word, applies in remarks.items() if applies]
    return (", ".join(words), "yellow") if words else ("clean", "green")

"""The command that opens the page."""

import typer

from tilldawn.cli.output import AsJson, print_json, say, warn
from tilldawn.client import Client

app = typer.Typer()


@app.command("open", rich_help_panel="Server")
def open_page(as_json: AsJson = False) -> None:
    """Open the page in a browser, with a sign-in link that is good once."""
    import webbrowser

    link = Client().post("/api/sign-in")
    if as_json:
        print_json(link)
        return
    say(link["url"])
    if not webbrowser.open(link["url"]):
        warn("No browser was found here. Open that link in one; it is good once.")

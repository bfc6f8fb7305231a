"""The command that opens the page."""

import typer

from tilldawn.cli.output import AsJson, tell, warn
from tilldawn.client import Client

app = typer.Typer()


@app.command("open", rich_help_panel="Server")
def open_page(as_json: AsJson = False) -> None:
    """Open the page in a browser, with a single-use sign-in link."""
    import webbrowser

    link = Client().post("/api/sign-in")
    tell(link, as_json, link["url"])
    if not as_json and not webbrowser.open(link["url"]):
        warn("No browser was found here. Open that link in one; it works once.")

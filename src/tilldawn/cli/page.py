"""The command that opens the page."""

from typing import Annotated

import typer

from tilldawn.cli.output import AsJson, tell, warn
from tilldawn.client import Client

app = typer.Typer()


@app.command("open", rich_help_panel="Server")
def open_page(
    phone: Annotated[bool, typer.Option("--phone", help="Show a link to `public_url` as a QR code.")] = False,
    as_json: AsJson = False,
) -> None:
    """Open the page in a browser, with a single-use sign-in link."""
    import webbrowser

    import segno

    link = Client().post("/api/sign-in", {"public": phone})
    tell(link, as_json, link["url"])
    if as_json:
        return
    if phone:
        segno.make(link["url"]).terminal(compact=True)
    elif not webbrowser.open(link["url"]):
        warn("No browser was found here. Open that link in one; it works once.")

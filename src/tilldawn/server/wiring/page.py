"""Wires the page: its files, signing in, and the routes that only it needs."""

from tilldawn.api.routes import page, signin
from tilldawn.api.routes.board import columns
from tilldawn.api.routes.oversight import timeline
from tilldawn.api.signin import SignInLinks
from tilldawn.server.assembly import Assembly


async def install(server: Assembly) -> None:
    core = server.core
    links = SignInLinks(core.clock)
    server.routers += [
        signin.routes(links, core.settings),
        columns.routes(core),
        timeline.routes(core),
        page.routes(),
    ]
    server.announcements.append(
        lambda: (
            f"Open the page: {links.issue(server.url, server.token).url}\n"
            "That link works once; `tilldawn open` makes another."
        )
    )

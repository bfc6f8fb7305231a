"""What every request passes before it reaches a route. Whatever is not named as open needs a token."""

import ipaddress
import socket
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Send
from starlette.types import Scope as Request

from tilldawn.api.problems import problem
from tilldawn.api.routes.page import ASSETS
from tilldawn.api.signin import LINK_PATH, token_of
from tilldawn.api.sizes import with_body_read
from tilldawn.api.tokens import Access
from tilldawn.config import Settings
from tilldawn.core.errors import Forbidden, UserError
from tilldawn.core.principal import Principal
from tilldawn.core.sockets import EVERY_ADDRESS

RUN_ROUTES = "/api/run/"
_OPEN = {"/healthz", "/", LINK_PATH}
_READING_POSTS = {"/api/snapshots", "/api/sign-in", "/api/sign-out"}


class Guard:
    def __init__(self, app: ASGIApp, access: Access, settings: Settings) -> None:
        self._app, self._access = app, access
        self._any_address = settings.host in EVERY_ADDRESS
        names = {"localhost", "127.0.0.1", "::1", settings.host, *settings.allowed_hosts}
        self._names = {
            name.lower() for name in (*names, *([socket.gethostname()] if self._any_address else []))
        }

    async def __call__(self, request: Request, receive: Receive, send: Send) -> None:
        # A WebSocket proves who it is in its own protocol.
        if request["type"] == "http":
            try:
                headers = Headers(scope=request)
                self._check_site(headers)
                if request["path"] not in _OPEN and not request["path"].startswith(ASSETS):
                    request["asker"] = await self._access.scope_of(token_of(HTTPConnection(request)))
                    _check_rights(request, request["asker"])
                    receive = await with_body_read(headers, receive)
            except UserError as error:
                await problem(error.status, error.code, error.detail)(request, receive, send)
                return
        await self._app(request, receive, send)

    def _check_site(self, headers: Headers) -> None:
        """Keeps out pages of other sites, also those whose name has been pointed at this machine."""
        host = headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name not in self._names and not (self._any_address and _is_address(name)):
            raise Forbidden(
                "foreign_host", "This server does not go by that name. Add it to `allowed_hosts`."
            )
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            raise Forbidden("foreign_origin", "Requests from the pages of other sites are refused.")


def _check_rights(request: Request, principal: Principal) -> None:
    if principal.run and not request["path"].startswith(RUN_ROUTES):
        raise Forbidden("run_token", "A run's token is good only for that run's own tools.")
    if (
        principal.read_only
        and request["method"] not in ("GET", "HEAD")
        and request["path"] not in _READING_POSTS
    ):
        raise Forbidden("read_only", "This token is read-only.")


def _is_address(name: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return False

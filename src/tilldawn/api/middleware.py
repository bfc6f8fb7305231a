"""Checks every HTTP request before it reaches a route. Any path that is not public needs a token."""

import ipaddress
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Send
from starlette.types import Scope as Request

from tilldawn.api.problems import problem
from tilldawn.api.routes.page import ASSETS
from tilldawn.api.signin import LINK_PATH, token_of
from tilldawn.api.sizes import buffer_body
from tilldawn.api.tokens import Authenticator
from tilldawn.config import Settings
from tilldawn.core.errors import Forbidden, UserError
from tilldawn.core.principal import Principal
from tilldawn.core.sockets import EVERY_ADDRESS
from tilldawn.triggers.webhooks.views import PATH as WEBHOOK_PATH

RUN_ROUTES = "/api/run/"
_PUBLIC_PATHS = {"/healthz", "/", LINK_PATH}
_READ_ONLY_POSTS = {"/api/snapshots", "/api/sign-in", "/api/sign-out"}


class AccessMiddleware:
    """Checks the host, the origin, the token and the size of the body."""

    def __init__(self, app: ASGIApp, access: Authenticator, settings: Settings) -> None:
        self._app, self._access, self._settings = app, access, settings
        self._any_address = settings.host in EVERY_ADDRESS
        names = {"localhost", "127.0.0.1", "::1", settings.host, *settings.allowed_hosts}
        self._names = {
            name.lower() for name in (*names, *([socket.gethostname()] if self._any_address else []))
        }

    async def __call__(self, request: Request, receive: Receive, send: Send) -> None:
        # WebSocket routes authenticate in their own protocol, and a webhook's sender by its signature.
        if request["type"] == "http" and not request["path"].startswith(WEBHOOK_PATH):
            try:
                headers = Headers(scope=request)
                self._check_host_and_origin(headers)
                if request["path"] not in _PUBLIC_PATHS and not request["path"].startswith(ASSETS):
                    request["principal"] = await self._access.authenticate(token_of(HTTPConnection(request)))
                    _check_token_kind(request, request["principal"])
                    receive = await buffer_body(headers, receive)
            except UserError as error:
                await problem(error.status, error.code, error.detail)(request, receive, send)
                return
        await self._app(request, receive, send)

    def _check_host_and_origin(self, headers: Headers) -> None:
        """Blocks cross-site requests and DNS rebinding."""
        host = headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        public = self._settings.public_url
        is_public = bool(public) and name == urlsplit(public or "").hostname
        if name not in self._names and not is_public and not (self._any_address and _is_address(name)):
            raise Forbidden("foreign_host", "This host name is not allowed. Add it to `allowed_hosts`.")
        if headers.get("origin", f"http://{host}").lower() not in (
            f"http://{host}",
            f"https://{host}",
            public,
        ):
            raise Forbidden("foreign_origin", "Cross-origin requests are not allowed.")


def _check_token_kind(request: Request, principal: Principal) -> None:
    if principal.run and not request["path"].startswith(RUN_ROUTES):
        raise Forbidden("run_token", "A run's token can only call that run's own tools.")
    if (
        principal.read_only
        and request["method"] not in ("GET", "HEAD")
        and request["path"] not in _READ_ONLY_POSTS
    ):
        raise Forbidden("read_only", "This token is read-only.")


def _is_address(name: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return False

"""Passes the tool calls of this runner's agents on to the server. They come over a Unix socket."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from aiohttp import web
from pydantic import ValidationError

from tilldawn.core.errors import UserError
from tilldawn.core.home import Home, write_json
from tilldawn.runner.remote.server_connection import ServerConnection
from tilldawn.runner.remote.wire import ToolCall

MAX_SOCKET_PATH = 100
MAX_CALL = 8 << 20


@asynccontextmanager
async def serve_tools(home: Home, connection: ServerConnection) -> AsyncIterator[None]:
    async def handle(request: web.Request) -> web.Response:
        if request.path == "/healthz":
            return web.json_response({})
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            call = ToolCall(tool=request.path.removeprefix("/api/run/"), token=token)
            status, _, body = (await connection.ask("tool", call, await request.read())).partition(b" ")
        except ValidationError:
            message = (
                f"{home.root} is a runner's home. Give the command where the server is, or set TILLDAWN_URL."
            )
            return web.json_response({"code": "not_a_server", "detail": message}, status=404)
        except UserError as error:
            return web.json_response({"code": error.code, "detail": error.detail}, status=409)
        return web.Response(status=int(status), body=body, content_type="application/json")

    app = web.Application(client_max_size=MAX_CALL)
    app.router.add_route("*", "/{path:.*}", handle)
    site = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    async with AsyncExitStack() as stack:
        socket = home.state / "tools"
        if len(bytes(socket)) > MAX_SOCKET_PATH:
            socket = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="tilldawn-", dir="/tmp")), "tools"
            )
        await site.setup()
        stack.push_async_callback(site.cleanup)
        await web.UnixSite(site, socket).start()
        write_json(home.address, {"socket": str(socket)})
        stack.callback(home.address.unlink, missing_ok=True)
        yield

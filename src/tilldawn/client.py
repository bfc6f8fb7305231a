"""The API's client. It uses the standard library alone, so that commands start fast."""

import http.client
import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

from tilldawn.core.errors import UserError
from tilldawn.core.home import Home

TIMEOUT = 10.0
START_TIMEOUT = 2.0
"""How long to wait for a server that was just started and has not locked its home yet."""
WORK_TIMEOUT = 600.0
"""How long to wait for a response once the server has answered a health check."""


class NoServer(Exception):
    """No server is running, or it does not respond."""


class ApiError(UserError):
    """An error response from the server, with its RFC 9457 problem."""

    def __init__(self, status: int, body: bytes) -> None:
        self.status = status
        self.problem: dict[str, Any] = {
            "status": status,
            "code": "unknown",
            "detail": f"HTTP status {status}",
        }
        with suppress(ValueError, TypeError):
            self.problem |= json.loads(body)
        super().__init__(self.problem["code"], self.problem["detail"])


class _UnixSocketConnection(http.client.HTTPConnection):
    """Reaches a remote runner, which opens no port and forwards its agents' tool calls to the server."""

    def __init__(self, path: str) -> None:
        super().__init__("runner")
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(TIMEOUT)
        try:
            self.sock.connect(path)
        except OSError:
            self.close()
            raise


class Client:
    """Calls the server at `url` or TILLDAWN_URL, or else the one that runs in this home."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._url = url or os.environ.get("TILLDAWN_URL")
        self._token = token or os.environ.get("TILLDAWN_TOKEN")
        self._has_answered = False

    def get(self, path: str, **query: object) -> Any:
        try:
            return self.request("GET", _with_query(path, query))
        except NoServer:
            if not self._has_answered:
                raise
        # Retry once, so that commands such as `logs -f` survive a restart. A GET is safe to repeat.
        return self.request("GET", _with_query(path, query))

    def post(self, path: str, body: object = None) -> Any:
        return self.request("POST", path, {} if body is None else body)

    def request(self, method: str, path: str, body: object = None, timeout: float = WORK_TIMEOUT) -> Any:
        with closing(self._send(method, path, body, timeout)) as response:
            data = response.read()
        self._has_answered = True
        return (
            json.loads(data)
            if "json" in response.getheader("content-type", "")
            else data.decode(errors="replace")
        )

    def each(self, path: str, **query: object) -> Iterator[Any]:
        """Every item of a list, page by page."""
        while True:
            page = self.get(path, **query | {"limit": 1000})
            yield from page["items"]
            if page["next"] is None:
                return
            query["after"] = page["next"]

    def stream(self, after: int | None = None) -> Iterator[Any]:
        """Yields the journal's events, reconnecting after restarts, and None for each keep-alive."""
        while True:
            with closing(
                self._send("GET", _with_query("/api/stream", {"after": after}), None, TIMEOUT)
            ) as response:
                yield None
                is_event = False
                with suppress(OSError, http.client.HTTPException):
                    for line in response:
                        is_event = line.startswith(b"id:") or (is_event and bool(line.strip()))
                        if is_event and line.startswith(b"data:") and line.endswith(b"\n"):
                            event = json.loads(line[5:])
                            after = event["id"]
                            yield event
                        elif line.startswith(b":"):
                            yield None
            time.sleep(0.1)

    def websocket(self, path: str) -> tuple[str, str]:
        """The URL of a WebSocket route, and the token to send to it."""
        connection, token = self._connect()
        connection.close()
        scheme = "wss" if isinstance(connection, http.client.HTTPSConnection) else "ws"
        host = f"[{connection.host}]" if ":" in connection.host else connection.host
        return f"{scheme}://{host}:{connection.port}{path}", token

    def _send(self, method: str, path: str, body: object, timeout: float) -> http.client.HTTPResponse:
        connection, token = self._connect()
        headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Connection": "close",
        }
        try:
            # A frozen server still accepts connections; only a response shows that it is alive.
            connection.request("GET", "/healthz")
            connection.getresponse().read()
            connection.timeout = timeout
            if connection.sock:
                connection.sock.settimeout(timeout)
            # A server that refuses a large body may say so before it has read it.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
            response = connection.getresponse()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise NoServer(
                f"The server at {connection.host}:{connection.port} does not answer ({error})."
            ) from None
        if response.status >= 400:
            with closing(response):
                raise ApiError(response.status, response.read())
        return response

    def _connect(self) -> tuple[http.client.HTTPConnection, str]:
        began, home = time.monotonic(), Home.locate()
        while True:
            is_running = bool(self._url) or home.is_locked()
            with suppress(OSError):
                if is_running:
                    return self._open_connection(home)
            if time.monotonic() - began > (TIMEOUT if is_running or self._has_answered else START_TIMEOUT):
                where = f"at {self._url}" if self._url else f"for {home.root}"
                raise NoServer(f"No server answers {where}. Start one with `tilldawn up`.")
            time.sleep(0.05)

    def _open_connection(self, home: Home) -> tuple[http.client.HTTPConnection, str]:
        url, token = self._url, self._token
        if not url or (not token and home.address.exists()):
            # Read at each try, since a server that restarts may move to another port.
            address = json.loads(home.address.read_bytes())
            if not url and "socket" in address:
                return _UnixSocketConnection(address["socket"]), (token or "").strip()
            url = url or address["url"]
            token = token or (address["token"] if url.rstrip("/") == address.get("url") else None)
        try:
            parts = urlsplit(url)
            kind = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}[parts.scheme]
            connection = kind(parts.netloc, timeout=TIMEOUT)
        except (KeyError, ValueError, http.client.InvalidURL):
            raise UserError(
                "bad_url", f"TILLDAWN_URL must look like http://HOST:PORT, not {url!r}."
            ) from None
        connection.connect()
        return connection, (token or "").strip()


def _with_query(path: str, query: dict[str, object]) -> str:
    given = urlencode(
        {name: value for name, value in query.items() if value is not None}, doseq=True, errors="replace"
    )
    return f"{path}?{given}" if given else path

"""The HTTP proxy through which sandboxed code reaches the hosts on its list, and no others."""

import base64
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import h11

from tilldawn.core.hosts import LOCALHOST, Host, is_link_local
from tilldawn.sandbox.inside import splice

MAX_RECORDED = 200
MAX_CONNECTIONS = 256
CONNECT_TIMEOUT = 30.0
_HOP_HEADERS = (b"host", b"connection", b"proxy-connection", b"proxy-authorization", b"upgrade", b"expect")


class Blocked(Exception):
    """The sandbox may not reach this destination."""


class Proxy:
    """Serves one request on each connection: a CONNECT tunnel, or a plain HTTP request."""

    def __init__(
        self,
        hosts: Iterable[str] | None,
        own_ports: Iterable[int],
        upstream: Mapping[str, str],
        record: Callable[[str], object],
    ) -> None:
        """`hosts` of None allows all. `upstream` holds the machine's own proxy variables."""
        self._hosts = None if hosts is None else [Host.parse(host) for host in hosts]
        self._own_ports, self._record = set(own_ports), record
        self._upstream = {
            name.lower().removesuffix("_proxy"): value for name, value in sorted(upstream.items())
        }
        self._recorded: set[str] = set()
        self._room = threading.Semaphore(MAX_CONNECTIONS)

    def accept(self, client: socket.socket) -> None:
        self._room.acquire()
        threading.Thread(target=self._serve_in_thread, args=[client], daemon=True).start()

    def _serve_in_thread(self, client: socket.socket) -> None:
        try:
            self.serve(client)
        finally:
            self._room.release()

    def serve(self, client: socket.socket) -> None:
        with client, suppress(OSError):
            try:
                self._serve(client, h11.Connection(h11.SERVER))
            except Blocked as why:
                _reply(client, "403 Blocked by tilldawn", str(why))
            except (h11.ProtocolError, ValueError):
                _reply(client, "400 Bad Request", "This is not a valid request to a proxy.")
            except OSError as error:
                _reply(client, "502 Bad Gateway", str(error))

    def _serve(self, client: socket.socket, parser: h11.Connection) -> None:
        if not isinstance(request := _next_event(parser, client), h11.Request):
            return
        is_tunnel, target = request.method == b"CONNECT", request.target.decode("ascii")
        url = urlsplit(f"//{target}" if is_tunnel else target)
        host = Host.parse(target if is_tunnel else url.netloc)
        if not (host.port if is_tunnel else url.scheme == "http"):
            raise ValueError(target)
        host = Host(host.name, host.port or 80)
        self._require_listed(host)
        upstream = self._upstream_for(host, "https" if is_tunnel else "http")
        server, login = self._connect(host, upstream)
        with server:
            if self._hosts is None:
                self._note(f"used {host.short}")
            if is_tunnel:
                _tunnel(client, parser, server, host, login)
            else:
                path = (url.path or "/") + (f"?{url.query}" if url.query else "")
                _forward(client, parser, server, request, url.netloc, path, login)

    def _require_listed(self, host: Host) -> None:
        if self._hosts is not None and not any(listed.covers(host) for listed in self._hosts):
            self._note(f"blocked {host.short}")
            raise Blocked(f"The sandbox may not reach {host}. The grant is --allow-host {host.short}")

    def _upstream_for(self, host: Host, scheme: str) -> str | None:
        if host.name == LOCALHOST or not (
            upstream := self._upstream.get(scheme) or self._upstream.get("all")
        ):
            return None
        # Only here, since it adds 3 MB to every sandbox.
        from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

        return None if proxy_bypass_environment(str(host), self._upstream) else upstream

    def _connect(
        self, host: Host, upstream: str | None
    ) -> tuple[socket.socket, list[tuple[str, str]] | None]:
        """Returns the connection, and if that leads to an upstream proxy, the headers for it."""
        try:
            addresses = [str(each[4][0]) for each in socket.getaddrinfo(*host, type=socket.SOCK_STREAM)]
        except socket.gaierror:
            if not upstream:
                raise
            addresses = []  # behind a proxy, names often resolve only there
        for address in addresses:
            if is_link_local(address) or (host.port in self._own_ports and _is_this_machine(address)):
                raise Blocked(
                    f"The sandbox may never reach {host}: it is link-local, or tilldawn's own port."
                )
        if upstream:
            url = urlsplit(upstream if "://" in upstream else f"http://{upstream}")
            login = base64.b64encode(f"{unquote(url.username or '')}:{unquote(url.password or '')}".encode())
            headers = [("Proxy-Authorization", f"Basic {login.decode()}")] if url.username else []
            return _dial([url.hostname or ""], url.port or 80), headers
        # The addresses that were checked, since a second lookup could give others.
        return _dial(addresses, host.port or 80), None

    def _note(self, line: str) -> None:
        if line not in self._recorded and len(self._recorded) < MAX_RECORDED:
            self._recorded.add(line)
            self._record(line)


def _dial(addresses: list[str], port: int) -> socket.socket:
    for address in addresses[:-1]:
        with suppress(OSError):
            return _dial([address], port)
    connection = socket.create_connection((addresses[-1], port), CONNECT_TIMEOUT)
    connection.settimeout(None)
    return connection


def _is_this_machine(address: str) -> bool:
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe, suppress(OSError):
        probe.bind((address, 0))
        return True
    return False


def _next_event(parser: h11.Connection, source: socket.socket) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(source.recv(1 << 16))
    return event


def _tunnel(
    client: socket.socket,
    parser: h11.Connection,
    server: socket.socket,
    host: Host,
    login: list[tuple[str, str]] | None,
) -> None:
    early = b""
    if login is not None:
        upstream = h11.Connection(h11.CLIENT)
        request = h11.Request(method="CONNECT", target=str(host), headers=[("Host", str(host)), *login])
        server.sendall(upstream.send(request) + upstream.send(h11.EndOfMessage()))
        # Nothing is passed on before that, or it would be read as a request to the upstream proxy.
        if not isinstance(answer := _next_event(upstream, server), h11.Response) or answer.status_code != 200:
            raise OSError(f"The upstream proxy refused a connection to {host}.")
        early = upstream.trailing_data[0]
    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + early)
    server.sendall(parser.trailing_data[0])
    splice(client, server)


def _forward(
    client: socket.socket,
    parser: h11.Connection,
    server: socket.socket,
    request: h11.Request,
    authority: str,
    path: str,
    login: list[tuple[str, str]] | None,
) -> None:
    """The request is written anew, and only this one: a second could name another host."""
    writer, dropped = h11.Connection(h11.CLIENT), list(_HOP_HEADERS)
    if any(name == b"transfer-encoding" for name, _ in request.headers):
        dropped.append(b"content-length")
    headers = [
        (name.decode(), value.decode("ascii")) for name, value in request.headers if name not in dropped
    ]
    headers += [("Host", authority), ("Connection", "close"), *(login or [])]
    target = path if login is None else f"http://{authority}{path}"
    server.sendall(writer.send(h11.Request(method=request.method, target=target, headers=headers)))
    while isinstance(part := _next_event(parser, client), h11.Data):
        server.sendall(writer.send(part))
    server.sendall(writer.send(h11.EndOfMessage()))
    while not isinstance(event := _next_event(writer, server), h11.EndOfMessage | h11.ConnectionClosed):
        if isinstance(event, h11.Response):
            kept = [header for header in event.headers.raw_items() if header[0].lower() != b"connection"]
            closing = [*kept, (b"Connection", b"close")]
            client.sendall(parser.send(h11.Response(status_code=event.status_code, headers=closing)))
        elif isinstance(event, h11.Data):
            client.sendall(parser.send(event))
    client.sendall(parser.send(h11.EndOfMessage()))


def _reply(client: socket.socket, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    client.sendall(
        f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body
    )

import socket
from contextlib import suppress
from urllib.parse import urlsplit

from tilldawn.api.sizes import MAX_HEAD


def test_headers_that_follow_a_body_are_bounded_too(server):
    head = f"POST /api/cards HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {server.token}\r\n"
    body = '{"prompt": "x", "run": ":"}'
    request = f"{head}Content-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n"
    request += f"{len(body):x}\r\n{body}\r\n0\r\nMore: {'x' * 3 * MAX_HEAD}\r\n\r\n"
    # A server that closes with some of the request unread may reset the connection.
    with (
        socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as line,
        suppress(ConnectionError),
    ):
        line.sendall(request.encode())
        assert line.recv(100).startswith(b"HTTP/1.1 400")

    assert server.api.get("/api/cards")["items"] == []

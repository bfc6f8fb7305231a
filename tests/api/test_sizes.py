"""What is too large is refused before it is validated, and what merely looks so is not."""

import http.client
import socket
from contextlib import closing, suppress
from urllib.parse import urlsplit

import pytest

from tilldawn.api.sizes import MAX_HEAD, MAX_VALUES


@pytest.mark.contract
def test_a_body_with_too_many_values_is_refused_whole(night):
    answer = night.request("POST", "/api/cards", {f"key{number}": 0 for number in range(MAX_VALUES + 1)})

    assert (answer.status_code, "100,000 values" in answer.json()["detail"]) == (413, True)


@pytest.mark.contract
def test_commas_in_a_string_do_not_count_as_values(night):
    prompt = '\\", ,"' * MAX_VALUES

    assert night.card(night.add(prompt, run=":", draft=True))["prompt"] == prompt


def test_the_head_is_bounded_for_each_request_of_a_connection(shared_server):
    with closing(http.client.HTTPConnection(shared_server.url.removeprefix("http://"))) as connection:
        for size, status in ((60_000, 200), (60_000, 200), (66_000, 400)):
            connection.request("GET", "/", headers={"Padding": "x" * size})
            response = connection.getresponse()
            assert (response.status, b"64 KiB" in response.read()) == (status, status == 400)


def test_headers_that_follow_a_body_are_bounded_too(shared_server):
    head = f"POST /api/cards HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {shared_server.token}\r\n"
    body = '{"prompt": "x", "run": ":"}'
    request = f"{head}Content-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n"
    request += f"{len(body):x}\r\n{body}\r\n0\r\nMore: {'x' * 3 * MAX_HEAD}\r\n\r\n"
    # A server that closes with some of the request unread may reset the connection.
    with (
        socket.create_connection(("127.0.0.1", urlsplit(shared_server.url).port)) as sock,
        suppress(ConnectionError),
    ):
        sock.sendall(request.encode())
        assert sock.recv(100).startswith(b"HTTP/1.1 400")

    assert shared_server.api.get("/api/cards")["items"] == []

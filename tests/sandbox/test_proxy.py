"""The proxy lets through the hosts on its list, and no spelling of any other."""

import random
import socket
import threading
from contextlib import suppress

import pytest

from tilldawn.core.hosts import grantable
from tilldawn.sandbox import proxy

ADDRESSES = {
    "good.test": "10.0.0.1",
    "evil.test": "10.0.0.2",
    "localhost": "127.0.0.1",
    "cloud.test": "169.254.1.1",
}


class Network:
    """Stands in for name lookups and connections, so that no test reaches a real address."""

    def __init__(self):
        self.dialled, self.received, self.recorded = [], [], []

    def lookup(self, name, port, **_):
        return [(0, 0, 0, "", (ADDRESSES.get(name, name), port))]

    def dial(self, addresses, port):
        self.dialled.append((addresses[0], port))
        near, far = socket.socketpair()
        self._thread = threading.Thread(target=self._answer, args=[far])
        self._thread.start()
        return near

    def _answer(self, connection):
        with connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            connection.shutdown(socket.SHUT_WR)
            self.received.append(connection.makefile("rb").read())

    def ask(self, request, hosts=("good.test", "localhost:5432"), upstream=None):
        self.dialled.clear()
        client, server = socket.socketpair()
        with client:
            client.sendall(request.encode())
            client.shutdown(socket.SHUT_WR)
            proxy.Proxy(hosts, [7117], upstream or {}, self.recorded.append).serve(server)
            if self.dialled:
                self._thread.join()
            return client.recv(1000).decode()


@pytest.fixture
def network(monkeypatch):
    network = Network()
    monkeypatch.setattr(socket, "getaddrinfo", network.lookup)
    monkeypatch.setattr(proxy, "_dial", network.dial)
    return network


def connect(target):
    return f"CONNECT {target} HTTP/1.1\r\nHost: good.test\r\n\r\n"


def get(target):
    return f"GET http://{target}/ HTTP/1.1\r\nHost: evil.test\r\n\r\n"


def test_no_spelling_gets_past_the_list(network):
    names = ["good.test", "GOOD.test.", "evil.test", "localhost", "127.0.0.1", "[::1]", "127.1", "2130706433"]
    names += [
        "0x7f.1",
        "[::ffff:127.0.0.1]",
        "10.0.0.1",
        "\uff47ood.test",
        "good\u3002test",
        "0.0.0.0",
        "[good.test]",
    ]
    joints = [
        "@",
        "#",
        "?",
        "/",
        "\\",
        ".",
        "..",
        ":",
        "%2e",
        "%00",
        "\0",
        "\t",
        " ",
        ";",
        "\r\n",
        "[",
        "]",
        "-",
    ]
    ports = [
        "",
        ":80",
        ":443",
        ":5432",
        ":22",
        ":0443",
        ":65979",
        ":+443",
        ":4_43",
        ":-1",
        ":0",
        ":",
        ":443:22",
    ]
    chance, reached = random.Random(1), set()
    for _ in range(3000):
        target = chance.choice(names) + chance.choice(ports)
        for _ in range(chance.choice((0, 0, 1, 2))):
            other = [chance.choice(names) + chance.choice(ports), chance.choice(joints), target]
            target = "".join(other if chance.random() < 0.5 else other[::-1])
        network.ask(chance.choice((connect, get))(target))
        reached.update(network.dialled)
    assert reached == {("10.0.0.1", 80), ("10.0.0.1", 443), ("127.0.0.1", 5432)}
    assert not any(
        b"Host: evil.test" in request for request in network.received if request.startswith(b"GET /")
    )


def test_a_refusal_names_the_grant_and_is_recorded(network):
    assert "--allow-host evil.test:22" in network.ask(connect("evil.test:22"))
    assert (network.dialled, network.recorded) == ([], ["blocked evil.test:22"])


@pytest.mark.parametrize(
    "target", ["cloud.test:80", "localhost:7117", "[fe80::1]:80", "[::ffff:169.254.1.1]:80"]
)
@pytest.mark.parametrize("is_recording", [False, True])
def test_link_local_addresses_and_own_ports_are_never_reached(network, target, is_recording):
    assert "may never reach" in network.ask(connect(target), hosts=None if is_recording else [target])
    assert (network.dialled, network.recorded) == ([], [])


def test_an_upstream_proxy_gets_one_request_with_its_login(network):
    upstream = {"HTTP_PROXY": "http://me:pw@proxy.test:3128", "https_proxy": "proxy.test:3129"}
    assert network.ask(get("good.test") + get("evil.test"), upstream=upstream).startswith("HTTP/1.1 200")
    assert network.dialled == [("proxy.test", 3128)]
    assert network.received[0].startswith(b"GET http://good.test/ ") and b"evil" not in network.received[0]
    assert b"Basic bWU6cHc=" in network.received[0]

    network.ask(connect("good.test:443"), upstream=upstream)
    assert network.dialled == [("proxy.test", 3129)] and network.received[1].startswith(
        b"CONNECT good.test:443 "
    )
    network.ask(connect("good.test:443"), upstream=upstream | {"no_proxy": ".test"})
    assert network.dialled == [("10.0.0.1", 443)]


@pytest.mark.parametrize(
    "text", ["https://example.org", "*.example.org", "localhost", "169.254.1.1", "a:70000"]
)
def test_a_bad_grant_is_refused(text):
    with pytest.raises(ValueError, match=r"NAME:PORT|one port|link-local"):
        grantable(text)

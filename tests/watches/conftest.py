import socket

import pytest

from tests.watches.site import Site
from tests.watches.watching import SETTINGS, WatchHarness


@pytest.fixture
def new_site():
    sites = []

    def make(**options):
        sites.append(Site(**options))
        return sites[-1]

    yield make
    for site in sites:
        site.close()


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def dns(monkeypatch):
    """Names and their addresses. No question leaves the machine; `dns.asked` lists them."""

    class Names(dict):
        asked = []

    names, real = Names(), socket.getaddrinfo

    def getaddrinfo(host, port, *args, **options):
        names.asked.append(host)
        if host not in names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        addresses = names[host]() if callable(names[host]) else names[host]
        return [
            found
            for address in addresses
            for found in real(address, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
        ]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return names


@pytest.fixture
def begin_watching(begin_night, site):
    def begin(*args, **settings):
        return WatchHarness(begin_night(*args, watches=SETTINGS | settings), site)

    return begin


@pytest.fixture
def watching(begin_watching):
    return begin_watching()

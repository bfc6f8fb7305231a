import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.support import eventually
from tests.support.namespaces import VethPair


@pytest.fixture
def start_runner(new_server):
    """Takes the flags of `runner up`. Given the `machine` of an earlier start, it starts that again."""

    def start(*flags, machine=None, **options):
        return (machine or new_server(**options)).launch("runner", "up", *flags)

    return start


@pytest.fixture
def start_relay(new_server):
    def start(config="", machine=None):
        port = urlsplit(machine.url).port if machine else 0
        machine = machine or new_server(config)
        (machine.folder / "server.log").write_text("")
        machine.launch("relay", "up", "--host", "127.0.0.1", "--port", port, "--json")
        machine.url = json.loads(eventually(lambda: machine.log.endswith("\n") and machine.log))["urls"][0]
        return machine

    return start


@pytest.fixture
def cable():
    with closing(VethPair()) as cable:
        yield cable

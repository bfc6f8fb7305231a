import json
import subprocess

import pytest

from tests.support import eventually
from tests.support.server import TILLDAWN


def launch(machine, *args):
    """Runs a runner or a relay in place of a `Server`'s own process."""
    with (machine.folder / "server.log").open("wb") as log:
        argv = [*machine.prefix, TILLDAWN, *map(str, args)]
        machine.process = subprocess.Popen(
            argv, env=machine.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    return machine


@pytest.fixture
def start_runner(new_server):
    """Takes the flags of `runner up`. Given the `machine` of an earlier start, it starts that again."""

    def start(*flags, machine=None, **options):
        return launch(machine or new_server(**options), "runner", "up", *flags)

    return start


@pytest.fixture
def start_relay(new_server):
    def start(config="", machine=None):
        port = machine.url.rpartition(":")[2] if machine else 0
        machine = machine or new_server(config)
        launch(machine, "relay", "up", "--host", "127.0.0.1", "--port", port, "--json")
        machine.url = json.loads(eventually(lambda: machine.log.endswith("\n") and machine.log))["urls"][0]
        return machine

    return start

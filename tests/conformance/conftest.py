"""One server for all of these tests, with all six programs, and a user who is logged in to each."""

import itertools

import pytest
import tomli_w

from tests.conformance.manual import PROGRAMS, TABLE
from tests.support import need
from tests.support.agents import PROGRAMS as INSTALLED
from tests.support.agents import Model
from tests.support.planted import plant
from tests.support.server import AT_REST, Server

ALWAYS = ("claude", "codex", "copilot", "gemini")
"""Without --all-agents, the others get only the tests that name them."""
_numbers = itertools.count(1)


def pytest_generate_tests(metafunc):
    if row := metafunc.definition.get_closest_marker("row"):
        usual = row.kwargs.get("usually", ALWAYS)
        metafunc.parametrize("agent", PROGRAMS if metafunc.config.getoption("--all-agents") else usual)


@pytest.fixture
def shows(request, agent):
    """Compares what was seen with this program's cell in the manual, in the test's row or in another."""

    def compare(seen, row=None):
        seen = {True: "yes", False: "no"}.get(seen, seen)
        assert seen == TABLE[row or request.node.get_closest_marker("row").args[0]][agent]

    return compare


@pytest.fixture(scope="module")
def _logged_in(tmp_path_factory):
    for program in PROGRAMS:
        need(program, str(INSTALLED))
    model = Model(tmp_path_factory.mktemp("model") / "model")
    # A zone that is not UTC, since Codex gives a reset time without one.
    env = model.env | {"TZ": "Asia/Kolkata"}
    server = Server(tmp_path_factory.mktemp("server") / "s", env=env, prefix=model.prefix)
    try:
        yield model, model.log_in(plant(server)).start()
    finally:
        server.remove()
        model.close()
    assert "Traceback" not in server.log


@pytest.fixture
def model(_logged_in):
    _logged_in[0].forget()
    return _logged_in[0]


@pytest.fixture
def server(_logged_in, model):
    server = _logged_in[1]
    yield server
    for card in list(server.api.each("/api/cards")):
        if card["state"] not in AT_REST:
            server.api.post(f"/api/cards/{card['id']}/cancel")


@pytest.fixture
def alias(server):
    """Gives a program another name, so that a hold on it ends with the test."""

    def name_for(kind, **settings):
        name = f"{kind}-{next(_numbers)}"
        with (server.home / "config.toml").open("a") as config:
            config.write(tomli_w.dumps({"agents": {name: {"kind": kind, **settings}}}))
        return name

    return name_for

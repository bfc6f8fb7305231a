import gc
import itertools
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import closing

import pytest

from tests.support.agents import Model
from tests.support.github import GitHub
from tests.support.night import Night
from tests.support.postgres import Postgres
from tests.support.repos import Repo
from tests.support.server import Server
from tilldawn.db import Database

# Nothing of the developer's own may steer a test: no server, database, proxy, git settings or time zone.
for name in list(filter(re.compile(r"(TILLDAWN_|PG|GIT_).*|(?i:.*_proxy)").fullmatch, os.environ)):
    del os.environ[name]
os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "TZ": "UTC"}
time.tzset()

SLOW_FIXTURES = {"new_server", "shared_server", "model", "postgres", "browser", "github", "module_server"}


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Count a skipped test as failed.")
    parser.addoption(
        "--all-agents", action="store_true", help="Run every conformance test with every program."
    )


def pytest_generate_tests(metafunc):
    """Rules are tested on SQLite. What depends on the database is marked, and also runs on PostgreSQL."""
    if "new_db_url" in metafunc.fixturenames:
        marked = metafunc.definition.get_closest_marker
        databases = (
            ["postgres"] if marked("postgres") else ["sqlite", *(["postgres"] if marked("contract") else [])]
        )
        metafunc.parametrize("new_db_url", databases, indirect=True)


def pytest_collection_modifyitems(items):
    """`make quick` leaves out what starts a server, a browser, an agent program or PostgreSQL."""
    for item in items:
        on_postgres = getattr(item, "callspec", None) and item.callspec.params.get("new_db_url") == "postgres"
        if on_postgres or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")


def pytest_collection_finish():
    """What is loaded by now stays, and looking through it for garbage takes a sixth of a night's time."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped: {report.longrepr[2]}"
    return report


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(scope="session")
def empty_sqlite(tmp_path_factory):
    path = tmp_path_factory.mktemp("sqlite") / "empty.db"
    Database(f"sqlite:///{path}").close()
    return path


@pytest.fixture
def new_db_url(request, tmp_path):
    """Makes empty boards."""
    is_sqlite, made = request.param == "sqlite", []
    source = request.getfixturevalue("empty_sqlite" if is_sqlite else "postgres")

    def make():
        path = tmp_path / f"board-{len(made)}.db"
        made.append(f"sqlite:///{shutil.copy(source, path)}" if is_sqlite else source.new_database())
        return made[-1]

    yield make
    for url in [] if is_sqlite else made:
        source.drop_database(url)


@pytest.fixture
def db_url(new_db_url):
    return new_db_url()


@pytest.fixture
def begin_night(tmp_path, db_url):
    """Makes the test's `Night`."""
    nights = []

    def begin(*args, **options):
        nights.append(Night(tmp_path / f"night-{len(nights)}", db_url, *args, **options))
        return nights[-1]

    yield begin
    for night in nights:
        night.close()


@pytest.fixture
def night(begin_night):
    return begin_night()


@pytest.fixture
def repo(tmp_path):
    return Repo.create(tmp_path / "shop")


@pytest.fixture
def github(tmp_path, repo):
    with closing(GitHub(tmp_path / "github", repo)) as github:
        yield github


@pytest.fixture
def new_server(tmp_path):
    """Makes a `Server` that is yet to be started. Whatever it starts is ended after the test."""
    servers, numbers = [], itertools.count()

    def make(config="", **options):
        servers.append(Server(tmp_path / f"s{next(numbers)}", config, **options))
        return servers[-1]

    yield make
    for server in servers:
        server.remove()


@pytest.fixture
def server(new_server):
    server = new_server().start()
    yield server
    assert "Traceback" not in server.log


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    """One server for a file's tests, each of which keeps to a repository of its own."""
    server = Server(tmp_path_factory.mktemp("server") / "s")
    try:
        yield server.start()
    finally:
        server.remove()
    assert "Traceback" not in server.log


@pytest.fixture
def model(tmp_path):
    model = Model(tmp_path / "model")
    yield model
    model.close()


@pytest.fixture
def isolated_site(model, tmp_path):
    """A folder, and the URL at which it is served in the `model`'s network."""
    (folder := tmp_path / "site").mkdir()
    argv = [*model.prefix, sys.executable, "-um", "http.server", "--bind", "127.0.0.1", "0"]
    with subprocess.Popen(argv, cwd=folder, env={}, stdout=subprocess.PIPE, text=True) as process:
        yield folder, re.search(r"http://[\d.:]+/", process.stdout.readline())[0]
        process.kill()


@pytest.fixture
def agent_server(new_server, model):
    """A server that has the real agent programs, and no network but the `model`."""
    server = model.log_in(new_server(env=model.env, prefix=model.prefix)).start()
    yield server
    assert "Traceback" not in server.log

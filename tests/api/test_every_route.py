"""What must hold for each route of the OpenAPI description, also for those that are added later."""

import re
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.namespaces import NetworkNamespace
from tests.support.server import TILLDAWN

OPEN = {"/healthz"}
SECRET = "bank-secret"
BODIES = {
    "/api/cards/{card_id}/say": {"text": "x"},
    "/api/shift/start": {"until": "1h"},
    "/api/tokens": {"name": "more"},
    "/api/runners/invites": {"name": "box"},
}


@pytest.fixture
def routes(night, repo):
    """Each route as a function of a token, on a board where all with the id 1 is another project's."""
    card = {"prompt": SECRET, "project": SECRET}
    night.add(**card, agent="claude", repo=str(repo))
    night.add(agent="claude", project="shop")
    night.post("/api/schedules", {"name": SECRET, "cron": "0 3 * * *", "card": card | {"run": ":"}})
    night.post("/api/workspaces", {"path": str(repo), "project": SECRET})
    # Frozen, so that the URL is never fetched.
    night.frozen |= {name for name in night.server.core.loops.all if "watch" in name}
    night.post(
        "/api/watches",
        {"name": SECRET, "project": SECRET, "url": "https://example.invalid/", "card": card | {"run": ":"}},
    )

    def call(method, path):
        body = None if method in ("get", "delete") else BODIES.get(path, {})
        return lambda token: night.request(method, re.sub(r"\{\w+\}", "1", path), body, token)

    paths = night.get("/openapi.json")["paths"]
    return {
        (method, path): call(method, path) for path in paths for method in paths[path] if path not in OPEN
    }


@pytest.mark.contract
@pytest.mark.slow
def test_without_a_token_every_route_is_refused(routes):
    assert len(routes) > 50
    assert {call(token).status_code for call in routes.values() for token in ("", "wrong")} == {401}


@pytest.mark.contract
@pytest.mark.slow
def test_a_runs_token_is_refused_all_but_its_tools(night, routes):
    token = night.runner.orders[0].token

    allowed = {path for (_, path), call in routes.items() if call(token).status_code != 403}
    assert allowed == {
        f"/api/run/{tool}"
        for tool in ("finish", "ask", "note", "add_card", "propose_plan", "score", "verdict")
    }


@pytest.mark.contract
@pytest.mark.parametrize("limits", [{"read_only": True}, {"projects": ["shop"]}])
@pytest.mark.slow
def test_a_limited_token_changes_nothing_that_is_not_its_own(night, routes, limits):
    token = night.post("/api/tokens", {"name": "limited", **limits})["token"]
    answers = {route: call(token) for route, call in routes.items() if route[1] != "/api/stream"}

    assert [event["kind"] for event in night.events() if event["actor"] == "limited"] == []
    assert [route for route, answer in answers.items() if answer.status_code >= 500] == []
    shown = [route for route, answer in answers.items() if SECRET in answer.text]
    assert shown == [] if "projects" in limits else ("get", "/api/cards") in shown


def test_no_generated_request_makes_the_server_fail(new_server, tmp_path):
    # With no slots and no network, nothing that is generated is run or fetched.
    with closing(NetworkNamespace()) as namespace:
        server = new_server(prefix=namespace.prefix).start("--slots", 0)
        server.cli("add", "x", "--run", ":", "--no-repo")
        options = ["--checks", "not_a_server_error", "--phases", "coverage,fuzzing", "--max-examples", "10"]
        options += ["--seed", "1", "--exclude-path-regex", "/api/(stream|shutdown|demo|doctor)$"]
        options += ["--header", f"Authorization: Bearer {server.token}", "--suppress-health-check", "all"]
        schemathesis = TILLDAWN.replace("bin/tilldawn", "bin/schemathesis")
        argv = [
            *namespace.prefix,
            sys.executable,
            schemathesis,
            "run",
            f"{server.own_url}/openapi.json",
            *options,
        ]
        done = subprocess.run(argv, cwd=tmp_path, env=server.env, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + server.log
    assert "Traceback" not in server.log

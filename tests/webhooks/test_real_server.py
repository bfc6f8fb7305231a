"""Webhooks in real servers, used as people use them."""

from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support import eventually
from tests.webhooks.sending import github, standard


def post(url, request):
    return httpx2.post(url, content=request[0], headers=request[1], timeout=60, trust_env=False)


def test_from_a_request_to_finished_work_across_a_crash(server, repo, tmp_path):
    work = ("--run", 'cp "$TILLDAWN_ATTACHMENTS/payload.json" .', "--event", "release", "--name", "releases")
    repo.write({"tilldawn.toml": 'check = "false"'})
    added = server.cli("webhook", "add", "Upgrade us", *work, cwd=repo)
    assert "Only a committed one counts" in added.stderr
    shown = added.stdout
    url, secret = f"{server.own_url}/hooks/1", shown.split()[-1]
    assert url in shown
    server.cli("webhook", "pause", "releases")
    request = github(secret, {"tag": f"$(touch {tmp_path}/trap)"})
    assert post(url, request).json()["status"] == "waiting"
    assert post(url, (iter([bytes(1 << 19)] * 2 + [b"x"]), request[1])).status_code == 413

    server.kill()
    server.start()
    server.cli("webhook", "resume", 1)
    card = server.settled(eventually(lambda: server.api.get("/api/webhooks/1")["last_card"]))
    assert repo.show(card["branch"], "payload.json") == request[0].decode()
    assert not (tmp_path / "trap").exists()

    server.cli("webhook", "edit", 1, "--event", "", "--secret-file", "-", stdin=b"a made-up secret, longer\n")
    assert (
        post(f"{server.own_url}/hooks/1", github("a made-up secret, longer", {}, "push")).status_code == 200
    )
    shown = server.cli("webhook", "show", 1).stdout
    assert all(word in shown for word in ("made", "waiting", "push")) and secret not in shown
    assert "releases" in server.cli("webhook", "ls").stdout
    assert server.cli("webhook", "rm", "releases").stdout == "Webhook 1 is removed.\n"


@pytest.mark.postgres
def test_two_servers_that_get_the_same_request_make_one_card(new_server, db_url):
    servers = [new_server("[watches]\ncooldown = 0\n").start("--db", db_url, "--slots", 0) for _ in range(2)]
    secret = servers[0].api.post("/api/webhooks", {"card": {"prompt": "x", "run": ":"}})["secret"]
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda each: post(f"{each.own_url}/hooks/1", standard(secret, {})), servers * 4)
    assert sorted(answer.json()["repeated"] for answer in answers) == [False] + [True] * 7
    eventually(lambda: servers[1].api.get("/api/webhooks/1")["waiting"] == 0)
    assert len(servers[0].api.get("/api/cards")["items"]) == 1

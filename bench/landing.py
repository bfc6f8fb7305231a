"""What a merge costs beyond its check, in a large repository with a setup."""

import time

from bench import Figure
from tests.support.repos import Repo
from tests.support.server import Server

CHECK_SECONDS = 1
SETUP = "sleep 3; mkdir -p node_modules; cd node_modules; seq 2000 | xargs touch"


def measure(folder, scale):
    files = {
        f"src/{number // 50}/file{number}.py": f"value = {number}\n" * 40
        for number in range(int(5000 * scale))
    }
    repo = Repo.create(folder / "repo", files | {".gitignore": "node_modules\n"})
    server = Server(folder / "server").start()
    try:
        options = {"repo": repo, "setup": SETUP, "check": f"sleep {CHECK_SECONDS}"}
        cards = [server.add(run=f"echo new > src/0/new{number}.py", **options) for number in range(6)]
        for card in cards:
            server.settled(card, 600)
        first, *later = (merge_time(server, card) - CHECK_SECONDS for card in cards)
    finally:
        server.remove()
    yield Figure("the first merge, beyond its check (with a setup of 3 s)", first, "s")
    yield Figure("the second merge, beyond its check", later[0], "s", at_most=0.5 if scale == 1 else None)
    yield Figure("the slowest of the second to sixth", max(later), "s")


def merge_time(server, card):
    began = time.perf_counter()
    server.api.post(f"/api/cards/{card}/merge")
    while server.card(card)["state"] == "review":
        time.sleep(0.02)
    assert server.card(card)["state"] == "done"
    return time.perf_counter() - began

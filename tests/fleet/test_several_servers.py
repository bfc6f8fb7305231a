"""Several real servers on one PostgreSQL. FLEET_CARDS=2000 runs the storm at its full size."""

import itertools
import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.fleet.helpers import await_presence, config, events, invite, log_of, runners
from tests.support import eventually
from tests.support.database_link import DatabaseLink
from tests.support.ports import serving
from tests.support.postgres import Postgres
from tests.support.shell import until_exists
from tilldawn.client import ApiError, NoServer

CARDS = int(os.environ.get("FLEET_CARDS", 150))
SLOTS = 2


def test_each_server_has_its_own_runner_and_shows_every_log(new_server, postgres, repo):
    first, url = new_server(config()).start(), postgres.new_database(template="template0")
    held = first.settled(first.add(run="echo more >> work; cat work"))
    first.cli("down")
    first.process.wait(60)
    first.cli("db", "copy", url)
    second = new_server(config()).start("--db", url)
    first.start("--db", url)
    await_presence(second, "online", "local", "local-2")

    for maker, reader, name in ((second, first, "local"), (first, second, "local-2")):
        card = reader.settled(maker.add(run="echo $TILLDAWN_HOME", on=[name]))
        home = (first if name == "local" else second).home
        assert log_of(maker, card["runs"][0]["id"])[1:] == [str(home)]
    assert eventually(lambda: log_of(second, held["runs"][0]["id"]))[1:] == ["more"]

    second.cli("workspace", "add", repo)
    eventually(lambda: "not seen: on local-2" in first.cli("workspace", "ls").stdout)

    first.cli("runner", "drain", "local")
    card = first.add(run=f'[ "$TILLDAWN_HOME" = {first.home} ] || sleep 600')
    first.until(card, lambda found: found["worktree"])
    first.cli("runner", "resume", "local")
    second.kill()
    await_presence(first, "offline", "local-2")
    eventually(lambda: [a for a in events(first, "alert.raised") if a["kind"] == "server_gone"])
    assert first.card(card)["open_run"]
    first.cli("runner", "revoke", "local-2")
    ran = [(run["runner"], run["outcome"]) for run in first.ran(card, 2)["runs"]]
    assert ran == [("local-2", "lost"), ("local", "finished")]
    assert list(runners(first)) == ["local"]

    second.start()
    eventually(lambda: not any(second.home.glob("state/runs/*")))
    await_presence(first, "online", "local-2")
    assert sorted(runners(first)) == ["local", "local-2"]
    with pytest.raises(ApiError, match="own runner"):
        invite(first, "local-2")
    assert "Traceback" not in first.log + second.log


def test_two_servers_make_one_probe(new_server, postgres, tmp_path):
    url, mended = postgres.new_database(), tmp_path / "mended"
    first, second = (new_server(config()).start("--db", url) for _ in range(2))
    wait = until_exists(tmp_path / "go")
    cards = [first.add(run=f"test -e {mended} || exec no-such-program; {wait}") for _ in range(6)]
    assert {first.settled(card)["state"] for card in cards} == {"tripped"}
    before = len(events(first, "run.started"))

    mended.touch()
    with ThreadPoolExecutor(len(cards)) as pool:
        pairs = zip(itertools.cycle((first, second)), cards)
        list(pool.map(lambda pair: pair[0].api.post(f"/api/cards/{pair[1]}/reset"), pairs))
    # Each server's dispatch has been past the reset cards once it has run a later one.
    for name in ("local", "local-2"):
        first.settled(first.add(run="true", on=[name]))
    assert len(events(first, "run.started")) == before + 2 + 1
    (tmp_path / "go").touch()
    eventually(lambda: all(first.card(card)["state"] == "done" for card in cards))
    assert "Traceback" not in first.log + second.log


class Reader(threading.Thread):
    """Follows the stream, and goes to the next server whenever one fails it."""

    def __init__(self, servers):
        super().__init__(daemon=True)
        self.servers, self.seen, self.is_wanted = servers, [], True

    def run(self):
        for server in itertools.takewhile(lambda _: self.is_wanted, itertools.cycle(self.servers)):
            with suppress(NoServer, ApiError):
                for event in server.api.stream(self.seen[-1] if self.seen else 0):
                    self.seen += [event["id"]] if event else []


@pytest.fixture
def own_postgres():
    database = Postgres()
    yield database
    database.remove()


def test_no_card_is_lost_or_doubled_while_everything_is_killed(
    own_postgres, new_server, start_runner, tmp_path
):
    url = own_postgres.new_database()
    servers = [new_server(config()).start("--db", url, "--slots", SLOTS) for _ in range(3)]
    boxes = [start_runner("--invite", invite(servers[n], f"box{n}"), "--slots", SLOTS) for n in range(2)]
    names = ["local", "local-2", "local-3", "box0", "box1"]
    await_presence(servers[0], "online", *names)
    assert sorted(runners(servers[0])) == sorted(names)
    reader = Reader(servers)
    reader.start()

    # Each card takes one of its machine's slots for real, and waits until the test lets its number pass.
    ran, faults, gate = tmp_path / "ran", tmp_path / "faults", tmp_path / "gate"
    ran.touch()
    gate.write_text("0")
    run = f"""
        exec 7> "$TILLDAWN_HOME/slot-a" 8> "$TILLDAWN_HOME/slot-b"
        flock -n 7 || flock -n 8 || echo overbooked >> {faults}
        until read open < {gate}; [ $TILLDAWN_CARD -le "${{open:-0}}" ]; do sleep 0.2; done
        echo $TILLDAWN_CARD >> {ran}
    """
    for start in range(0, CARDS, 1000):
        servers[0].api.post("/api/cards", [{"prompt": "Work", "run": run}] * min(1000, CARDS - start))

    def restart_server(server):
        server.kill()
        server.start()

    def restart_runner(box):
        box.kill()
        start_runner("--slots", SLOTS, machine=box)

    def restart_database():
        own_postgres.kill()
        own_postgres.start()

    blows = [
        lambda: restart_server(servers[0]),
        lambda: restart_runner(boxes[0]),
        restart_database,
        lambda: restart_server(servers[1]),
        lambda: restart_runner(boxes[1]),
        lambda: restart_server(servers[2]),
    ] * max(1, CARDS // 600)
    share = CARDS / len(blows)
    for number, blow in enumerate(blows):
        gate.write_text(str(round((number + 1) * share)))
        eventually(lambda: len(ran.read_text().split()) >= (number + 0.3) * share, 180)  # noqa: B023
        blow()
    eventually(lambda: len(ran.read_text().split()) >= CARDS, 180)
    eventually(lambda: sum(1 for _ in servers[0].api.each("/api/cards", state="done")) == CARDS)

    assert sorted(map(int, ran.read_text().split())) == list(range(1, CARDS + 1))
    assert not faults.exists()
    journal, busy, where = list(servers[1].api.each("/api/events")), Counter(), {}
    for kind, data in ((event["kind"], event["data"]) for event in journal):
        if kind == "run.started":
            where[data["run"]] = data["runner"]
        if kind in ("run.started", "run.ended"):
            busy[where[data["run"]]] += 1 if kind == "run.started" else -1
            assert max(busy.values()) <= SLOTS
    assert (len(where), set(where.values())) == (CARDS, set(names))
    eventually(lambda: reader.seen[-1] >= journal[-1]["id"])
    reader.is_wanted = False
    assert reader.seen[: len(journal)] == [event["id"] for event in journal]
    assert "Traceback" not in "".join(machine.log for machine in servers + boxes)


def test_runs_go_on_when_their_server_loses_its_database(new_server, start_runner, postgres, repo, tmp_path):
    url = postgres.new_database()
    with serving(DatabaseLink(url)) as link:
        first = new_server(config(lease=20)).start("--db", link.url, "--slots", 0)
        start_runner("--invite", invite(first, "box"))
        await_presence(first, "online", "box")
        second = new_server(config(lease=20)).start("--db", url, "--slots", 0)
        card = first.add(run=f"{until_exists(tmp_path / 'go')}; echo work | tee work", repo=repo)
        first.until(card, lambda found: found["worktree"])
        eventually(lambda: all(each["subscribed"] for each in second.json("status")["relay"]["links"]))

        link.stall()
        (tmp_path / "go").touch()
        with pytest.raises(ApiError) as refusal:
            first.api.get("/api/cards")
        assert refusal.value.status == 503
        done = second.settled(card)
        assert [run["outcome"] for run in done["runs"]] == ["finished"]
        assert repo.git("show", f"{done['branch']}:work") == "work"
        assert "work" in log_of(second, done["runs"][0]["id"])
    assert "Traceback" not in first.log + second.log

"""How fast the report, the status and the audit answer on a long history, all of it in one shift."""

import random
import statistics
import time

from sqlalchemy import create_engine

from bench import Figure
from tests.support.repos import Repo
from tests.support.server import Server
from tilldawn.board.records import Card, Run
from tilldawn.core.clock import DAY
from tilldawn.db import Database
from tilldawn.db.tables import board
from tilldawn.db.tables.journal import events

RUNS_PER_CARD = 10
EVENTS_PER_RUN = 10


def measure(folder, scale):
    server, repo = Server(folder), Repo.create(folder / "repo")
    (server.home / "state").mkdir()
    runs = int(100_000 * scale)
    fill(f"sqlite:///{server.home}/state/board.db", repo, runs)
    server.start()
    try:
        began = time.perf_counter()
        assert server.json("audit")["ok"]
        size = f"{runs:,} runs, {runs * EVENTS_PER_RUN:,} events"
        yield Figure("tilldawn audit, beside the audit at start", time.perf_counter() - began, "s")
        report = server.json("report")
        assert report["starts"] == runs and all(line["diff"] for line in report["done"]["first"])
        for command in ("report", "status"):
            seconds = median(lambda command=command: server.cli(command))
            yield Figure(
                f"tilldawn {command}, {size}",
                seconds,
                "s",
                at_most=max(scale, 1) if command == "report" else 1,
            )
        yield Figure("/metrics, median", median(lambda: server.api.get("/metrics")), "s")
    finally:
        server.remove()


def median(action):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def fill(url, repo, runs):
    """Each card fails, is cut off or stops early nine times, and then finishes."""
    Database(url).close()
    rng, count = random.Random(1), runs // RUNS_PER_CARD
    since, step = time.time() - 30 * DAY, 29 * DAY / runs
    commits = {"base_commit": repo.git("rev-parse", "HEAD"), "head": repo.commit({"new.txt": "new\n"})}
    with create_engine(url).begin() as db:
        shift = {"started_at": since, "started_by": "owner", "deadline": since + 31 * DAY}
        db.execute(board.shifts.insert(), shift)
        for first in range(1, count + 1, 1000):
            rows = {board.cards: [], board.jobs: [], events: []}
            for number in range(first, min(first + 1000, count + 1)):
                card = Card(
                    id=number,
                    project=f"p{number % 5}",
                    title="Work",
                    prompt="Do it. " * 50,
                    stored_options={},
                    confined=True,
                )
                history(rows, card, rng, since + number * RUNS_PER_CARD * step, step)
                rows[board.cards].append(vars(card) | commits | {"repo": str(repo), "branch": f"b{number}"})
            for table, values in rows.items():
                db.execute(table.insert(), values)


def history(rows, card, rng, at, step):
    def emit(kind, **data):
        who = {"actor": "tilldawn", "project": card.project, "card": card.id}
        rows[events].append({"at": at, "kind": kind, "data": data, **who})

    for left in reversed(range(RUNS_PER_CARD)):
        outcome = rng.choice(["error", "transient", "unfinished", "unfinished"]) if left else "finished"
        failure, card.state = outcome == "error", "ready" if left else "done"
        run = Run(card=card.id, project=card.project, agent="claude", runner="local", started_at=at)
        vars(run).update(id=card.id * RUNS_PER_CARD - left, ended_at=at + 3 * step, seconds=3 * step)
        vars(run).update(outcome=outcome, failure=failure, changed=rng.random() < 0.5, agent_started_at=at)
        vars(run).update(tokens=50_000, cost_usd=0.25)
        if failure:
            run.cause, run.error = str(rng.randrange(20)), "Traceback: something broke. " * 8
        rows[board.jobs].append(vars(run))
        card.starts, card.failures, card.moved_at = card.starts + 1, card.failures + failure, at
        emit("run.started", run=run.id, runner="local", agent="claude")
        for state in ("starting", "running"):
            emit("card.moved", to=state, why=None)
        for _ in range(EVENTS_PER_RUN - 5):
            emit("run.noted", run=run.id, text="Looking into it.")
        emit("run.ended", run=run.id, outcome=outcome, error=run.error, failure=failure)
        emit("card.moved", to=card.state, why=None)
        at += step
